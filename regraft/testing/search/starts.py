"""Where the search gets a new program for a rule, as opposed to mutating one that it has."""

from functools import partial

from regraft.ast import Node
from regraft.caches import cache_facts
from regraft.rewrite.laws.law_step import LawStep, laws_in
from regraft.testing.generate.choices import Choices, Tape, Varied
from regraft.testing.generate.edits import attempted
from regraft.testing.generate.generators import program, program_for
from regraft.testing.generate.goals import Goal, goal_of, overlaps, step_with_pattern
from regraft.testing.generate.ops.sketches import sketch
from regraft.testing.generate.retyping import with_sizes_hidden
from regraft.testing.generate.terms import Hints
from regraft.testing.search.guidance import Aim

_SIZES = (6, 8, 12, 16, 24)
_RIVALS_TRIED = 4
_MOST_KEPT = 40
_MOST_VARIED = 70  # Per cent of the new programs.


class Starts:
    """Makes new programs for one rule. If few make it fire, it varies the choices of those that do.

    That changes what no edit of a tree could, such as a rank, and keeps what the rule wants.
    """

    def __init__(self, aim: Aim, choices: Choices) -> None:
        self.aim, self.choices = aim, choices
        self._kept: list[tuple[Hints, Tape]] = []
        self._last: tuple[Hints, Tape] = Hints(), []
        self._nearest: tuple[Hints, Tape] | None = None
        self._parent: int | None = None
        self._afresh = self._successes = 0  # Programs that had no parent, and those that fired.

    def make(self, hints: Hints) -> Node | None:
        """A closed program on which the rule may fire, or None if this try came to nothing.

        `hints` are mostly the aim's own, with what the search has learnt since.
        """
        choices, tape = self.choices, Tape()
        scarcity = _MOST_VARIED - 200 * self._successes // max(self._afresh, 1)
        self._parent = None
        if self._kept and choices.chance(scarcity):
            self._parent = choices.below(len(self._kept))
            hints, tape = self._kept[self._parent]
        elif self._nearest is not None and not self._kept and choices.chance(50):
            hints, tape = self._nearest
        self._afresh += not tape
        varied = Varied(choices, tape)
        self._last = hints, varied.made
        made = _program(self.aim, hints, varied)
        if made is not None and self.aim.ops and choices.chance(20):
            return attempted(partial(with_sizes_hidden, made, choices.chance(60)))
        return made

    def got_further(self) -> None:
        """The last program took the rule further into its code than any before."""
        self._nearest = self._last

    def succeeded(self) -> None:
        """The rule fired on the last program. That takes the place of its parent, if it has one."""
        if self._parent is not None:
            self._kept[self._parent] = self._last
        else:
            self._successes += 1
            self._kept = [*self._kept[-_MOST_KEPT:], self._last]


def _program(aim: Aim, hints: Hints, choices: Choices) -> Node | None:
    own = laws_in(aim.rule)
    if own and choices.chance(90):
        goal = _goal(choices.one_of(own), aim.laws, choices)
        return program_for(goal, choices, hints, choices.one_of(_SIZES), may_fail=True)
    if aim.is_at_ops and not own and choices.chance(90 if aim.rule.uris else 60):
        roots = [uri for uri in aim.ops if uri in aim.rule.uris] or aim.ops
        goal = _goal_of_text(sketch(choices, roots, aim.ops))
        return program_for(goal, choices, hints, choices.one_of(_SIZES), may_fail=True)
    word = choices.one_of(aim.targets) if aim.targets and choices.chance(90) else None
    return program(choices, hints, word, choices.one_of(_SIZES))


@cache_facts
def _goal_of_text(pattern: str) -> Goal:
    return goal_of(step_with_pattern(pattern))


def _goal(law: LawStep, laws: list[LawStep], choices: Choices) -> Goal:
    """Often an overlap with another of the strategy's laws, since that is where order matters."""
    rivals = [each for each in laws if each is not law]
    for _ in range(_RIVALS_TRIED if choices.chance(60 if rivals else 10) else 0):
        rival = choices.one_of(rivals or laws)
        if goals := overlaps(law, rival) + overlaps(rival, law):
            return choices.one_of(goals)
    return goal_of(law)
