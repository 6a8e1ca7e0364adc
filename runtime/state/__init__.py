"""Keeping a model's state from call to call, whichever back end runs it."""
