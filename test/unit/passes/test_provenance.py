import pytest
from xdsl.dialects.builtin import FusedLoc

from braze import Pipeline
from braze.dialects import graph
from braze.dialects.core.locations import describe_all, error_at, fused, named
from braze.dialects.core.text import parse_module, print_ir
from braze.passes import op, rewrite, rule

T = "tensor<2x3xf32>"


def located(body):
    """Each operation's location is the name of its result."""
    module = parse_module(f"func.func @main(%x: {T}, %y: {T}) -> {T} {{ {body} return %r : {T} }}")
    for each in module.walk():
        if each.results:
            each.location = named(each.results[0].name_hint)
    return module


def sources(module):
    found = [each for each in module.walk() if each.results]
    return [(each.name.removeprefix("graph."), describe_all(each.location)) for each in found]


def test_what_a_rule_folds_in_is_kept_and_what_it_drops_is_not():
    module = located("""
        %minus = graph.neg %x : tensor<2x3xf32>
        %dropped = graph.exp %y : tensor<2x3xf32>
        %r = graph.mul %minus, %dropped : tensor<2x3xf32>
    """)
    rewrite(module, [rule(op("mul", op("neg", "x"), "_"))(lambda b, x: b.tanh(x))])
    assert sources(module) == [("tanh", ["r", "minus"])]


def test_equal_kernels_merge_and_each_call_keeps_its_own_places():
    module = located("""
        %a = graph.exp %x : tensor<2x3xf32>
        %r = graph.exp %a : tensor<2x3xf32>
    """)
    Pipeline("outline-kernels").run(module)
    assert sources(module) == [("exp", ["a", "r"]), ("call", ["a"]), ("call", ["r"])]


def test_a_message_names_the_first_place():
    exp = graph.ELEMENTWISE_OPS["exp"].make()
    exp.location = fused(exp.location, named("q"), named("k"))
    assert str(error_at(exp, "no")) == "q: error: graph.exp: no"


def test_a_remark_names_both_nodes_and_who_placed_a_barrier(capsys):
    module = located("""
        %e = graph.exp %x : tensor<2x3xf32>
        %r = graph.stop_fusion %e, by = "my-pass" : tensor<2x3xf32>
    """)
    Pipeline("fuse-ops{remarks=true}").run(module)
    said = "graph.exp %e (e) is not fused into graph.stop_fusion %r (r): my-pass placed this"
    assert said in capsys.readouterr().err


@pytest.mark.parametrize("is_reversed", [False, True])
def test_many_merges_copy_a_bounded_number_of_places_each(is_reversed):
    names = [str(number) for number in range(3000)]
    module, location = located("%r = graph.exp %x : tensor<2x3xf32>"), named(names[0])
    for name in names[1:]:
        location = fused(named(name), location) if is_reversed else fused(location, named(name))
        assert isinstance(location, FusedLoc) and len(location.locations) < 40
    next(each for each in module.walk() if each.results).location = location
    expected = '", "'.join(names[::-1] if is_reversed else names)
    assert f'loc(fused["{expected}"])' in print_ir(module, locations=True)
