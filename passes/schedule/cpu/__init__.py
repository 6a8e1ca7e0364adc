"""The scheduler for CPUs."""
