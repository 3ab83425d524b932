"""A value as a flat list of tensors whose number, dtypes and ranks depend on its type alone.

This is how values enter and leave `Computation.tf_function`, and how a loop carries its state.
A struct is its fields in order, an all-equal value is its member, a `{T}@CLIENTS` value is the
tensors of its columns, and a sequence is its length and then the tensors of its columns.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from regraft.ast import FederatedType, SequenceType, StructType, Type
from regraft.ast.types import is_per_client
from regraft.lowering.columns import (
    Stored,
    column_tensors,
    flat_and_shape_types,
    is_ragged,
    read_columns,
    store,
)
from regraft.lowering.leaves import (
    Value,
    conform,
    dtype_of,
    is_static,
    leaf_types,
    leaves,
    map_leaves,
    spec_of,
)

COUNT = tf.TensorSpec([], tf.int64)
_LENGTHS = tf.TensorSpec([None], tf.int64)


@dataclass(frozen=True, eq=False)
class Slot:
    """One tensor of the layout, for the leaf at `path`. `role` is empty for the leaf's own items.

    A tensor of a column has as many rows as the items of the tensor `rows` add up to.
    """

    spec: tf.TensorSpec
    path: tuple[str | int, ...]
    role: str = ""
    rows: "Slot | None" = None

    @property
    def is_count(self) -> bool:
        return self is CLIENT_COUNT or bool(self.role)


CLIENT_COUNT = Slot(COUNT, ("num_clients",))


def specs(declared: Type) -> list[tf.TensorSpec]:
    return [slot.spec for slot in slots(declared)]


def slots(declared: Type) -> list[Slot]:
    return list(_slots(declared, (), "", None))


def parameter_slots(parameter: Type | None) -> list[Slot]:
    """A program's inputs. The number of clients comes first if each has a value among them."""
    if parameter is None:
        return []
    counted = any(is_per_client(leaf) for leaf in leaf_types(parameter))
    return [CLIENT_COUNT] * counted + slots(parameter)


def _slots(
    declared: Any, path: tuple[str | int, ...], role: str, rows: Slot | None
) -> Iterator[Slot]:
    """The tensors of one value, or with `rows`, of a column of values."""
    if isinstance(declared, StructType):
        for index, (name, element) in enumerate(declared.items()):
            yield from _slots(element, (*path, name or index), role, rows)
    elif isinstance(declared, FederatedType):
        yield from _slots(declared.member, path, role, rows if declared.all_equal else CLIENT_COUNT)
    elif isinstance(declared, SequenceType):
        count = Slot(COUNT, path, "count") if rows is None else Slot(_LENGTHS, path, "counts", rows)
        yield count
        yield from _slots(declared.element, path, role, count)
    elif rows is None:
        yield Slot(spec_of(declared), path)
    elif is_static(declared.shape):
        yield Slot(tf.TensorSpec([None, *declared.shape], dtype_of(declared)), path, role, rows)
    elif is_ragged(declared):
        lengths = Slot(_LENGTHS, path, "ranks" if role else "lengths", rows)
        yield lengths
        yield Slot(spec_of(declared), path, role, lengths)
    else:
        flat, shapes = flat_and_shape_types(declared)
        yield from _slots(flat, path, "", rows)
        yield from _slots(shapes, path, "shapes", rows)


def to_tensors(value: Value, declared: Type, clients: tf.Tensor) -> list[tf.Tensor]:
    tensors = []
    for part, leaf in leaves(value, declared):
        if isinstance(leaf, SequenceType):
            stored = store(part)
            tensors.append(stored.length)
            tensors += column_tensors(stored.elements, leaf.element, *stored.bounds())
        elif not isinstance(leaf, FederatedType):
            tensors.append(part)
        elif leaf.all_equal:
            tensors += to_tensors(part, leaf.member, clients)
        else:
            tensors += column_tensors(part, leaf.member, tf.constant(0, tf.int64), clients)
    return tensors


def from_tensors(declared: Type, tensors: Iterator[tf.Tensor]) -> Value:
    def read(leaf: Type) -> Value:
        if isinstance(leaf, SequenceType):
            length = next(tensors)
            return Stored(read_columns(leaf.element, tensors), tf.constant(0, tf.int64), length)
        if isinstance(leaf, FederatedType):
            return (from_tensors if leaf.all_equal else read_columns)(leaf.member, tensors)
        return next(tensors)

    return map_leaves(read, declared)


def fold(
    count: tf.Tensor,
    step: Callable[[Value, tf.Tensor], Value],
    start: Value,
    declared: Type,
    clients: tf.Tensor,
) -> Value:
    """`state = step(state, index)` for each index below `count`, as one loop in the graph.

    The state may change in whatever its type leaves open: a shape, or a sequence's length.
    """
    carried = specs(declared)

    def flatten(state: Value) -> list[tf.Tensor]:
        return list(map(conform, to_tensors(state, declared, clients), carried))

    _, final = tf.while_loop(
        lambda index, _: index < count,
        lambda index, state: (index + 1, flatten(step(from_tensors(declared, iter(state)), index))),
        (tf.constant(0, tf.int64), flatten(start)),
        shape_invariants=(COUNT.shape, [spec.shape for spec in carried]),
    )
    return from_tensors(declared, iter(final))


def choose(
    index: tf.Tensor, branches: Sequence[Callable[[], Value]], declared: Type, clients: tf.Tensor
) -> Value:
    """`branches[index]()`, as one op that runs no other branch."""
    returned = specs(declared)

    def flattened(branch: Callable[[], Value]) -> Callable[[], list[tf.Tensor]]:
        def run() -> list[tf.Tensor]:
            tensors = to_tensors(branch(), declared, clients)
            # TensorFlow refuses a branch without results.
            return list(map(conform, tensors, returned)) or [tf.constant(False)]

        return run

    outputs = tf.nest.flatten(tf.switch_case(index, list(map(flattened, branches))))
    return from_tensors(declared, map(conform, outputs, returned))
