"""The steps from each level to the next."""
