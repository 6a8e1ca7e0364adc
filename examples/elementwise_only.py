"""A fusion policy as a plug-in: join elementwise neighbours, where that saves a large tensor.

opt-tool --load-plugin examples/elementwise_only.py --fuse-ops --policy=elementwise-only in.mlir
"""

from braze.dialects.expr import hint
from braze.passes.graph.fusion import Kind, Policy, bytes_of

WORTH_SAVING = 1024  # bytes


def is_elementwise(node):
    return node and node.access and node.access.kind is Kind.ELEMENTWISE


class ElementwiseOnly(Policy):
    name = "elementwise-only"

    def decide(self, partition):
        for node in filter(is_elementwise, partition.nodes):
            for edge in node.inputs:
                if hint(bytes_of([edge.value])) < WORTH_SAVING:
                    partition.reasons[edge] = "the tensor is too small to matter"
                elif is_elementwise(edge.producer):
                    # This does nothing if it would break a limit or make a cycle.
                    partition.merge(edge.producer, node)
