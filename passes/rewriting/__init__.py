"""How a pass is written."""
