"""The PyTorch front end. Importing it imports `torch`, which is slow and may be missing."""

from .importer import import_program
from .tensors import array_of, tensor_of

__all__ = ["array_of", "import_program", "tensor_of"]
