"""Types with parts that are not known yet, and the constants that take their type from a place."""

from typing import Any

import numpy as np

from regraft.ast.intrinsics.definitions import Trait, uri_at
from regraft.ast.nodes import Literal, Node, Struct
from regraft.ast.runtimes.building import build_call
from regraft.ast.term import brief
from regraft.ast.types import (
    AbstractType,
    FederatedType,
    StructType,
    TensorType,
    Type,
    is_abstract,
)
from regraft.ast.values.dtypes import array_dtype, kind_of
from regraft.ast.values.tensors import as_tensor
from regraft.caches import cache_facts
from regraft.errors import TypeMismatchError

UNKNOWN = AbstractType("?")
_MOST_ITEMS = 1 << 26  # A constant is not spread over a larger tensor,
_LARGEST_TYPE = 10_000  # nor over a larger type.


def learn(pattern: Type, found: Type, variables: dict[str, Type]) -> None:
    """Notes what `found` says of the variables in `pattern`. Of two answers, the wider stays."""
    if isinstance(pattern, AbstractType):
        known = variables.get(pattern.label)
        if not is_abstract(found) and (known is None or found.is_assignable_from(known)):
            variables[pattern.label] = found
    elif type(pattern) is type(found) and len(pattern.children()) == len(found.children()):
        for part, other in zip(pattern.children(), found.children(), strict=True):
            learn(part, other, variables)


def as_far_as_known(pattern: Type, variables: dict[str, Type]) -> Type:
    if isinstance(pattern, AbstractType):
        return variables.get(pattern.label, UNKNOWN)
    if not is_abstract(pattern):
        return pattern
    return pattern.with_children([as_far_as_known(x, variables) for x in pattern.children()])


def item_of(value: Any, scalar: TensorType) -> Any:
    """A constant in a dtype. It may be rounded, but neither to zero nor to infinity."""
    item = as_tensor(value, scalar, promote=True)
    if kind_of(scalar.dtype) in ("float", "complex"):
        number = complex(item)
        if (number == 0) != (value == 0) or np.isinf(number) != np.isinf(complex(value)):
            raise TypeMismatchError(f"{scalar} cannot hold {value}")
    return item


def constant(value: Any, declared: Type) -> Node:
    """A value of the type in which every item is `value`."""
    is_small = isinstance(declared, TensorType) and declared.shape == ()
    return _scalar(repr(value), declared, value) if is_small else _spread(value, declared)


@cache_facts
def _scalar(written: str, declared: TensorType, value: Any) -> Node:
    """`written` keeps 0 from 0.0, and that from -0.0."""
    return Literal(item_of(value, declared), declared)


def _spread(value: Any, declared: Type) -> Node:
    if declared.size <= _LARGEST_TYPE:
        if isinstance(declared, StructType):
            fields = {part: constant(value, part) for part in declared}
            return Struct([fields[part] for part in declared], names=declared.names)
        if isinstance(declared, FederatedType):
            uri = uri_at(Trait.VALUE, declared.placement)
            return build_call(uri, [constant(value, declared.member)])
    shape: Any = declared.shape if isinstance(declared, TensorType) else None
    if not isinstance(declared, TensorType) or shape is None or None in shape:
        raise TypeMismatchError(f"the constant {value!r} cannot be a {brief(declared)}")
    if np.prod(shape, dtype=float) > _MOST_ITEMS:
        raise TypeMismatchError(f"{brief(declared)} is too large for a constant")
    item = np.array(item_of(value, TensorType(declared.dtype)), array_dtype(declared.dtype))
    return Literal(np.broadcast_to(item, shape), declared)
