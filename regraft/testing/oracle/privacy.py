"""Whether a rewrite shows the server more of the clients' data than it saw.

The server sees what each client gives to a plain aggregation, and the keys of a plain selection. Of
a secure sum it sees only the total, and of a secure selection nothing. It is shown more if it can
now tell apart two inputs that it could not, or if it is sent what was sent only securely.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from regraft.ast import Intrinsic, Literal, Node, SequenceType, StructType, Type
from regraft.ast.intrinsics.definitions import Trait, has_trait, intrinsic_bit, uris_with
from regraft.ast.nodes import signature_of
from regraft.ast.types import is_per_client
from regraft.ast.values.containers import present_value
from regraft.ast.walking.access import holds
from regraft.rewrite import walk
from regraft.testing.oracle.closeness import fingerprint, map_leaves, tensors_in
from regraft.testing.oracle.inputs import Input, uniform_input, varied_input
from regraft.testing.oracle.probes import Difference, Graphs, Primitive, Probe, Trial

EXPOSES = "shows the server more than it saw"

_UPLOADS = uris_with(Trait.AGGREGATION) | uris_with(Trait.SELECT)
_UPLOAD_BITS = sum({intrinsic_bit(uri) for uri in _UPLOADS})
_SECURE_BITS = sum({intrinsic_bit(uri) for uri in _UPLOADS if has_trait(uri, Trait.SECURE)})
_MOST_LEAVES = 12  # That are changed one by one. Then all are changed at once.
# The number in every item, and the step from it. Clipping or rounding may hide a small step.
_BASES = ((1, 1), (30, 20), (0, 30_000))
_MOST_MODULI = 3
_MOST_THRESHOLDS = 6
_VARIED = 4


def may_expose(before: Node, after: Node) -> bool:
    """Whether a change is to a secure operation, or starts sending something to the server.

    Other changes only trade one plain aggregation for another, which promises no secrecy.
    """
    return keeps_secrets(before) or (holds(after, _UPLOAD_BITS) and not holds(before, _UPLOAD_BITS))


def keeps_secrets(node: Node) -> bool:
    return holds(node, _SECURE_BITS)


class _View(Probe):
    """`seen` is what the server learns, and `hidden` what a secure operation keeps from it.

    An entry is one leaf: a total, or a list of what each client gave.
    """

    def __init__(self, trial: Trial) -> None:
        self.seen: list[Any] = []
        self.hidden: list[Any] = []
        super().__init__(trial)

    def call(self, function: Primitive, argument: Any) -> Any:
        result = super().call(function, argument)
        if isinstance(function, Intrinsic) and function.uri in _UPLOADS:
            is_secure = has_trait(function.uri, Trait.SECURE)
            sent = _columns(argument, signature_of(function).parameter)
            (self.hidden if is_secure else self.seen).extend(sent)
            if is_secure and has_trait(function.uri, Trait.AGGREGATION):
                self.seen += tensors_in(result)
        return result

    def marks(self) -> set[object]:
        return set(_tally(self.seen))

    def is_within(self, other: "_View") -> bool:
        """Whether it shows no more and hides no less. Two leaves may be alike by chance."""
        shown = _tally(self.seen) <= _tally(other.seen)
        return shown and _tally(self.hidden) >= _tally(other.hidden)


def _tally(entries: list[Any]) -> Counter[object]:
    return Counter(map(fingerprint, entries))


def _columns(value: Any, declared: Type | None) -> Iterator[list[Any]]:
    """For each leaf of the values that are at the clients, what each client has."""

    def split(members: list[Any], member: Type) -> Iterator[list[Any]]:
        if not isinstance(member, StructType):
            yield members
        for index, field in enumerate(member.elements if isinstance(member, StructType) else ()):
            yield from split([each[index] for each in members], field)

    if is_per_client(declared):
        yield from split(value, declared.member)
    elif isinstance(declared, StructType):
        for field in zip(value, declared.elements, strict=True):
            yield from _columns(*field)


def exposure(
    before: Node, after: Node, graphs: Graphs, admits: Callable[[Input], bool]
) -> Difference | None:
    """It tries two clients: with the same data and changes to that of either, then with any."""
    parameter, moduli = signature_of(before).parameter, _moduli(before)
    is_changed = False

    def each_round() -> Iterator[Iterator[Input]]:
        yield from (_neighbours(parameter, number, step, moduli) for number, step in _BASES)
        yield _varied(parameter)
        if is_changed:
            yield _neighbours(parameter, 0, 1, _thresholds(before))

    for inputs in each_round():
        views = _changed_views(before, after, graphs, filter(admits, inputs))
        if found := _told_apart(views, parameter) or _unhidden(views):
            return found
        is_changed |= bool(views)
    return None


def _changed_views(
    before: Node, after: Node, graphs: Graphs, inputs: Iterator[Input]
) -> list[tuple[_View, _View]]:
    """Before and after, for each input. There are none if the first few show no change."""
    views: list[tuple[_View, _View]] = []
    for given in inputs:
        old, new = (_View(Trial(each, given, graphs)) for each in (before, after))
        if old.has_failed or new.has_failed:
            continue
        views.append((old, new))
        if len(views) == 3 and all(new.is_within(old) for old, new in views):
            return []
    return views


def _told_apart(views: list[tuple[_View, _View]], parameter: Type | None) -> Difference | None:
    first: dict[object, _View] = {}
    for old, new in views:
        twin = first.setdefault(fingerprint(old.seen), new)
        if parameter is not None and fingerprint(twin.seen) != fingerprint(new.seen):
            details = (
                ("other input", present_value(twin.trial.given.argument, parameter)),
                ("saw of both", old.seen),
                ("now sees", new.seen),
                ("of the other", twin.seen),
            )
            return Difference(EXPOSES, old.trial.given, old.result, new.result, details)
    return None


def _unhidden(views: list[tuple[_View, _View]]) -> Difference | None:
    """A secret in which the clients can differ, and that is now only ever sent in the clear.

    What they always share, as they do what was broadcast, is no secret of any one of them.
    """
    shown = [new.marks() - old.marks() for old, new in views]
    for index in range(min((len(old.hidden) for old, _ in views), default=0)):
        secrets = [fingerprint(old.hidden[index]) for old, _ in views]
        is_sent = all(each in new.marks() for each, (_, new) in zip(secrets, views, strict=True))
        news = [n for n, each in enumerate(secrets) if each in shown[n]]
        is_own = any(len(set(map(fingerprint, old.hidden[index]))) > 1 for old, _ in views)
        is_kept = all(
            each in map(fingerprint, new.hidden)
            for each, (_, new) in zip(secrets, views, strict=True)
        )
        if is_sent and news and is_own and not is_kept and len(set(secrets)) > 1:
            old, new = views[news[-1]]
            details = (("no longer hidden", old.hidden[index]),)
            return Difference(EXPOSES, old.trial.given, old.result, new.result, details)
    return None


def _moduli(program: Node) -> list[int]:
    """What may be added to an input without changing a modular sum."""
    if not holds(program, intrinsic_bit("federated_secure_modular_sum")):
        return []
    return sorted({int(n) for n in _scalars(program, np.integer) if n > 1})[:_MOST_MODULI]


def _thresholds(program: Node) -> list[int]:
    """Numbers at and beside those in the program, with which it may compare an input."""
    numbers = map(float, _scalars(program, np.integer, np.floating))
    distinct = sorted({int(n) for n in numbers if 1 < abs(n) < 2**31 - 1}, key=abs)
    return [n + step for n in distinct[-_MOST_THRESHOLDS:] for step in (-1, 0, 1)]


def _scalars(program: Node, *classes: type) -> list[Any]:
    values = (node.value for node in walk(program) if isinstance(node, Literal))
    return [each for each in values if isinstance(each, classes)]


def _neighbours(
    parameter: Type | None, number: int, step: int, moves: list[int]
) -> Iterator[Input]:
    """Either client makes each move, so that two inputs have the same totals."""
    base = uniform_input(parameter, number)

    def with_client(client: int, numbers: Iterator[int]) -> Input:
        def filled(members: list[Any]) -> list[Any]:
            return [_filled(x, numbers) if n == client else x for n, x in enumerate(members)]

        return replace(base, argument=_at_clients(filled, parameter, base.argument))

    yield base
    yield with_client(0, itertools.count(number + 1))  # No leaf looks like another.
    for move, client in itertools.product([-step, step, *moves], (0, 1)):
        changed = _changed(base.argument, parameter, client, number + move)
        for argument in itertools.islice(changed, _MOST_LEAVES):
            yield replace(base, argument=argument)
        if next(changed, None) is not None:
            yield with_client(client, itertools.repeat(number + move))


def _changed(value: Any, declared: Type | None, client: int | None, number: int) -> Iterator[Any]:
    """The value with `number` throughout one tensor of that client, for each tensor in turn."""
    if isinstance(declared, StructType):
        for index, field in enumerate(declared.elements):
            for part in _changed(value[index], field, client, number):
                yield (*value[:index], part, *value[index + 1 :])
    elif is_per_client(declared) or (isinstance(declared, SequenceType) and client is None):
        index = client or 0
        for part in _changed(value[index], declared.children()[0], None, number):
            yield [*value[:index], part, *value[index + 1 :]]
    elif client is None:
        yield _filled(value, itertools.repeat(number))


def _varied(parameter: Type | None) -> Iterator[Input]:
    """A secret may be how a client's items are ordered, or how many it has.

    What is not at the clients stays as it is, since the server knows that already.
    """
    base = varied_input(parameter, 0, 3)

    def mixed(seed: int, choose: Callable[..., list[Any]]) -> Input:
        long, short = (varied_input(parameter, seed, size).argument for size in (3, 1 + seed % 2))
        return replace(base, argument=_at_clients(choose, parameter, base.argument, long, short))

    for seed in range(_VARIED):
        yield mixed(seed, lambda _, long, short: long)
        yield mixed(seed, lambda _, long, short: [short[0], long[1]])
    for seed in range(_VARIED):  # The clients change places, which no total shows.
        yield mixed(seed, lambda _, long, short: [long[1], short[0]])


def _at_clients(
    change: Callable[..., list[Any]], declared: Type | None, value: Any, *others: Any
) -> Any:
    """The value, in which `change` makes each list of clients from that list in all of them."""
    if isinstance(declared, StructType):
        fields = zip(declared.elements, value, *others, strict=True)
        return tuple(_at_clients(change, *field) for field in fields)
    return change(value, *others) if is_per_client(declared) else value


def _filled(value: Any, numbers: Iterator[int]) -> Any:
    def filled(tensor: Any) -> Any:
        number = next(numbers)
        number -= 2**64 * (number >= 2**64)  # NumPy wraps any that fits in 64 bits.
        is_text = isinstance(tensor, bytes) or tensor.dtype == object
        item = b"%d" % number if is_text else np.array(number).astype(tensor.dtype)
        return np.full(np.shape(tensor), item, object if is_text else tensor.dtype)[()]

    return map_leaves(filled, value)
