"""Narrow elements side by side in 32-bit registers.

The emitter has a value for each element. A GPU moves, rounds and multiplies whole words, so the
words that elements were taken from are remembered, and are never put together again.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...dialects.core.types.dtypes import DType
from ...dialects.targets.target import GPU_WORD_BYTES
from ..llvm.builder import Builder
from ..llvm.values import I32, Type, Value, poison

_FLOAT_NAMES = {DType.F16: "half", DType.BF16: "bfloat"}


class Words:
    def __init__(self, code: Builder) -> None:
        self.code = code
        self._known: dict[tuple[str, ...], Value] = {}

    def split(self, words: Sequence[Value], element: str) -> list[Value]:
        code, count, elements = self.code, _per_word(element), list[Value]()
        for word in words:
            if count == 1:
                elements.append(code.convert("bitcast", word, element))
                continue
            vector = code.pure(Type(element, count), f"bitcast {word} to {Type(element, count)}")
            parts = [code.extract(vector, lane) for lane in range(count)]
            self._known[tuple(part.text for part in parts)] = word
            elements += parts
        return elements

    def joined(self, elements: Sequence[Value]) -> list[Value]:
        count = _per_word(elements[0].type.element)
        return [self._word(elements[n : n + count]) for n in range(0, len(elements), count)]

    def rounded(self, values: Sequence[Value], dtype: DType) -> list[Value]:
        """From f32 to a 16-bit float. One instruction rounds two."""
        code, name, halves = self.code, _FLOAT_NAMES[dtype], list[Value]()
        for pair in zip(values[::2], values[1::2], strict=False):
            both = code.convert("fptrunc", code.pack(pair, poison(Type("float", 2))), name)
            halves += self.split([code.pure(I32, f"bitcast {both} to i32")], "i16")
        for last in values[len(halves) :]:
            halves.append(code.convert("bitcast", code.convert("fptrunc", last, name), "i16"))
        return halves

    def _word(self, parts: Sequence[Value]) -> Value:
        if len(parts) == 1:
            return self.code.convert("bitcast", parts[0], "i32")
        if known := self._known.get(tuple(part.text for part in parts)):
            return known
        vector = self.code.pack(parts, poison(Type(parts[0].type.element, len(parts))))
        return self.code.pure(I32, f"bitcast {vector} to i32")


def _per_word(element: str) -> int:
    return 1 if element == "float" else 8 * GPU_WORD_BYTES // int(element[1:])
