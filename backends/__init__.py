"""Back ends: the ways to run IR."""
