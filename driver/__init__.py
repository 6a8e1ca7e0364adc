"""Joins front ends, passes and back ends into `compile`, `parse` and `evaluate`."""
