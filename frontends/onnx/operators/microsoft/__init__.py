"""The operators that ONNX Runtime's optimisers, quantisers and model builders write."""

from . import attention, blocks, decoders, layers, products

__all__ = ["attention", "blocks", "decoders", "layers", "products"]
