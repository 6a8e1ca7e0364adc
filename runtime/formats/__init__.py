"""The files that compiled models are saved in."""
