"""Passes on the te dialect."""
