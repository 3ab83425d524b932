"""The search for a program on which a claim about some strategies is false.

It generates programs around the kinds of node that the rules are tried on, keeps those that take
a rule somewhere new, and mutates them near that place.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from regraft.ast import Node
from regraft.rewrite.run import Source, Watcher
from regraft.rewrite.steps import RuleStep
from regraft.rewrite.strategies import code_of
from regraft.testing.choices import Choices
from regraft.testing.comparison import Inconclusive, Input
from regraft.testing.generators import program as generated
from regraft.testing.inputs import Pick
from regraft.testing.mutations import mutated
from regraft.testing.reports import Fault
from regraft.testing.steering import Coverage, hints_of, targets_of
from regraft.testing.terms import Hints

_TRIES_PER_EXAMPLE = 4
_TRIES_TO_FIRE = 8000
_SMALL = 36  # Programs much larger than this are slow to run, and no better at finding faults.


class Claim(Protocol):
    def examine(self, program: Node, watcher: Watcher, pick: Pick) -> Fault | None:
        """May raise `Inconclusive`."""


@dataclass
class Summary:
    """What a check did: the programs it tried, those that were rewritten, and the firings."""

    programs: int = 0
    rewritten: int = 0
    firings: int = 0


@dataclass(frozen=True)
class _Lead:
    program: Node
    place: tuple[int, ...]


class Search:
    def __init__(self, claim: Claim, rules: Sequence[RuleStep], choices: Choices) -> None:
        self.claim, self.rules, self.choices = claim, rules, choices
        self.summary = Summary()
        self.on_firings: Callable[[Node, list[tuple[Source, Node, Node]]], None] = lambda *_: None
        self.on_progress: Callable[[Summary], None] = lambda _: None
        codes = (code_of(step.source.function) for step in rules)
        self._files = {code.co_filename for code in codes if code is not None}
        self._targets = [targets_of(step) for step in rules]
        self._leads: dict[object, _Lead] = {}
        self._counts: dict[object, int] = {}  # How many programs have had each feature.
        self._features: list[object] = []
        self._examples: list[_Lead] = []
        self._seen: set[Node] = set()

    def run(self, examples: Sequence[Node], wanted: int) -> Fault | None:
        """Goes on until `wanted` programs have been rewritten, or they are too hard to come by."""
        for example in examples:
            if fault := self._try(example, is_example=True):
                return fault
        tries, summary = 0, self.summary
        while summary.rewritten < wanted:
            tries += 1
            if tries > max(wanted * _TRIES_PER_EXAMPLE, 0 if summary.rewritten else _TRIES_TO_FIRE):
                break
            program = self._next_program()
            if program is not None and program not in self._seen and (fault := self._try(program)):
                return fault
        return None

    def _next_program(self) -> Node | None:
        choices = self.choices
        index = choices.below(len(self.rules))
        hints = hints_of(self.rules[index]) if choices.chance(75) else Hints()
        if not self._leads or self.summary.programs < 30 or choices.chance(25):
            targets = self._targets[index]
            word = choices.one_of(targets) if targets and choices.chance(90) else None
            return generated(choices, hints, word, choices.one_of((8, 12, 16, 24)))
        lead = self._lead()
        program = mutated(lead.program, lead.place, choices, hints)
        while program is not None and choices.chance(35):
            program = mutated(program, lead.place, choices, hints) or program
        return program

    def _lead(self) -> _Lead:
        """The rarer a feature, the likelier that its program is chosen."""
        if self._examples and self.choices.chance(25):
            return self.choices.one_of(self._examples)
        rivals = [
            self.choices.one_of(self._features) for _ in range(self.choices.one_of((1, 3, 12)))
        ]
        return self._leads[min(rivals, key=self._counts.__getitem__)]

    def _try(self, program: Node, is_example: bool = False) -> Fault | None:
        self._seen.add(program)
        self.summary.programs += 1
        with Coverage(self._files) as coverage:
            try:
                fault = self.claim.examine(program, coverage, list if is_example else self._few)
            except Inconclusive:
                fault, is_conclusive = None, False
            else:
                is_conclusive = True
        self.summary.firings += len(coverage.firings)
        self.summary.rewritten += bool(coverage.firings) and is_conclusive
        self.on_firings(program, coverage.firings)
        self.on_progress(self.summary)
        if is_conclusive or not self.summary.rewritten:
            self._learn(program, coverage.features)
        if is_example:
            self._examples += [_Lead(program, place) for place in {(), *coverage.features.values()}]
        return fault

    def _few(self, inputs: list[Input]) -> list[Input]:
        return [self.choices.one_of(part) for part in (inputs[:3], inputs[3:]) if part]

    def _learn(self, program: Node, features: dict[object, tuple[int, ...]]) -> None:
        # Taking over from an older lead now and then lets the mutations add up.
        is_favoured = program.size <= _SMALL and self.choices.chance(50)
        for feature, place in features.items():
            known = self._leads.get(feature)
            if known is None:
                self._features.append(feature)
            self._counts[feature] = self._counts.get(feature, 0) + 1
            if known is None or is_favoured or _SMALL < known.program.size > program.size:
                self._leads[feature] = _Lead(program, place)
