"""Element types, the types of values, and constant data."""
