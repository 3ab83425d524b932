"""Calls of ops as parts of any term, for a rule that is after something else but names an op."""

import numpy as np

from regraft.ast import Literal, Node, Reference, TensorType, Type
from regraft.ast.values.dtypes import NAMES
from regraft.caches import cache_facts
from regraft.errors import RegraftError
from regraft.testing.generate.ops.calls import argument_from, op_call
from regraft.testing.generate.ops.ranks import attribute_literal
from regraft.testing.generate.ops.schemas import schema_of


@cache_facts
def operands_for(uri: str, wanted: Type) -> int | None:
    """How many values of the type the op takes to give another, or None if it cannot."""
    schema = schema_of(uri)
    if schema is None or not isinstance(wanted, TensorType):
        return None
    if wanted.shape is None or None in wanted.shape:
        return None
    count = sum(not each.is_setting for each in schema.inputs)
    try:
        call = call_giving(uri, wanted, [Reference("x", wanted)] * count)
    except RegraftError:
        return None
    return count if wanted.is_assignable_from(call.type_signature) else None


def call_giving(uri: str, wanted: TensorType, operands: list[Node]) -> Node:
    """A setting can only be the shape, and an attribute the dtype, as those of a draw are."""
    schema, given = schema_of(uri), iter(operands)
    assert schema is not None and wanted.shape is not None
    shape = Literal(np.array(wanted.shape, np.int32), TensorType("int32", [len(wanted.shape)]))
    inputs = [shape if each.is_setting else next(given) for each in schema.inputs]
    attributes: dict[str, Node] = {
        name: attribute_literal(each, NAMES[wanted.dtype].encode())
        for name, each in schema.attributes.items()
        if each.is_required and each.kind == "type"
    }
    return op_call(uri, argument_from(uri, inputs, attributes))
