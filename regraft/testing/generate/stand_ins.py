"""The compiled computations of generated programs: a small runtime that needs no TensorFlow.

`comp#f`, `comp#g` and `comp#h` are arbitrary functions of any signature, unlike each other and
sensitive to the order of their inputs. `comp#draw` is another that also draws, and `comp#modN`
gives an index below N. Only their float results depend on floats, and those smoothly (but not
linearly), so that they do not turn a rounding error into a different answer.
"""

import itertools
import math
import random
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from regraft.ast import (
    CompiledComputation,
    FunctionType,
    Node,
    SequenceType,
    StructType,
    TensorType,
    Type,
    register_runtime,
)
from regraft.ast.values.dtypes import STRING, DType, kind_of
from regraft.errors import LoweringError
from regraft.testing.generate.random_values import MOST_ITEMS, tensor_of

RUNTIME = "testing"
PURE = ("f", "g", "h")
DRAW = "draw"
_INDEX = TensorType("int32")


def stand_in(name: str, signature: FunctionType) -> CompiledComputation:
    return CompiledComputation(name.encode(), name, signature, runtime=RUNTIME)


def description(node: CompiledComputation) -> str:
    if node.payload.startswith(b"mod"):
        return f"is an arbitrary function whose result is at least 0 and below {node.name[3:]}"
    return "draws at random" if node.payload == DRAW.encode() else "is an arbitrary function"


def result_of(node: CompiledComputation, argument: Any, noise: int) -> Any:
    """What a stand-in gives when it draws `noise`."""
    # Noise that was added to the checksum could be cancelled by the first byte of the argument.
    exact, smooth = zlib.crc32(node.payload + (b" %d" % noise if noise else b"")), 0.0
    for position, item in enumerate(items_of(argument)):
        if isinstance(item, float | complex):
            smooth += (0.5 + position % 5) * (item.real + item.imag / 2 + math.atan(item.real))
        else:
            exact = zlib.crc32(repr(item).encode(), exact)
    declared = node.type_signature.children()[-1]
    if node.payload.startswith(b"mod") and declared == _INDEX:
        return np.int32(exact % int(node.payload[3:]))
    numbers = (zlib.crc32(b"%d %d" % (exact, index)) >> 4 for index in itertools.count())
    return _made(declared, numbers, smooth, is_drawn=node.payload == DRAW.encode())


def items_of(value: Any) -> Iterator[Any]:
    """Each scalar in a plain value, as a Python one. Of a large tensor, only a sample."""
    if isinstance(value, tuple | list):
        for part in value:
            yield from items_of(part)
    elif isinstance(value, np.ndarray):
        yield from value.ravel()[:: value.size // MOST_ITEMS or 1].tolist()
    elif value is not None:
        yield value.item() if isinstance(value, np.generic) else value


def _made(declared: Type, numbers: Iterator[int], smooth: float, is_drawn: bool) -> Any:
    match declared:
        case StructType(elements):
            return tuple(_made(element, numbers, smooth, is_drawn) for element in elements)
        case SequenceType(element):
            return [_made(element, numbers, smooth, is_drawn) for _ in range(next(numbers) % 4)]
    assert isinstance(declared, TensorType)
    dtype = declared.dtype
    if not declared.shape:
        item = _item(dtype, next(numbers), smooth, is_drawn)
        return item if dtype is STRING else dtype.type(item)
    shape = [1 + next(numbers) % 2 if size is None else size for size in declared.shape]
    return tensor_of(lambda: _item(dtype, next(numbers), smooth, is_drawn), dtype, shape)


def _item(dtype: DType, number: int, smooth: float, is_drawn: bool) -> Any:
    """A draw has many outcomes if its dtype has room, or two would too often pass for one."""
    kind, is_fine = kind_of(dtype), is_drawn and dtype.itemsize > 2
    if kind in ("float", "complex"):
        start = number % 6203 / 256 if is_fine else number % 97 / 4
        return start - 8 + smooth * (number // 97 % 3 + 1) / 2
    if kind == "integer":
        return number % (6203 if is_fine else 97)
    return number % 2 == 0 if kind == "bool" else b"%x" % (number % 256)


class _StandIns:
    def __init__(self) -> None:
        self._random = random.Random()

    def compile(self, node: Node) -> CompiledComputation:
        raise LoweringError("the runtime of generated programs cannot compile a tree")

    def run(self, node: CompiledComputation, argument: Any) -> Any:
        noise = self._random.getrandbits(30) if self.draws(node.payload) else 0
        with np.errstate(all="ignore"):
            return result_of(node, argument, noise)

    def draws(self, payload: bytes) -> bool:
        return payload == DRAW.encode()


register_runtime(RUNTIME, _StandIns())
