"""Passes, and what they are written with."""
