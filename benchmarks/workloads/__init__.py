"""The models that are measured: `catalog` names them, `graphs` and `exports` make them."""
