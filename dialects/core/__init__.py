"""What the dialects share: sizes, types, text and verification."""
