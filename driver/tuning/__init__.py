"""The tuner: it finds the costly kernels, searches their schedules, and keeps what holds."""
