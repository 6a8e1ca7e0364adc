"""The CPU back end: loop IR to object code, and the runtime that runs it."""

from .host import host_target

__all__ = ["host_target"]
