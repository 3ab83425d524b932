"""Calls of ops with the types that TensorFlow infers, and whether an edit has left them sound."""

import math
from typing import Any

import numpy as np

from regraft.ast import (
    Call,
    Intrinsic,
    Literal,
    Node,
    Reference,
    Selection,
    Struct,
    StructType,
    TensorType,
    Type,
)
from regraft.ast.intrinsics.graph_ops import has_opaque, is_op
from regraft.ast.nodes import argument_of, signature_of
from regraft.ast.runtimes.registry import graph_runtime
from regraft.ast.term import distinct
from regraft.ast.types import types_in
from regraft.caches import cache_facts
from regraft.errors import ExecutionError, RegraftError, TypeMismatchError
from regraft.rewrite.engine.steps import called_uri
from regraft.rewrite.transforms.to_graph import has_ops
from regraft.testing.generate.ops.schemas import schema_of, why_no_schema

READS_SHAPES = frozenset({"tf.Shape", "tf.ShapeN", "tf.Size", "tf.Rank"})

# A kernel allocates whatever its settings ask for, so a generated call keeps within these.
_LARGEST_SETTING = 1 << 16
_MOST_ITEMS = 1 << 22
_LONGEST_SETTING = 64


def op_call(uri: str, argument: Node | None) -> Node:
    """Raises `TypeMismatchError` if the op refuses the argument. Defaults are left out."""
    parts = fields_of(uri, argument)
    outline = [
        (name, node if is_setting and node.height == 1 else _outline(node))
        for name, node, is_setting in parts
    ]
    call = _inferred(uri, tuple(outline))
    if isinstance(call, str):
        raise TypeMismatchError(call)
    if not parts:
        return call
    inputs = [node for name, node, _ in parts if name is None]
    kept = [(name, node) for name, node, _ in fields_of(uri, argument_of(call)) if name]
    return call.with_children([call.children()[0], argument_from(uri, inputs, dict(kept))])


def edited_call(uri: str, argument: Node) -> Node:
    """As `op_call`, but it refuses a huge result, of which the next edit might make a literal."""
    call = op_call(uri, argument)
    for result in types_in(call.type_signature):
        shape = result.shape if isinstance(result, TensorType) else None
        if math.prod(filter(None, shape or ())) > _MOST_ITEMS:
            raise TypeMismatchError(f"{uri} would give over {_MOST_ITEMS:,} items")
    return call


def argument_from(uri: str, inputs: list[Node], attributes: dict[str, Node]) -> Node:
    if graph_runtime().op_named(uri).is_bare(attributes):
        return inputs[0]
    return Struct([*inputs, *attributes.values()], names=[*[None] * len(inputs), *attributes])


def fields_of(uri: str, argument: Node | None) -> list[tuple[str | None, Node, bool]]:
    """Each input and attribute: its name if it is an attribute, and whether it is a setting."""
    schema = schema_of(uri)
    if schema is None:
        raise TypeMismatchError(why_no_schema(uri))
    if argument is None:
        return []
    fields = list(argument.items()) if isinstance(argument, Struct) else [(None, argument)]
    attributes = [(name, node) for name, node in fields if name]
    inputs = [node for name, node in fields if not name]
    if len(schema.inputs) == 1 and not attributes:
        inputs = [argument]
    if len(inputs) != len(schema.inputs):
        raise TypeMismatchError(f"{uri} needs its inputs written out")
    pairs = zip(inputs, schema.inputs, strict=True)
    return [
        *((None, node, each.is_setting) for node, each in pairs),
        *((name, node, True) for name, node in attributes),
    ]


def settings_of(node: Node, attributes: bool = True) -> list[Node]:
    """Those of a call of an op. Any other node has none."""
    uri = called_uri(node)
    try:
        fields = fields_of(uri, node.argument) if uri and isinstance(node, Call) else []
    except TypeMismatchError:
        return []
    return [part for name, part, is_setting in fields if is_setting and (attributes or not name)]


def _outline(node: Node) -> Node:
    """What inference needs of an operand, so that many calls share one answer."""
    if isinstance(node, Struct):
        return node.with_children(list(map(_outline, node.elements)))
    return Reference("x", node.type_signature)


@cache_facts
def _inferred(uri: str, fields: tuple[tuple[str | None, Node], ...]) -> Node | str:
    inputs = [node for name, node in fields if name is None]
    attributes = {name: node for name, node in fields if name is not None}
    try:
        argument = argument_from(uri, inputs, attributes) if fields else None
        return graph_runtime().op_call(uri, argument, lambda node: node, {})
    except RegraftError as error:
        return str(error)


def is_inferred(call: Node) -> bool:
    """Whether it is a call of an op that would be the same if it were written without its type."""
    uri = called_uri(call)
    try:
        return uri is not None and is_op(uri) and op_call(uri, argument_of(call)) == call
    except TypeMismatchError:
        return False


def require_fitting_shapes(op: Intrinsic, argument: Any) -> None:
    """Raises `ExecutionError` if the op would be refused at the shapes that a plain argument has.

    Some kernels check less than shape inference does, and then give whatever was in memory.
    """

    def exact(value: Any, declared: Type) -> Node:
        if isinstance(declared, StructType):
            return Struct(list(map(exact, value, declared)), names=declared.names)
        assert isinstance(declared, TensorType)
        actual = TensorType(declared.dtype, np.shape(value))
        is_small = np.size(value) <= _LONGEST_SETTING
        return Literal(value, actual) if is_small else Reference("x", actual)

    parameter = signature_of(op).parameter
    if parameter is not None and schema_of(op.uri) and has_unknown_sizes(parameter):
        try:
            op_call(op.uri, exact(argument, parameter))
        except TypeMismatchError as error:
            raise ExecutionError(str(error)) from None


@cache_facts
def has_unknown_sizes(declared: Type) -> bool:
    tensors = (each for each in types_in(declared) if isinstance(each, TensorType))
    return any(each.shape is None or None in each.shape for each in tensors)


def has_sound_ops(program: Node) -> bool:
    """Whether each op is called at a type that is true of it, and on settings that are modest."""
    if not has_ops(program):
        return True
    for node in distinct(program, Node.children):
        is_call = is_op(called_uri(node))
        if any(isinstance(x, Intrinsic) and is_op(x.uri) for x in node.children()[is_call:]):
            return False
        if is_call and not is_sound(node):
            return False
    return True


def is_sound(call: Node) -> bool:
    assert isinstance(call, Call) and isinstance(call.function, Intrinsic)
    settings = settings_of(call)
    if not all(map(is_static, settings)):
        return False
    sizes = [abs(item) for each in settings for item in _numbers_in(each)]
    if not all(size <= _LARGEST_SETTING for size in sizes):
        return False
    try:
        inferred = op_call(call.function.uri, call.argument)
    except TypeMismatchError:
        return False
    if has_opaque(inferred.type_signature):  # An empty list of outputs is typed as an effect.
        return False
    for result in types_in(inferred.type_signature):
        if isinstance(result, TensorType):
            known: list[float] = [size for size in result.shape or () if size is not None]
            if result.shape is None or None in result.shape:
                known += [max(size, 1) for size in sizes]
            if math.prod(known) > _MOST_ITEMS:
                return False
    is_true = call.type_signature.is_assignable_from(inferred.type_signature)
    return is_true and inferred.children()[1:] == call.children()[1:]


def is_static(node: Node) -> bool:
    """Whether its value follows from literals and shapes, so that no input can make it huge."""
    uri = called_uri(node)
    if isinstance(node, Literal) or uri in READS_SHAPES:
        return True
    parts = node.children()[is_op(uri) :]
    return (is_op(uri) or isinstance(node, Struct | Selection)) and all(map(is_static, parts))


def _numbers_in(setting: Node) -> list[float]:
    if isinstance(setting, Literal):
        items = np.ravel(setting.value)
        return [] if items.dtype.kind in "OSU" else items.tolist()
    parts = () if called_uri(setting) in READS_SHAPES else setting.children()
    return [item for part in parts for item in _numbers_in(part)]
