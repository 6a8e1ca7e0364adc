"""Fusion, in three pieces: legality (`partition`), profit (a `Policy`) and the `rewrite`."""

from .access import Kind, Reading
from .dataflow import Edge, Node, arguments_of, bytes_of, results_of
from .default_policy import SharedRows
from .fuse_ops import FuseOps
from .partition import Partition
from .policy import Policy
from .post_dominator import PostDominator

__all__ = [
    "Edge", "FuseOps", "Kind", "Node", "Partition", "Policy", "PostDominator", "Reading",
    "SharedRows", "arguments_of", "bytes_of", "results_of",
]  # fmt: skip
