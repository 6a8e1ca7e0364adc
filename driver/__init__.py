"""Joins front ends, passes and back ends into `compile`, `parse` and `evaluate`."""

from .._system import check_system

# Every use of Braze comes through here, before it imports anything that a system may lack.
check_system()
