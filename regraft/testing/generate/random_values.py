"""Generating types, and values of a type."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from regraft.ast import (
    CLIENTS,
    SERVER,
    FederatedType,
    SequenceType,
    StructType,
    TensorType,
    Type,
)
from regraft.ast.term import brief
from regraft.ast.values.dtypes import DTYPES, DType, array_dtype, kind_of
from regraft.errors import TypeMismatchError
from regraft.testing.generate.choices import Choices
from regraft.testing.generate.edges import no_float_holds

# A slip shows only if the wrong value is as well typed as the right one, so few types are common.
PROGRAM_DTYPES = [(20, "int32"), (12, "float32"), (2, "str"), (1, "bool"), (1, "int64")]
PROGRAM_DTYPES += [(1, "float64"), (1, "uint8")]
ALL_DTYPES = PROGRAM_DTYPES + [(1, name) for name in DTYPES]
_RARE_SHAPES = ((None, 2), (2, 1), (2, 3), (0,), None)
_SHAPES = [(40, ()), (4, (2,)), (4, (None,)), *((1, shape) for shape in _RARE_SHAPES)]
MOST_ITEMS = 101
CLIENT_COUNTS = (1, 2, 3, 0, 2, 5)

Dtypes = Sequence[tuple[int, str]]


def tensor_type(choices: Choices, dtypes: Dtypes = PROGRAM_DTYPES) -> Type:
    return TensorType(choices.weighted(dtypes), choices.weighted(_SHAPES))


def struct_type(choices: Choices, field: Callable[[], Type]) -> StructType:
    width = choices.weighted([(6, 1), (24, 2), (8, 3), (2, 0), (1, 4), (1, 6)])
    names = choices.weighted([(10, "   "), (6, "abc"), (2, "bac"), (1, "a c"), (1, " b ")])
    labels = [name.strip() or None for name in names + ("   " if names.isspace() else "def")]
    return StructType([field() for _ in range(width)], names=labels[:width])


def data_type(choices: Choices, dtypes: Dtypes, depth: int = 2, sequences: bool = True) -> Type:
    """A type with neither placements nor functions."""
    if depth and choices.chance(30):
        return struct_type(choices, lambda: data_type(choices, dtypes, depth - 1, sequences))
    if depth and sequences and choices.chance(15):
        return SequenceType(data_type(choices, dtypes, depth - 1, sequences=False))
    return tensor_type(choices, dtypes)


def placed(choices: Choices, member: Type) -> Type:
    placement, all_equal = choices.weighted(
        [(5, (CLIENTS, False)), (4, (SERVER, True)), (1, (CLIENTS, True))]
    )
    return FederatedType(member, placement, all_equal)


def any_type(choices: Choices, depth: int = 2) -> Type:
    """A type that has values."""
    if depth and choices.chance(25):
        return struct_type(choices, lambda: any_type(choices, depth - 1))
    member = data_type(choices, ALL_DTYPES)
    return placed(choices, member) if choices.chance(35) else member


Item = Callable[[DType], Any]


def plain_value(
    choices: Choices, declared: Type, clients: int, item: Item, open_sizes: Sequence[int] = ()
) -> Any:
    """A value as `regraft.ast.values.containers` calls plain, whose scalars come from `item`.

    The unknown dimensions, and the lengths of sequences, take `open_sizes` in turn.
    """
    sizes = itertools.cycle(open_sizes) if open_sizes else None
    return _value(choices, clients, item, sizes, declared)


def _value(
    choices: Choices, clients: int, item: Item, sizes: Iterator[int] | None, declared: Type
) -> Any:
    if isinstance(declared, TensorType):
        dtype, shape = declared.dtype, declared.shape
        if shape is None:
            shape = (None,) * (1 if sizes else choices.below(3))
        actual = [
            (next(sizes) if sizes else choices.one_of((1, 2, 3, 0))) if size is None else size
            for size in shape
        ]
        return tensor_of(partial(item, dtype), dtype, actual)
    value = partial(_value, choices, clients, item, sizes)
    match declared:
        case StructType(elements):
            return tuple(map(value, elements))
        case SequenceType(element):
            length = next(sizes) if sizes else choices.one_of((0, 1, 2, 3, 2))
            return [value(element) for _ in range(length)]
        case FederatedType(member, _, all_equal):
            return value(member) if all_equal else [value(member) for _ in range(clients)]
    raise TypeMismatchError(f"there are no Python values of the type {brief(declared)}")


def tensor_of(item: Callable[[], Any], dtype: DType, shape: Sequence[int]) -> Any:
    """A large tensor repeats its first items."""
    items = [item() for _ in range(min(math.prod(shape), MOST_ITEMS))]
    flat = np.array(items, array_dtype(dtype))
    return (flat.reshape(shape) if len(items) < MOST_ITEMS else np.resize(flat, shape))[()]


def ordinary_item(choices: Choices, dtype: DType) -> Any:
    """Small, so that sums and products of floats are mostly exact."""
    kind = kind_of(dtype)
    if kind == "string":
        return choices.one_of((b"", b"a", b"b", b"cd", "é".encode()))
    if kind == "bool":
        return choices.chance(50)
    number = choices.one_of((0, 1, 2, 3, -1, 4, 5, 7, -2, 6, 9, -5, 0, 1))
    if kind == "integer":
        return abs(number) if dtype.kind == "u" else number
    real = number / 2 if choices.chance(30) else float(number)
    return complex(real, choices.below(3)) if kind == "complex" else real


def awkward_item(choices: Choices, dtype: DType) -> Any:
    kind = kind_of(dtype)
    if kind == "integer":
        limits = np.iinfo(dtype)  # The last two fill many bits, and still leave room to add.
        return choices.one_of((limits.max, limits.min, limits.max // 3, no_float_holds(dtype)))
    if kind in ("float", "complex"):
        return choices.one_of((math.nan, -0.0, math.inf, -math.inf, 0.1))
    return b"\x00\xff" if kind == "string" else True


def mixed_items(choices: Choices, awkward: int = 12) -> Item:
    """Ordinary scalars, and `awkward` per cent of others."""
    return lambda dtype: (awkward_item if choices.chance(awkward) else ordinary_item)(
        choices, dtype
    )
