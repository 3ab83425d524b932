"""What TensorFlow's registry says that an op takes.

An input is an *operand*, whose items the op computes with, or a *setting*, such as an axis or a
shape, which says what to do with the operands. Every attribute is a setting.
"""

from dataclasses import dataclass
from typing import Any

from regraft.ast.intrinsics.graph_ops import is_op
from regraft.ast.runtimes.registry import graph_runtime
from regraft.ast.values.dtypes import DTYPES, DType, find_dtype
from regraft.caches import cache_facts
from regraft.errors import RegraftError

_RANDOM = ("Random", "TruncatedNormal", "Multinomial")
# On inputs that shape inference accepts, the kernels of ops with these words in their names can
# end the process, or never return.
_FRAGILE = (
    "RFFT",
    "Poisson",
    "BoostedTrees",
    "LSTMBlockCell",
    "PerChannelGradient",
    "RandomIndexShuffle",
)
_FRAGILE_DTYPES = {("SplitV", "size_splits"): "int8"}


@dataclass(frozen=True)
class Input:
    name: str
    dtypes: tuple[DType, ...]
    group: str  # The inputs of one group have one dtype.
    is_list: bool
    is_setting: bool


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str  # As the registry spells it: "bool", "list(int)".
    allowed: tuple[bytes, ...]  # The strings, or the names of the dtypes, that it may be.
    is_required: bool


@dataclass(frozen=True)
class Schema:
    inputs: tuple[Input, ...]
    attributes: dict[str, Attribute]
    has_one_output: bool


@cache_facts
def schema_of(uri: str | None) -> Schema | None:
    """None unless it is an op that only computes tensors from tensors, and can be run on any."""
    if uri is None or not is_op(uri) or _is_fragile(uri):
        return None
    try:
        op: Any = graph_runtime().op_named(uri)
    except RegraftError:
        return None
    definition = op.definition
    inputs = tuple(_input(definition, each) for each in definition.input_arg)
    attributes = {name: _attribute(each) for name, each in op.attributes.items()}
    # TensorFlow does not call every op stateful that reads a file or runs Python.
    is_impure = definition.is_stateful or graph_runtime().op_draws(uri)
    has_effect = is_impure and not any(word in uri for word in _RANDOM)
    has_function = any("func" in each.kind for each in attributes.values())
    gives_tensors = definition.output_arg and all(
        _dtypes([each.type]) for each in definition.output_arg if each.type
    )
    if has_effect or has_function or not gives_tensors or not all(x.dtypes for x in inputs):
        return None
    first, *others = definition.output_arg
    return Schema(inputs, attributes, not (others or first.number_attr or first.type_list_attr))


def why_not_generated(uri: str) -> list[str]:
    """A line for a message, if there can be no generated call of the op."""
    try:
        graph_runtime().op_named(uri)
    except RegraftError as error:
        return [str(error)]
    return [] if schema_of(uri) else [f"{why_no_schema(uri)}, so no call of it is generated."]


def why_no_schema(uri: str) -> str:
    if _is_fragile(uri):
        return f"{uri} has a kernel that a bad input can crash"
    return f"{uri} does more than compute tensors from tensors"


def _is_fragile(uri: str) -> bool:
    return any(word in uri for word in _FRAGILE)


def _dtypes(numbers: Any) -> tuple[DType, ...]:
    import tensorflow as tf

    found = (find_dtype(tf.as_dtype(each)) for each in numbers)
    return tuple(dict.fromkeys(each for each in found if each is not None))


def _allowed_dtypes(attribute: Any) -> tuple[DType, ...]:
    allowed = attribute.allowed_values.list.type
    return _dtypes(allowed) if allowed else tuple(DTYPES.values())


def _input(definition: Any, argument: Any) -> Input:
    group = argument.type_attr or argument.type_list_attr
    typed_by = [each for each in definition.attr if each.name == group]
    dtypes = _allowed_dtypes(typed_by[0]) if group else _dtypes([argument.type])
    fragile = _FRAGILE_DTYPES.get((definition.name, argument.name))
    dtypes = tuple(each for each in dtypes if each.name != fragile)
    is_index = all(each.kind in "iu" for each in dtypes) and not any(
        group and each.type_attr == group for each in definition.output_arg
    )
    is_list = bool(argument.number_attr or argument.type_list_attr)
    # The size of a range depends on the values of its inputs, whatever their dtype.
    is_setting = is_index or definition.name == "Range"
    return Input(argument.name, dtypes, group or argument.name, is_list, is_setting)


def _attribute(attribute: Any) -> Attribute:
    allowed = tuple(attribute.allowed_values.list.s)
    if "type" in attribute.type:
        names = [each.name for each in _allowed_dtypes(attribute)]
        allowed = tuple(b"string" if name == "str" else name.encode() for name in names)
    is_required = not attribute.HasField("default_value")
    return Attribute(attribute.name, attribute.type, allowed, is_required)
