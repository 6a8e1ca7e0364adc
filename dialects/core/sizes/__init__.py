"""Integer expressions, which serve as both sizes and indices."""
