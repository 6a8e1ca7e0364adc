"""The measurements behind docs/performance.md. They are not installed with Braze."""
