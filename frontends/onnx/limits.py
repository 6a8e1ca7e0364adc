"""How much the importer takes. Each limit is far above what real models need."""

MAX_NESTING = 48
"""The depth of subgraphs and function calls together. Passes recurse that deep in Python."""

MAX_NODES = 500_000
"""Counted with functions expanded: twenty that each call the next twice make a million."""

MAX_COMPUTED_ELEMENTS = 2**26
"""What the importer itself computes: a sparse tensor made dense, or the steps to a shape."""

MAX_BOUND_ELEMENTS = 2**16
"""The size of an input whose value is compiled in. A larger one would differ in each call."""

MAX_SEQUENCE_LENGTH = 4096
"""Each tensor of a sequence is a value of its own in the IR."""

MAX_UNROLLED = 50_000
"""The operations of a loop that is imported step by step. These take a few seconds."""
