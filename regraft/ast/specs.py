"""Types from the ways in which Python programs write them down."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from regraft.ast.dtypes import find_dtype
from regraft.ast.types import SequenceType, StructType, TensorType, Type
from regraft.errors import TypeMismatchError


def named_fields(value: Any) -> list[tuple[str, Any]] | None:
    """The fields of a mapping, named tuple, dataclass or attrs object, in declaration order."""
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return list(zip(value._fields, value, strict=True))
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if hasattr(value, "__attrs_attrs__"):
        return [(field.name, getattr(value, field.name)) for field in value.__attrs_attrs__]
    return None


def to_type(spec: Any) -> Type:
    """The type that `spec` stands for.

    That is a type, a dtype, a `(dtype, shape)` pair, a `tf.TensorSpec` or `tf.data.DatasetSpec`,
    or a container of these, which the resulting struct type remembers.
    """
    if isinstance(spec, Type):
        return spec
    if find_dtype(spec) is not None:
        return TensorType(spec)
    if type(spec) is tuple and len(spec) == 2 and _is_tensor_spec(*spec):
        return TensorType(*spec)
    if (fields := named_fields(spec)) is not None:
        names = [name for name, _ in fields]
        return StructType([value for _, value in fields], type(spec), names=names)
    if isinstance(spec, list | tuple):
        struct = StructType(spec)
        return struct if any(struct.names) else StructType(struct, type(spec))
    # TensorFlow's specs are known by name, so that TensorFlow need not be imported.
    bases = {base.__name__ for base in type(spec).__mro__}
    if "TensorSpec" in bases:
        return TensorType(spec.dtype, spec.shape)
    if "DatasetSpec" in bases:
        return SequenceType(spec.element_spec)
    raise TypeMismatchError(f"expected a type, a dtype, a spec or a container of them: {spec!r}")


def _is_tensor_spec(dtype: object, shape: Any) -> bool:
    if find_dtype(dtype) is None:
        return False
    if isinstance(shape, list | tuple):
        return all(size is None or hasattr(size, "__index__") for size in shape)
    return shape is None or hasattr(shape, "rank")
