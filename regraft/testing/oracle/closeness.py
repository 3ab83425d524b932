"""How near two plain values are, item by item."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from regraft.ast.values.dtypes import kind_of
from regraft.ast.values.tensors import bits_of
from regraft.errors import InvalidValueError

_ULPS_ALLOWED = 16
_MOST_ALLOWED = 0.01  # 16 units in the last place of a bfloat16 would be an eighth of its value.


@dataclass(frozen=True)
class Tolerance:
    """Floats agree within `atol + rtol * |before|`. An `rtol` of None suits the dtype.

    With `is_local` it speaks of a part of the program, whose error the rest may magnify.
    """

    rtol: float | None = None
    atol: float = 0.0
    is_local: bool = False


USUAL = Tolerance()


def stated_tolerance(rtol: object, atol: object, *, is_local: bool) -> Tolerance:
    def checked(name: str, given: Any) -> float:
        is_number = isinstance(given, int | float | np.floating) and not isinstance(given, bool)
        if not is_number or not 0 <= given < math.inf:
            raise InvalidValueError(f"{name} must be a finite number, 0 or more; got {given!r}")
        return float(given)

    relative = None if rtol is None else checked("rtol", rtol)
    return Tolerance(relative, 0.0 if atol is None else checked("atol", atol), is_local)


def agree(left: Any, right: Any, tolerance: Tolerance = USUAL) -> bool:
    """Equal, but for the last few bits of a float, and the sign of zero. NaN agrees with NaN."""
    pairs = tensor_pairs(left, right)
    return pairs is not None and all(
        a is b or bits_of(a) == bits_of(b) or close(a, b, tolerance).all() for a, b in pairs
    )


def fingerprint(value: Any) -> object:
    """Equal for two plain values of one type only if all their bits are."""
    if isinstance(value, tuple | list):
        return tuple(map(fingerprint, value))
    return bits_of(value) if isinstance(value, bytes | np.ndarray | np.generic) else value


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [tensor for part in value for tensor in tensors_in(part)]
    return [value] if isinstance(value, bytes | np.ndarray | np.generic) else []


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(map_leaves(change, part) for part in value)
    return change(value)


def map_floats(change: Callable[[Any], Any], value: Any) -> Any:
    return map_leaves(lambda leaf: change(leaf) if is_inexact(leaf) else leaf, value)


def tensor_pairs(left: Any, right: Any) -> list[tuple[Any, Any]] | None:
    """The tensors of two values side by side, or None if their structures or shapes differ."""
    pairs, pending = [], [(left, right)]
    while pending:
        left, right = pending.pop()
        if isinstance(left, Exception) or isinstance(right, Exception):
            return None
        if isinstance(left, tuple | list):
            if type(left) is not type(right) or len(left) != len(right):
                return None
            pending += zip(left, right, strict=True)
        elif getattr(left, "shape", ()) != getattr(right, "shape", ()):
            return None
        elif left is not None:
            pairs.append((left, right))
    return pairs


def is_inexact(tensor: Any) -> bool:
    dtype = getattr(tensor, "dtype", None)
    return dtype is not None and dtype.kind != "O" and kind_of(dtype) in ("float", "complex")


def epsilon(tensor: Any) -> float:
    limits: Any = ml_dtypes.finfo
    return float(limits(tensor.dtype).eps)


def magnitude(tensor: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.abs(tensor).astype(np.float64)


def gap(left: Any, right: Any) -> Any:
    """How far apart the items are: infinitely, if they are unequal and not both finite floats."""
    equal = np.asarray(left == right)
    if not is_inexact(left) or equal.all():
        return np.where(equal, 0.0, np.inf)
    with np.errstate(all="ignore"):
        apart = np.abs(left.astype(np.complex128) - right.astype(np.complex128))
        equal = equal | (np.isnan(left) & np.isnan(right))
    return np.where(equal, 0, np.where(apart < np.inf, apart, np.inf))


def close(left: Any, right: Any, tolerance: Tolerance) -> Any:
    equal = np.asarray(left == right)
    if not is_inexact(left) or equal.all():
        return equal
    rtol = tolerance.rtol
    if rtol is None:
        rtol = min(_ULPS_ALLOWED * epsilon(left), _MOST_ALLOWED)
    size = magnitude(left)
    with np.errstate(all="ignore"):
        return gap(left, right) <= tolerance.atol + rtol * np.where(size < np.inf, size, 0)
