"""The element types and shapes of tensors."""

import operator
from collections.abc import Iterable
from typing import Any

import ml_dtypes
import numpy as np

from regraft.errors import InvalidValueError, TypeMismatchError

DType = np.dtype[Any]
Shape = tuple[int | None, ...] | None

STRING: DType = np.dtype(np.str_)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)

_NUMPY_NAMES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
DTYPES: dict[str, DType] = {name: np.dtype(name) for name in _NUMPY_NAMES}
DTYPES |= {"bfloat16": BFLOAT16, "str": STRING}
NAMES: dict[DType, str] = {dtype: name for name, dtype in DTYPES.items()}

# Python's own types mean what they mean to TFF and TensorFlow, not what they mean to NumPy.
_ALIASES: dict[object, DType] = {
    **dict(DTYPES.items()),
    **{dtype.type: dtype for dtype in DTYPES.values()},
    **dict.fromkeys((str, bytes, np.bytes_, np.object_, "string"), STRING),
    bool: DTYPES["bool"],
    int: DTYPES["int32"],
    float: DTYPES["float32"],
    complex: DTYPES["complex128"],
}

_LARGEST_DIMENSION = 2**63 - 1


def find_dtype(spec: object) -> DType | None:
    """The dtype that a name, a Python or NumPy type, or a NumPy or TensorFlow dtype stands for."""
    if isinstance(spec, str | type):
        return _ALIASES.get(spec)
    if isinstance(spec, np.dtype):
        found = _ALIASES.get(spec.type)  # NumPy is slow to work out a name.
        return DTYPES.get(spec.name) if found is None else found
    if hasattr(type(spec), "as_numpy_dtype"):
        return _ALIASES.get(getattr(spec, "name", None))
    return None


def as_dtype(spec: object) -> DType:
    dtype = find_dtype(spec)
    if dtype is None:
        raise TypeMismatchError(f"{spec!r} is not a dtype; the dtypes are {', '.join(DTYPES)}")
    return dtype


def array_dtype(dtype: DType) -> DType:
    """That of the NumPy array that holds such items. Text is held as `bytes` objects."""
    return np.dtype(object) if dtype is STRING else dtype


def kind_of(dtype: DType) -> str:
    """One of "bool", "integer", "float", "complex" and "string"."""
    return _KINDS[dtype.kind]


_KINDS = {"b": "bool", "i": "integer", "u": "integer", "c": "complex", "U": "string"}
_KINDS |= {"f": "float", BFLOAT16.kind: "float"}


def is_half(dtype: DType) -> bool:
    return kind_of(dtype) == "float" and dtype.itemsize == 2


def accumulator_dtype(values: DType, weights: DType | None = None) -> DType:
    """The dtype in which a sum or a mean holds its products, its total and its total weight.

    Half floats take float64. In float32 a total of bfloat16 would overflow as early as in its own
    dtype, and a fold over many clients would drift by more than a float16 can show. Weights of
    float64 would not fit a narrower dtype. All else keeps its dtype, as in TFF, so integers wrap.
    """
    has_wide_weights = weights is not None and weights == DTYPES["float64"]
    if is_half(values) or has_wide_weights:
        return DTYPES["complex128" if kind_of(values) == "complex" else "float64"]
    return values


LONGEST_RUN = 4096
"""The most terms that a sum adds one after another, since its error grows with their number."""


def as_shape(spec: object) -> Shape:
    """`None` is an unknown rank, and `None` within a shape an unknown dimension."""
    if spec is None or getattr(spec, "rank", 0) is None:
        return None
    if isinstance(spec, str | bytes) or not isinstance(spec, Iterable):
        raise TypeMismatchError(f"a shape is a sequence of sizes, or None; got {spec!r}")
    return tuple(None if size is None else _as_dimension(size) for size in spec)


def _as_dimension(size: Any) -> int:
    if isinstance(size, bool) or not hasattr(size, "__index__"):
        raise TypeMismatchError(f"a dimension is an integer, or None if unknown; got {size!r}")
    if not 0 <= size <= _LARGEST_DIMENSION:
        raise InvalidValueError(f"a dimension is from 0 to 2**63-1, or None if unknown; got {size}")
    return operator.index(size)


def shape_accepts(target: Shape, source: Shape) -> bool:
    if target is None or target == source:
        return True
    if source is None or len(source) != len(target):
        return False
    return all(wanted in (None, given) for wanted, given in zip(target, source, strict=True))
