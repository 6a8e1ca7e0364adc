from braze.dialects.core.program import main_function
from braze.dialects.core.structural import block_key
from braze.dialects.core.text import parse_module

TEXT = """
func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %scale = graph.constant f32 0.0 : tensor<f32>
  %difference = graph.sub %x, %y : tensor<4xf32>
  %rounded = graph.cast %difference : tensor<4xf16>
  %back = graph.cast %rounded : tensor<4xf32>
  func.return %back : tensor<4xf32>
}
"""


def key(text):
    return block_key(main_function(parse_module(text)).body.block)


def test_names_and_locations_do_not_count():
    assert {key(TEXT)} == {key("\n\n" + TEXT.replace("%rounded", "%0").replace("%x", "%a"))}


def test_types_options_and_the_order_of_operands_count():
    changes = [("f16", "bf16"), ("0.0", "-0.0"), ("sub %x, %y", "sub %y, %x"), ("sub", "add")]
    assert len({key(TEXT), *[key(TEXT.replace(*change)) for change in changes]}) == 5
