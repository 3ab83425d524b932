"""The inputs on which two programs are compared: the same for every program of one type.

They are numbered, so that a number means much the same at another type: first the usual ones, then
those at the edges of their dtypes, and then as many random ones as are wanted.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from regraft.ast import (
    FederatedType,
    Lambda,
    Node,
    SequenceType,
    StructType,
    TensorType,
    Type,
    free_names,
)
from regraft.ast.nodes import signature_of
from regraft.ast.types import is_per_client, types_in
from regraft.ast.values.dtypes import DType, kind_of
from regraft.ast.values.limits import least_bytes
from regraft.ast.walking import kinds
from regraft.ast.walking.access import holds
from regraft.caches import cache_graphs
from regraft.testing.generate import random_values
from regraft.testing.generate.choices import Choices, Seeded
from regraft.testing.generate.edges import MOST_EDGES, edges_of
from regraft.testing.generate.random_values import Item, mixed_items, plain_value

_CLIENTS = (2, 3, 1, 0, 2, 2, 3, 2, 1, 3, 2, 4, 3, 2, 2, 5, 4, 1, 1)
_AWKWARD = {1: 0, 5: 0, 6: 0, 7: 0, 8: 30, 9: 30, 10: 60, 11: 100}  # Per cent, by number.
_INFINITIES = (1, 2)  # Where they are among the edges of a float.
_STRIDE = 3  # An edge is tried in all the items of an input, and then in every third.
_LARGE = 1 << 16  # In bytes. A tensor above this is tried at only a few edges.
_LARGE_PROGRAM = 100  # In nodes.

USUAL = range(len(_CLIENTS))
EDGES = range(USUAL.stop, USUAL.stop + (1 + _STRIDE) * MOST_EDGES)
RANDOM = range(EDGES.stop, EDGES.stop + 200)
ZIGZAG = 16  # Its items lie on both sides of any small number.
_UNEVEN = {17: (1, 2), 18: (2, 1)}  # The sizes in these make one operand stretch another.
TELLING = (0, 1, 4)  # The two plainest inputs, and the one that is all NaN.


@dataclass(frozen=True)
class Input:
    argument: Any  # A plain value.
    clients: int
    number: int | None = None  # Of the generated input that it is, or comes from.


class Inputs:
    """Those for one type of parameter. Each is made when it is first asked for."""

    def __init__(self, parameter: Type | None, seed: int = 0) -> None:
        self._parameter, self._seed = parameter, seed
        self._made: dict[int, Input] = {}
        parts = [] if parameter is None else types_in(parameter)
        dtypes = [each.dtype for each in parts if isinstance(each, TensorType)]
        self.has_rare_integers = any(x != np.int32 and kind_of(x) == "integer" for x in dtypes)
        count = max((len(edges_of(dtype)) for dtype in dtypes), default=0)
        is_one = len(dtypes) == 1 and not any(map(_has_several_items, parts))
        if any(isinstance(each, TensorType) and least_bytes(each) > _LARGE for each in parts):
            is_one, count = True, min(count, 4)
        rows = range(EDGES.start, EDGES.start + 1 if is_one else EDGES.stop, MOST_EDGES)
        self.edges = [row + index for row in rows for index in range(count)]
        shapes = [each.shape for each in parts if isinstance(each, TensorType)]
        self.uneven = [*_UNEVEN] if any(each is None or None in each for each in shapes) else []

    def __getitem__(self, number: int) -> Input:
        if number not in self._made:
            choices = Seeded(self._seed * RANDOM.stop + number)
            clients, item, sizes = _style(number, choices)
            declared = self._parameter
            argument = declared and plain_value(choices, declared, clients, item, sizes)
            self._made[number] = Input(argument, clients, number)
        return self._made[number]


def _has_several_items(part: Type) -> bool:
    if isinstance(part, TensorType):
        return part.shape != ()
    return is_per_client(part) or isinstance(part, SequenceType) or len(part.children()) > 1


_inputs_of = cache_graphs(Inputs)

Pick = Callable[[Inputs], Iterable[int]]  # Chooses the numbers of the inputs to try.


def usual(inputs: Inputs) -> Iterable[int]:
    return USUAL


def thorough(inputs: Inputs) -> Iterable[int]:
    return [*USUAL, *inputs.edges]


def gentle(inputs: Inputs) -> Iterable[int]:
    """Small numbers, for a program that takes an index or has a bound."""
    return 12, 13, 5


def affordable(program: Node) -> Pick:
    """As many as the size of the program allows."""

    def pick(inputs: Inputs) -> Iterable[int]:
        if program.size > _LARGE_PROGRAM:
            return [*USUAL, *inputs.edges[:5]]
        return [*thorough(inputs), *RANDOM[:40]]

    return pick


def inputs_for(program: Node, pick: Pick = usual, seed: int = 0) -> list[Input]:
    """The plainest come first."""
    return list(each_input(program, pick(_inputs_of(signature_of(program).parameter, seed)), seed))


def each_input(program: Node, numbers: Iterable[int], seed: int) -> Iterator[Input]:
    parameter = signature_of(program).parameter
    if parameter is None:
        numbers = range(4 if holds(program, kinds.PLACED) else 1)
    return map(_inputs_of(parameter, seed).__getitem__, numbers)


def told_apart(inputs: list[Input], *programs: Node) -> list[Input]:
    """If no program uses its parameter, one input for each number of clients is enough."""
    if any(not isinstance(x, Lambda) or x.parameter_name in free_names(x.result) for x in programs):
        return inputs
    is_placed = any(holds(each, kinds.PLACED) for each in programs)
    return [*{each.clients * is_placed: each for each in inputs[::-1]}.values()][::-1]


def _style(number: int, choices: Choices) -> tuple[int, Item, tuple[int, ...]]:
    """The number of clients, the items, and the sizes that the type leaves open, if not random."""
    if number in EDGES:
        row, index = divmod(number - EDGES.start, MOST_EDGES)
        # Beside an infinity, the signs of the other items decide whether a sum is NaN.
        others, places = (_zigzag if index in _INFINITIES else _counting)(), itertools.count()

        def edge(dtype: DType) -> Any:
            edges = edges_of(dtype)
            is_here = row == 0 or next(places) % _STRIDE == row - 1
            return edges[index % len(edges)] if is_here else others(dtype)

        return 2, edge, (2,)
    if number in RANDOM:
        items = [mixed_items(choices, 0), mixed_items(choices, 20), _fractions(choices, -1)]
        items += [_scaled(choices, choices.one_of((1, -1)) * 10 ** choices.below(5))]
        items += [lambda dtype: choices.one_of(edges_of(dtype)[:7])]
        clients, item = choices.one_of((1, 2, 3, 4, 7)), choices.one_of(items)
        return clients, item, choices.one_of(((), (1,), (4,)))
    clients = _CLIENTS[number]
    if number in _AWKWARD:
        return clients, mixed_items(choices, _AWKWARD[number]), ()
    if number == 4:
        return clients, lambda dtype: edges_of(dtype)[0], (2,)
    if number == ZIGZAG:
        return clients, _zigzag(), (3,)
    if number in _UNEVEN:
        return clients, _counting(), _UNEVEN[number]
    if number < 4:
        return clients, _counting(), (2,) if number == 0 else ()
    # What a real computation can take: batches of one size, small weights, and labels that exist.
    last = [_fractions(choices, -1), _fractions(choices, 0), _scaled(choices, -10)]
    return clients, [*last, _scaled(choices, 1000)][number - 12], ((3, 2, 2, 5)[number - 12],)


def _counting() -> Item:
    counter = itertools.count(3)

    def item(dtype: DType) -> Any:
        number = next(counter) % 100
        return {"string": b"%d" % number, "bool": number % 2 == 0}.get(kind_of(dtype), number)

    return item


def _zigzag() -> Item:
    numbers, others = itertools.cycle((17, -13, 1, -2, 120, -110, 4)), _counting()

    def item(dtype: DType) -> Any:
        if kind_of(dtype) in ("string", "bool"):
            return others(dtype)
        return abs(next(numbers)) if dtype.kind == "u" else next(numbers)

    return item


def _fractions(choices: Choices, least: int) -> Item:
    """Floats from `least` to 1 that fill their bits, and integers that are 0 or 1."""

    def item(dtype: DType) -> Any:
        if kind_of(dtype) == "float":
            return least + (1 - least) * (1 + choices.below(997)) / 998
        is_integer = kind_of(dtype) == "integer"
        return choices.below(2) if is_integer else random_values.ordinary_item(choices, dtype)

    return item


def _scaled(choices: Choices, scale: int) -> Item:
    """Numbers between 0 and `scale`, as far as the dtype allows."""

    def item(dtype: DType) -> Any:
        number = scale * (1 + choices.below(997)) / 998
        if kind_of(dtype) == "integer":
            whole = int(math.copysign(math.ceil(abs(number)), 1 if dtype.kind == "u" else scale))
            return min(max(whole, np.iinfo(dtype).min), np.iinfo(dtype).max)
        return number if kind_of(dtype) == "float" else random_values.ordinary_item(choices, dtype)

    return item


def uniform_input(parameter: Type | None, number: int) -> Input:
    """Two clients, and `number` in every item."""

    def item(dtype: DType) -> Any:
        return b"%d" % number if kind_of(dtype) == "string" else number

    return Input(parameter and plain_value(Seeded(0), parameter, 2, item, [2]), 2, 0)


def varied_input(parameter: Type | None, seed: int, size: int) -> Input:
    """Two clients, random items, and `size` for each size or length that the type leaves open."""
    choices = Seeded(f"{seed} {size}")
    item = mixed_items(choices, 0)
    return Input(parameter and plain_value(choices, parameter, 2, item, [size]), 2, 0)


def counting_values(declared: Type, count: int) -> list[Any]:
    item = _counting()
    return [plain_value(Seeded(0), declared, 0, item, [2]) for _ in range(count)]


def simpler_inputs(given: Input, parameter: Type | None) -> Iterator[Input]:
    for client in range(given.clients):
        fewer = _without_client(given.argument, parameter, client)
        yield Input(fewer, given.clients - 1, given.number)
    for argument in _simpler(given.argument, parameter):
        yield Input(argument, given.clients, given.number)


def _without_client(value: Any, declared: Type | None, client: int) -> Any:
    match declared:
        case FederatedType(_, _, False):
            return value[:client] + value[client + 1 :]
        case StructType(elements):
            return tuple(
                _without_client(*pair, client) for pair in zip(value, elements, strict=True)
            )
    return value


def _simpler(value: Any, declared: Type | None) -> Iterator[Any]:
    if isinstance(declared, FederatedType) and declared.all_equal:
        yield from _simpler(value, declared.member)
    elif declared is not None and isinstance(value, tuple | list):
        parts = declared.children()
        for index, part in enumerate(value):
            if isinstance(declared, SequenceType):
                yield [*value[:index], *value[index + 1 :]]
            for simpler in _simpler(part, parts[index if isinstance(value, tuple) else 0]):
                yield type(value)([*value[:index], simpler, *value[index + 1 :]])
    else:
        yield from simpler_tensors(value)


def simpler_tensors(tensor: Any) -> Iterator[Any]:
    """Tensors of zeros, ones and twos, up to the first that is this one."""
    for number in (0, 1, 2) if tensor is not None else ():
        is_text = isinstance(tensor, bytes) or tensor.dtype == object
        item, dtype = ((b"", b"a", b"b")[number], object) if is_text else (number, tensor.dtype)
        simple = np.full(np.shape(tensor), item, dtype)[()]
        if np.all(simple == tensor):
            return
        yield simple
