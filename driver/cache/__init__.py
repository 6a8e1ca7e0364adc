"""Compiled models on disk, so that the same request is compiled only once."""
