"""Front ends: each one only builds graph IR."""
