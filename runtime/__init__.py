"""Runs compiled code. Nothing here imports xDSL."""
