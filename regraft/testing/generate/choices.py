"""Where a generator gets its choices: Hypothesis, or a seed. The first option is the simplest."""

import operator
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from hypothesis import strategies as st

Option = TypeVar("Option")
Tape = list[tuple[int, int]]  # For each choice, how many options there were, and which was taken.

_WEIGHT = operator.itemgetter(0)


class Choices:
    def below(self, count: int) -> int:
        raise NotImplementedError

    def nested(self, make: Callable[[], Option]) -> Option:
        """`make()`, whose choices belong together."""
        return make()

    def one_of(self, options: Sequence[Option]) -> Option:
        return options[self.below(len(options))]

    def chance(self, percent: int) -> bool:
        return self.below(100) >= 100 - percent

    def weighted(self, options: Sequence[tuple[int, Option]]) -> Option:
        ticket = self.below(sum(map(_WEIGHT, options)))
        for weight, option in options:
            ticket -= weight
            if ticket < 0:
                return option
        raise AssertionError("a ticket is below the sum of the weights")


class Seeded(Choices):
    """Many times faster than drawing from Hypothesis, for a search that shrinks trees itself."""

    def __init__(self, seed: int | str) -> None:
        self._random = random.Random(seed).random

    def below(self, count: int) -> int:
        return int(self._random() * count)


class Varied(Choices):
    """Repeats most of the choices on a tape, takes the rest from `source`, and notes them all."""

    def __init__(self, source: Choices, tape: Tape) -> None:
        self.made: Tape = []
        self._source, self._tape = source, list(tape)
        if tape and source.chance(50):
            del self._tape[source.below(len(tape)) :]
        for _ in range(source.one_of((1, 2, 4, 8)) if self._tape else 0):
            self._tape[source.below(len(self._tape))] = 0, 0

    def below(self, count: int) -> int:
        index = len(self.made)
        is_kept = index < len(self._tape) and self._tape[index][0] == count
        choice = self._tape[index][1] if is_kept else self._source.below(count)
        self.made.append((count, choice))
        return choice


@st.composite
def _span(draw: st.DrawFn, pending: list[Callable[[], Any]]) -> Any:
    """Not `st.builds`, whose call Hypothesis would print in place of the value."""
    draw(st.none())  # The choices are made by the enclosing `draw`; Hypothesis wants this one used.
    return pending.pop()()


class Drawn(Choices):
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw
        self._pending: list[Callable[[], Any]] = []
        self._span = _span(self._pending)

    def below(self, count: int) -> int:
        return self._draw(st.integers(0, count - 1))

    def nested(self, make: Callable[[], Option]) -> Option:
        """Tells Hypothesis where a subterm begins and ends, so that it can delete or hoist it."""
        self._pending.append(make)
        result: Option = self._draw(self._span)
        return result


def strategy_of(make: Callable[[Choices], Option]) -> st.SearchStrategy[Option]:
    @st.composite
    def generated(draw: st.DrawFn) -> Option:
        return make(Drawn(draw))

    return generated()
