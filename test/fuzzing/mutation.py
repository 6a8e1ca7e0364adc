"""Damaged files, which must give a result or a `BrazeError`."""

import copy
import random
import re
import tempfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import onnx
from fuzzing.random_onnx import random_model

import braze
from braze.dialects.core.text import print_ir

NUMBERS = (-(2**63), -(2**31), -7, -2, -1, 0, 0, 1, 1, 2, 3, 5, 64, 2**31, 2**40, 2**63 - 1)
# A loop with such a bound is valid, and would take years.
_HUGE = re.compile(r"\d{10}")
_TOKEN = re.compile(r"-?\d+|[%@]?[A-Za-z_.]+\d*|%\d+|\S")
# Ten seeds in a row damage the same model.
_random_model = lru_cache(1)(random_model)


def check_onnx(seed):
    choose = random.Random(seed)
    model, inputs = _original(seed)
    if choose.random() < 0.25:
        data = _damaged_bytes(model.SerializeToString(), choose)
    else:
        for _ in range(choose.choice([1, 1, 2, 4])):
            _damage_message(model, choose)
        data = model.SerializeToString()
    with tempfile.TemporaryDirectory() as folder, suppress(braze.BrazeError):
        (path := Path(folder, "model.onnx")).write_bytes(data)
        braze.compile(path, cache=False).run(inputs)


def check_mlir(seed):
    """Native code trusts te and loop IR as it would C, so those are compiled and then evaluated."""
    choose = random.Random(seed)
    model, inputs = _original(seed)
    level = choose.choice([None, "graph", "te", "loop"])
    with tempfile.TemporaryDirectory() as folder, suppress(braze.BrazeError):
        module = braze.parse(model)
        if level:
            braze.Pipeline.default().up_to(level).run(module)
        text = _damaged_text(original := print_ir(module), choose)
        (path := Path(folder, "in.mlir")).write_text(text)
        if level in (None, "graph"):
            braze.compile(path, cache=False).run(inputs)
        else:
            if len(_HUGE.findall(text)) <= len(_HUGE.findall(original)):
                braze.evaluate(path, inputs)
            braze.compile(path, cache=False)


def _original(seed):
    model, worlds = _random_model(seed // 10, open_sizes=seed // 10 % 3 == 0)
    return copy.deepcopy(model), worlds[0]


def _damaged_bytes(data, choose):
    at = choose.randrange(len(data))
    rest = choose.choice([b"", data[at + 1 :], data[at + 1 :], data[at + choose.randint(2, 9) :]])
    return data[:at] + choose.randbytes(choose.randint(0, 1)) + rest


def _fields(message):
    for descriptor, value in message.ListFields():
        yield message, descriptor, value
        if descriptor.message_type:
            for inner in value if descriptor.is_repeated else [value]:
                yield from _fields(inner)


def _damage_message(model, choose):
    """Change one field, anywhere in the model, to another value of its type."""
    fields = list(_fields(model))
    message, descriptor, value = choose.choice(fields)
    texts = [value for _, other, value in fields if other.name in ("name", "op_type")]

    def changed(old):
        if type(old) is bytes and old:
            return _damaged_bytes(old, choose) if len(old) % 8 else _number(choose) + old[8:]
        if type(old) is str:
            kinds = [schema.name for schema in onnx.defs.get_all_schemas()]
            return choose.choice(sorted(kinds) if descriptor.name == "op_type" else ["", *texts])
        return choose.choice(NUMBERS) if type(old) in (int, float) else old

    with suppress(ValueError):  # The number does not fit the field.
        if not descriptor.is_repeated:
            if descriptor.message_type or choose.random() < 0.1:
                message.ClearField(descriptor.name)
            else:
                setattr(message, descriptor.name, changed(value))
        elif (at := choose.randrange(len(value))) >= 0 and choose.random() < 0.25:
            value.append(value[at])
        elif descriptor.message_type or choose.random() < 0.25:
            del value[at]
        else:
            value[at] = changed(value[at])


def _number(choose):
    return choose.choice(NUMBERS).to_bytes(8, "little", signed=True)


def _damaged_text(text, choose):
    lines = text.split("\n")
    tokens = [token for line in lines for token in _TOKEN.findall(line[:300])]
    for _ in range(choose.choice([1, 1, 2, 3])):
        at, other = (choose.randrange(len(lines)) for _ in range(2))
        line, found = lines[at], list(_TOKEN.finditer(lines[at][:300]))
        if choose.random() < 0.2 or not found:
            lines[at : at + 1] = choose.choice([[], [line, line], [lines[other], line]])
            continue
        words = [match for match in found if match[0][-1].isalnum()]
        match = choose.choice(words if words and choose.random() < 0.9 else found)
        alike = [token for token in tokens if token[0] == match[0][0]]
        is_number = match[0].lstrip("-").isdigit()
        new = choose.choice([*NUMBERS, *alike[:20]] if is_number else [*alike, ""])
        lines[at] = f"{line[: match.start()]}{new}{line[match.end() :]}"
    return "\n".join(lines)
