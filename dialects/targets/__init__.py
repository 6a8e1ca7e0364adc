"""The processors that a module can be compiled for."""
