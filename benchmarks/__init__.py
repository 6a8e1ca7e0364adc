"""The measurements behind docs/guide/performance.md. They are not installed with Braze."""
