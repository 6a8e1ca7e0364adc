"""Timing models and comparing their times, for `braze bench`, `tune` and `view`."""
