"""One definition for every op, from TensorFlow's registry: what a call holds, and what it gives."""

import contextlib
import difflib
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from regraft.ast import (
    Call,
    FunctionType,
    Intrinsic,
    Literal,
    Node,
    SequenceType,
    Struct,
    StructType,
    TensorType,
    Type,
)
from regraft.ast.intrinsics import graph_ops
from regraft.ast.intrinsics.graph_ops import AFTER, PREFIX, attribute_names, opaque, opaque_kind
from regraft.ast.term import brief
from regraft.ast.values.dtypes import find_dtype
from regraft.caches import cache_facts
from regraft.errors import InvalidValueError, RegraftError, TypeMismatchError
from regraft.lowering.graphs.node_defs import NodeDef
from regraft.lowering.layout.leaves import spec_of
from regraft.lowering.opening import attributes
from regraft.lowering.support.op_registry import OpDef, registered

_OPAQUE_DTYPES = {graph_ops.RESOURCE: tf.resource, graph_ops.VARIANT: tf.variant}
_MOST_OUTPUTS = 1 << 16
LONGEST_SHAPE = 256  # Shape inference is shown the values of constants with up to so many items.


def type_of(tensor: tf.Tensor | tf.TensorSpec) -> Type:
    shape = None if tensor.shape.rank is None else tuple(tensor.shape)
    for kind, dtype in _OPAQUE_DTYPES.items():
        if tensor.dtype == dtype:
            return opaque(kind, shape)
    if find_dtype(tensor.dtype) is None:
        raise TypeMismatchError(f"no type holds a tensor of {tensor.dtype.name}")
    return TensorType(tensor.dtype, shape)


def tensor_spec(declared: Type) -> tf.TensorSpec:
    kind = opaque_kind(declared)
    if isinstance(declared, TensorType):
        return spec_of(declared)
    if isinstance(declared, SequenceType):
        return tf.TensorSpec([], tf.variant)
    if kind in _OPAQUE_DTYPES:
        return tf.TensorSpec(tensor_spec(declared.children()[0]).shape, _OPAQUE_DTYPES[kind])
    raise TypeMismatchError(f"an input is a tensor, not {brief(declared)}")


def is_list(argument: Any) -> bool:
    """Whether an input or an output of an op stands for any number of tensors."""
    return bool(argument.number_attr or argument.type_list_attr)


@dataclass(frozen=True, eq=False)
class Op:
    definition: OpDef
    attributes: dict[str, Any]  # Those that do not follow from the inputs.

    def require_attributes(self, names: Collection[str]) -> None:
        for name in names:
            if name not in self.attributes and name != AFTER:
                follows = any(each.name == name for each in self.definition.attr)
                known = ", ".join(self.attributes) or "none"
                raise TypeMismatchError(
                    f"its attribute `{name}` follows from its inputs, so it is left out"
                    if follows
                    else f"it has no attribute `{name}`; it has {known}"
                )
        for name, attribute in self.attributes.items():
            if name not in names and not attribute.HasField("default_value"):
                raise TypeMismatchError(f"it needs the attribute `{name}`")

    def require_inputs(self, count: int) -> None:
        names = [each.name for each in self.definition.input_arg]
        if count != len(names):
            raise TypeMismatchError(
                f"it takes the inputs <{','.join(names)}>, but is given {count}"
            )

    def is_default(self, name: str, plain: Any) -> bool:
        attribute = self.attributes[name]
        message = attributes.as_message(attribute, attributes.as_python(attribute, plain))
        return bool(attribute.HasField("default_value") and message == attribute.default_value)

    def is_bare(self, names: Collection[str]) -> bool:
        return not names and len(self.definition.input_arg) == 1

    def result(self, outputs: Sequence[Type]) -> Type:
        declared = self.definition.output_arg
        if len(declared) == 1 and not is_list(declared[0]):
            return outputs[0]
        return StructType(outputs) if outputs else opaque(graph_ops.EFFECT)


@cache_facts
def op_named(name: str) -> Op:
    definition = registered(name)
    if definition is None:
        close = difflib.get_close_matches(name, dir(tf.raw_ops), n=1)
        hint = f"; did you mean {PREFIX}{close[0]}?" if close else ""
        hint = hint or f"; ops have their names in tf.raw_ops, such as {PREFIX}Relu"
        raise InvalidValueError(f"TensorFlow {tf.__version__} has no such op{hint}")
    inputs = definition.input_arg
    implied = {
        x for each in inputs for x in (each.type_attr, each.number_attr, each.type_list_attr)
    }
    return Op(definition, {each.name: each for each in definition.attr if each.name not in implied})


@contextlib.contextmanager
def naming(uri: str) -> Iterator[Op]:
    """Gives the op, and adds its name to an error."""
    try:
        yield op_named(uri.removeprefix(PREFIX))
    except RegraftError as error:
        raise type(error)(f"{uri}: {error}") from None


@dataclass(frozen=True)
class Operands:
    """The argument of a call, taken apart by its type. Each part comes with its own."""

    inputs: list[list[tuple[Any, Type]]]  # For each input of the op, its tensors.
    attributes: dict[str, tuple[Any, Type]]

    @staticmethod
    def of(op: Op, argument: Any, declared: Type | None, fields: Callable[..., Any]) -> "Operands":
        """`fields(value, type)` gives the fields of a struct."""

        def parts(value: Any, of: Type | None) -> list[tuple[Any, Type]]:
            if of is None:
                return []
            if not isinstance(of, StructType) or opaque_kind(of):
                raise TypeMismatchError(f"expected a struct of inputs, got {brief(of)}")
            return list(zip(fields(value, of), of.elements, strict=True))

        names = attribute_names(declared)
        op.require_attributes(names)
        is_bare = declared is not None and op.is_bare(names)
        given = [(argument, declared)] if is_bare else parts(argument, declared)
        labels = (
            declared.names if isinstance(declared, StructType) and names else [None] * len(given)
        )
        inputs: list[Any] = [part for part, label in zip(given, labels, strict=True) if not label]
        op.require_inputs(len(inputs))
        pairs = zip(op.definition.input_arg, inputs, strict=True)
        return Operands(
            [parts(*part) if is_list(each) else [part] for each, part in pairs],
            {label: part for label, part in zip(labels, given, strict=True) if label},  # type: ignore[misc]
        )

    def tensors(self) -> list[tuple[Any, Type]]:
        return [tensor for each in self.inputs for tensor in each]


def node_def(op: Op, operands: Operands, plain: Callable[[str, Any], Any]) -> NodeDef:
    """A node with all attributes but its functions. `plain(name, value)` gives that of one."""
    node = tf.compat.v1.NodeDef(op=op.definition.name)
    for each, tensors in zip(op.definition.input_arg, operands.inputs, strict=True):
        dtypes = [tensor_spec(declared).dtype.as_datatype_enum for _, declared in tensors]
        if each.type_list_attr:
            node.attr[each.type_list_attr].list.SetInParent()
            node.attr[each.type_list_attr].list.type[:] = dtypes
        if each.number_attr:
            node.attr[each.number_attr].i = len(dtypes)
        if each.type_attr and dtypes and each.type_attr not in node.attr:
            node.attr[each.type_attr].type = dtypes[0]
    for name, (value, _) in operands.attributes.items():
        if name != AFTER and attributes.kind_of(op.attributes[name])[0] != "func":
            python = attributes.as_python(op.attributes[name], plain(name, value))
            node.attr[name].CopyFrom(attributes.as_message(op.attributes[name], python))
    return node


def _refuse_if_fatal(node: NodeDef, inputs: Sequence[tf.Tensor]) -> None:
    """On these, shape inference would abort the process, or take all its memory."""
    for output in op_named(node.op).definition.output_arg:
        if output.number_attr in node.attr and node.attr[output.number_attr].i > _MOST_OUTPUTS:
            raise TypeMismatchError(f"its `{output.number_attr}` is over {_MOST_OUTPUTS:,}")
    if node.op == "GatherV2" and "batch_dims" in node.attr:
        rank = inputs[1].shape.rank
        if rank is not None and abs(node.attr["batch_dims"].i) > rank:
            raise TypeMismatchError(
                f"its `batch_dims` is more than the rank of its indices, {rank}"
            )


def inferred(graph: tf.Graph, node: NodeDef, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """The outputs of a node in a graph that serves only to infer shapes."""
    _refuse_if_fatal(node, inputs)
    try:
        outputs = graph.create_op(node.op, inputs, attrs=dict(node.attr)).outputs
        for each in outputs:
            each.shape  # noqa: B018  A negative size is refused only when it is read.
        return list(outputs)
    except (AssertionError, IndexError):
        raise TypeMismatchError("its lists of inputs must be of one length") from None
    except (ValueError, TypeError, tf.errors.OpError) as error:
        cause = re.sub(
            r" for '\{\{node.*?' with |; NodeDef: .*", " with ", str(error), flags=re.DOTALL
        )
        raise TypeMismatchError(f"it refuses its inputs: {cause.removesuffix(' with ')}") from None


def stand_in(graph: tf.Graph, declared: Type, term: Node | None = None) -> tf.Tensor:
    """A tensor of the type in such a graph. It has the value of a small literal."""
    spec = tensor_spec(declared)
    attrs = {"dtype": attributes.AttrValue(type=spec.dtype.as_datatype_enum)}
    if isinstance(term, Literal) and getattr(term.value, "size", 1) <= LONGEST_SHAPE:
        attrs["value"] = attributes.AttrValue(tensor=attributes.tensor_proto(term.value))
    else:
        attrs["shape"] = attributes.AttrValue(shape=spec.shape.as_proto())
    return graph.create_op("Const" if "value" in attrs else "Placeholder", [], attrs=attrs).outputs[
        0
    ]


def call_of(op: Op, inputs: Sequence[Node], named: dict[str, Node], result: Type) -> Call:
    names = sorted(named)
    argument: Node | None = None
    if op.is_bare(names):
        (argument,) = inputs
    elif inputs or names:
        argument = Struct([*inputs, *map(named.get, names)], names=[*[None] * len(inputs), *names])
    signature = FunctionType(None if argument is None else argument.type_signature, result)
    return Call(_intrinsic(op.definition.name, signature), argument)


@cache_facts
def _intrinsic(name: str, signature: FunctionType) -> Intrinsic:
    return Intrinsic(PREFIX + name, signature)
