"""`opt-tool`: read IR or a model, run passes on it, and print the result."""

from .command import main

__all__ = ["main"]
