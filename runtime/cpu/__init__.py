"""Loads native code into this process, and runs it on a pool of threads."""
