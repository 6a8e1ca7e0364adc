"""The table of operators agrees with ONNX's definitions."""

import inspect
import pkgutil

import onnx.defs
import pytest

from braze.frontends.onnx import contrib, operators, table
from braze.frontends.onnx.resolver import checked_function
from braze.frontends.onnx.table import NEWEST_OPSET, OLDEST_OPSET, definition


def all_operators():
    table.converters_of("")  # which loads them
    return list(table.OPERATORS)


@pytest.mark.parametrize("qualified_name", all_operators())
def test_converter_takes_all_that_each_opset_can_pass(qualified_name):
    domain, _, name = qualified_name.rpartition(".")
    assert (domain, name) in contrib.SCHEMAS or onnx.defs.has(name, domain)
    for opset in range(1 if domain else OLDEST_OPSET, NEWEST_OPSET + 1):
        if (found := definition(name, opset, domain)) and found.converter:
            arguments = ["builder", *found.schema.inputs]
            inspect.signature(found.converter).bind(*arguments, **found.schema.attributes)


def test_onnx_defines_no_operator_by_one_that_is_unsupported():
    """So the list of a model's unsupported operators is whole without a look into the bodies."""
    for schema in onnx.defs.get_all_schemas_with_history():
        found = definition(schema.name, schema.since_version, schema.domain)
        for version in schema.function_opset_versions if found and not found.converter else ():
            body = schema.get_function_with_opset_version(version)
            assert checked_function(onnx.FunctionProto.FromString(body)).body.nodes


def test_every_family_is_listed_and_has_its_operators_to_itself():
    modules = {each.name for each in pkgutil.iter_modules(operators.__path__)}
    assert modules - {"checks"} == set(table._FAMILIES)
    for name in all_operators():
        converters = table.converters_of(name).values()
        assert len({getattr(each, "func", each).__module__ for each in converters}) == 1
