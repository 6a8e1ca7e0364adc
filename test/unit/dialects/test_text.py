import random
import re
from pathlib import Path

import pytest

from braze import BrazeError
from braze.dialects.core import program
from braze.dialects.core.text import decode, parse_module, print_ir
from braze.dialects.core.verification.verify import MAX_NESTING, verify_module

ROOT = Path(__file__).resolve().parents[3]
CELL = (ROOT / "examples" / "lstm_cell.mlir").read_text()


def read(text):
    module = parse_module(text, "in.mlir")
    verify_module(module)
    return module


@pytest.mark.parametrize(
    "data",
    [
        CELL.replace("\n", "\r\n").encode(),
        CELL.replace("\n", "\r").encode(),
        CELL.replace("  ", "\t").encode(),
        CELL.encode("utf-8-sig"),
        CELL.encode("utf-16"),
        ("\ufeff" + CELL).encode("utf-16-be"),
        CELL.encode("utf-32"),
        f"// 细胞 é\n{CELL}// no newline".encode(),
        f"// café\n{CELL}".encode("latin-1"),
    ],
    ids=lambda data: repr(data[:6]),
)
def test_a_file_reads_the_same_however_it_was_saved(data):
    assert print_ir(read(decode(data, "in.mlir"))) == print_ir(read(CELL))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "in.mlir:1:1: error: the file is empty"),
        (b"// only a comment\n", "the file is empty"),
        (b"\x08\x07\x12\x00\xff\xfe", "in.mlir: this is binary data"),
        (b"\xff\xd8 what", "in.mlir:1:1: error: unexpected character"),
        ("module\xa0{}".encode(), r"in.mlir:1:7: error: unexpected character '\\xa0'"),
        (b"func.func @main() {\n  func.return\n", "in.mlir:2:14: error: the file ends too soon"),
        (b"func.func @f() attributes {a = " + b"[" * 5000, "this nests too deeply"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_what_is_not_ir_is_named(data, message):
    with pytest.raises(BrazeError, match=message):
        read(decode(data, "in.mlir"))


def test_an_error_shows_the_line_and_a_caret_under_the_token():
    with pytest.raises(BrazeError) as caught:
        read("func.func @main() {\n\t%y = graph.nope\n}")
    assert str(caught.value).split("\n")[1:] == ["\t%y = graph.nope", "\t     ^"]
    assert str(caught.value).startswith("in.mlir:2:7: error: unknown operation graph.nope")


def test_an_error_does_not_quote_all_of_a_long_line():
    with pytest.raises(BrazeError) as caught:
        read(f'%w = graph.constant f32 bytes("{"00" * 40_000}") : nope')
    *_, line, caret = str(caught.value).split("\n")
    assert len(line) < 300 and line[caret.index("^") :] == "nope"


def test_every_operation_knows_its_place():
    lines = CELL.split("\n")
    for op in program.main_function(read(CELL)).walk():
        assert op.location.filename.data == "in.mlir"
        assert op.name in lines[op.location.line.data - 1][op.location.column.data - 1 :]


def test_any_name_hints_print_as_text_that_reads_back():
    module = read(CELL)
    values = [result for op in module.walk() for result in op.results]
    for value, hint in zip(values, ["a", "a", "a_1_2", "a_1_1_1", "aé", "a_", "x"], strict=False):
        value.name_hint = hint
    text = print_ir(module)
    assert print_ir(read(text)) == text


def test_input_names_survive_copying_and_printing():
    module = read("func.func @f(%in_1: tensor<f32>, %in_2: tensor<f32>) { func.return }")
    inputs, _ = program.signature(program.main_function(read(print_ir(module.clone()))))
    assert [port.name for port in inputs] == ["in_1", "in_2"]


@pytest.mark.parametrize("generic", [False, True])
def test_names_and_paths_in_any_language_read_back(generic):
    module = read("""
        !row = tensor<?xf32, #braze.sizes<[@"größe"]>>
        func.func @"主"(%x: !row) attributes {inputs = ["入力 \\"1\\""]} {
          %w = graph.constant f32 file("/home/José/w.bin", offset = 0, count = 4) : tensor<4xf32>
          func.return
        }""")
    again = read(print_ir(module, generic=generic))
    assert print_ir(again) == print_ir(module)
    (port,), _ = program.signature(program.main_function(again))
    assert port.name == '入力 "1"'


def test_nesting_is_limited_before_it_overflows_the_stack():
    def nest(depth):
        return "loop.kernel @k() {" + "loop.if 0 < 1 {" * depth + "}" * (depth + 1)

    assert print_ir(read(nest(MAX_NESTING - 1)).clone())
    with pytest.raises(BrazeError, match="regions nest more than"):
        read(nest(1000))


def test_a_long_chain_needs_no_recursion():
    chain = [f"%{n + 1} = graph.neg %{n} : tensor<f32>" for n in range(3000)]
    module = read("\n".join(["func.func @main(%0: tensor<f32>) {", *chain, "func.return }"]))
    assert sum(op.name == "graph.neg" for op in module.walk()) == 3000


def test_the_verifier_finds_a_use_before_its_definition():
    module = read(CELL)
    block = program.main_function(module).body.block
    block.insert_op_before(block.detach_op(block.first_op), block.last_op)
    with pytest.raises(BrazeError, match=r"graph\.add: an operand is not defined"):
        verify_module(module)


def test_the_verifier_finds_a_value_from_another_function():
    module = read("func.func @f(%x: tensor<f32>) { func.return } func.func @g() { func.return }")
    first, second = program.functions(module)
    second.body.block.last_op.operands = first.args
    with pytest.raises(BrazeError, match="an operand is not defined"):
        verify_module(module)


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("dialect", ["graph", "te", "loop"])
def test_damaged_text_is_valid_or_gets_one_short_error(dialect, generic):
    module = read((ROOT / "test" / "lit" / "dialects" / f"{dialect}.mlir").read_text())
    tokens = re.findall(r'[%@#!]?[\w.]+\s*|"[^"]*"|.\s*', print_ir(module, generic=generic))
    rng = random.Random(0)
    for _ in range(40):
        damaged, position = list(tokens), rng.randrange(len(tokens))
        alike = [token for token in tokens if token[0] == tokens[position][0]]
        damaged[position] = rng.choice(["", rng.choice(tokens), rng.choice(alike)])
        try:
            text = print_ir(read("".join(damaged)))
        except BrazeError as error:
            assert str(error).startswith("in.mlir:") and len(str(error)) < 1000
        else:
            assert print_ir(read(text)) == text
