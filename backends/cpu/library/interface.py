"""What the header and the object file agree on. Every field of a structure is a 64-bit word."""

from __future__ import annotations

from enum import IntEnum

from ....runtime.signature import Signature

MESSAGE_BYTES = 1024

EXPORTS = ("create", "create_from_memory", "destroy", "inputs", "outputs")
"""The object file's symbols, after the library's name and an underscore."""
STATELESS_EXPORTS = ("output_shapes", "run")
SESSION_EXPORTS = (
    *("states", "session_create", "session_copy", "session_destroy"),
    *("session_run", "session_reset", "session_get_state", "session_set_state"),
)

STEP = "step"
"""What `run` is called in a model with state, where only a session calls it."""

FROM_DATA = -1
"""In place of a size that is not known yet."""


class Status(IntEnum):
    OK = 0
    BAD_INPUT = 1
    OUT_OF_MEMORY = 2
    OUTPUT_TOO_SMALL = 3


class Input(IntEnum):
    DATA = 0
    RANK = 1
    SHAPE = 2


class Output(IntEnum):
    DATA = 0
    CAPACITY = 1
    NBYTES = 2
    RANK = 3
    SHAPE = 4


def max_rank(signature: Signature) -> int:
    """The length of every `shape` array, which C does not allow to be 0."""
    return max([1, *(port.spec.rank for port in (*signature.inputs, *signature.outputs))])


def input_word(rank: int, place: int, field: int) -> int:
    return place * (Input.SHAPE + rank) + field


def output_word(rank: int, place: int, field: int) -> int:
    return place * (Output.SHAPE + rank) + field
