"""Choosing the loop nest of each kernel."""
