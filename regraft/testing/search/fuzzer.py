"""The search for a program on which a claim about some strategies is false.

It generates programs around the kinds of node that the rules are tried on, keeps those that take
a rule somewhere new, and mutates them near that place.
"""

import contextlib
import dataclasses
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

from regraft.ast import Node
from regraft.ast.names.binding import bound_names
from regraft.errors import RewriteError
from regraft.rewrite import walk
from regraft.rewrite.engine.collector import collections_spaced_out
from regraft.rewrite.engine.run import Instrument, Source
from regraft.rewrite.engine.steps import Step
from regraft.testing.generate.choices import Choices
from regraft.testing.generate.derived_recipes import has_runnable_operations
from regraft.testing.generate.edges import MOST_EDGES
from regraft.testing.generate.edits import attempted, closed, exposed
from regraft.testing.generate.terms import Hints, Terms
from regraft.testing.oracle.inputs import (
    EDGES,
    RANDOM,
    TELLING,
    USUAL,
    ZIGZAG,
    Inputs,
    Pick,
    thorough,
    usual,
)
from regraft.testing.oracle.probes import Inconclusive
from regraft.testing.reports import Fault
from regraft.testing.search.features import Attempt, Features, Reach
from regraft.testing.search.generalising import generalised
from regraft.testing.search.graph_rules import tested_rules
from regraft.testing.search.guidance import aim_at
from regraft.testing.search.mutations import mutated
from regraft.testing.search.starts import Starts
from regraft.testing.search.variants import Variant, Variants, outline_of

_TRIES_PER_EXAMPLE = 4
_TRIES_TO_FIRE = 4000  # Since the rules last got further into their code. Ops get half.
_SLOW_TO_FIRE = 60
_SMALL = 26  # Programs much larger than this are slow to run, and no better at finding faults.
_LARGEST_LEAD = 150  # Of a larger example, only the parts where a rule was tried are mutated.
_MOST_NAMES = 4
_FIRST_INPUTS = 100  # That are spent on variants before any other program gets a turn.
_FIRST_GENERALISED = 4  # Firings of one rule.
_FIRINGS_PER_CORE = 12  # After those.


class Claim(Protocol):
    def rewritten(self, program: Node, *instruments: Instrument) -> Node: ...

    def examine(self, program: Node, instrument: Instrument, pick: Pick) -> Fault | None:
        """May raise `Inconclusive`."""


def examined(claim: Claim, program: Node, like: Fault | None = None) -> Fault | None:
    """On all the inputs, or else on the kind that showed a fault before and a few more."""
    number = None if like is None or like.difference is None else like.difference.input.number

    def pick(inputs: Inputs) -> Iterable[int]:
        if like is None:
            return thorough(inputs)
        if (
            number is not None and number in EDGES
        ):  # With fewer items, the same edge may fall on another.
            return *(n for n in inputs.edges if (n - number) % MOST_EDGES == 0), *TELLING[:2]
        return dict.fromkeys((number or 0, *TELLING))

    try:
        return claim.examine(program, Instrument(), pick)
    except Inconclusive:
        return None


@dataclass
class Summary:
    """What a check did: the programs it tried, those rewritten and compared, and the firings.

    `firings` has an entry for each rule, by name, even if it never fired. `uncompared` counts the
    programs that were rewritten, but could not be run or judged.
    """

    programs: int = 0
    rewritten: int = 0
    firings: Counter[str] = field(default_factory=Counter)
    _tries: int = field(default=0, repr=False)
    uncompared: int = 0


class _Lead(NamedTuple):
    """A program that is worth mutating near `place`, for the sake of the rule `source`."""

    program: Node
    place: tuple[int, ...]
    source: Source


Observer = Callable[[Summary, Node, list[Attempt]], None]  # Is told of each program's firings.


class Search:
    def __init__(
        self, claim: Claim, strategy: Step, choices: Choices, observers: Sequence[Observer] = ()
    ) -> None:
        self.claim, self.choices, self._observers = claim, choices, observers
        self._aims = {rule.source: aim_at(rule, strategy) for rule in tested_rules(strategy)}
        # Where a pipeline mixes the user's rules with the catalogue's, the user's are in doubt.
        self._suspects = [each for each in self._aims if not _is_shipped(each)] or [*self._aims]
        self._hints = {source: aim.hints for source, aim in self._aims.items()}
        self._is_at_ops = all(self._aims[each].is_at_ops for each in self._suspects)
        # Dtypes, shapes and settings that suit some ops are seldom reached by mutation.
        self._share_of_new = 75 if self._is_at_ops else 20
        self._starts = {source: Starts(aim, choices) for source, aim in self._aims.items()}
        self._files = frozenset(file for aim in self._aims.values() for file in aim.files)
        self.summary = Summary(firings=Counter({source.name: 0 for source in self._aims}))
        self._leads: dict[object, _Lead] = {}
        self._counts: Counter[object] = Counter()  # How many programs have had each feature.
        self._features: dict[Source, list[object]] = {}
        self._examples: list[_Lead] = []
        self._queue: list[Callable[[], Node]] = []  # Programs to try next, on more inputs.
        self._seen: set[Node] = set()
        calls = tuple(uri for hints in self._hints.values() for uri in hints.calls)
        self._variants = Variants(Terms(choices, [], Hints(calls=calls)))
        self._from_variants = 0  # How many of the rewritten programs were.
        self._spent_on_variants = 0  # In inputs.
        self._generalised: Counter[Source] = Counter()
        self._outlines: set[object] = set()  # Of the firings that have been generalised.
        self._cores: list[_Lead] = []
        self.reach = Reach()
        self.reasons: Counter[str] = Counter()  # Why programs could not be compared.
        self.compared: set[Source] = set()  # The rules that fired in a program that was.
        self.uncompared_examples: dict[Node, str] = {}

    @collections_spaced_out()
    def run(self, examples: Sequence[Node], wanted: int) -> Fault | None:
        """Goes on until `wanted` programs have been rewritten, or they are too hard to come by."""
        for example in examples:
            pick = thorough if example.size <= _SMALL else usual
            if fault := self._try(example, pick, is_example=True):
                return fault
        summary, patience = self.summary, max(_TRIES_TO_FIRE // (1 + self._is_at_ops), wanted)
        tries = wanted * _TRIES_PER_EXAMPLE  # These count from the first firing.
        idle = 0
        while summary.rewritten < wanted and idle < patience and tries:
            if self._is_time_for_a_variant(wanted):
                fault = self._try_variant(self._variants.pop())
            else:
                tries -= bool(summary.rewritten)
                features = len(self._leads)
                fault = self._try_another()
                idle = 0 if summary.rewritten or len(self._leads) > features else idle + 1
            if fault is not None:
                return fault
        return None

    def _try_another(self) -> Fault | None:
        pick = self._several if self._queue else self._few
        program, starts = self._next_program()
        if program is None or program in self._seen:
            return None
        rewritten, features = self.summary.rewritten, len(self._leads)
        fault = self._try(program, pick)
        if starts is not None and self.summary.rewritten > rewritten:
            starts.succeeded()
        elif starts is not None and len(self._leads) > features:
            starts.got_further()
        return fault

    def _is_time_for_a_variant(self, wanted: int) -> bool:
        """They get most of the time at the start of the search, and about a third in all."""
        others = self.summary.rewritten - self._from_variants
        allowed = _FIRST_INPUTS + min(8 * others, 800 + 2 * others)
        is_early = self._from_variants < max(wanted // 3, min(60, wanted * 2 // 3))
        return bool(self._variants) and is_early and self._spent_on_variants < allowed

    def _try_variant(self, variant: Variant) -> Fault | None:
        def pick(inputs: Inputs) -> Iterable[int]:
            numbers = list(variant.pick(inputs))
            self._spent_on_variants += len(numbers)
            return numbers

        self._spent_on_variants += 1
        program, before = attempted(variant.make), self.summary.rewritten
        if program is None or (program in self._seen and not variant.is_repeat):
            return None
        fault = self._try(program, pick, is_variant=True)
        if self.summary.rewritten > before:
            self._from_variants += 1
            if variant.is_core:
                self._variants.add(program, is_retyped=True)
        return fault

    def _next_program(self) -> tuple[Node | None, Starts | None]:
        """And what made it, if it is a new one."""
        choices = self.choices
        if self._queue:
            return attempted(self._queue.pop()), None
        if not self._leads or self.summary.programs < 30 or choices.chance(self._share_of_new):
            source = self._neglected(self._suspects if choices.chance(80) else [*self._aims])
            return self._starts[source].make(self._hints_for(source)), self._starts[source]
        is_stuck = not self.summary.rewritten and self.summary.programs > _SLOW_TO_FIRE
        if is_stuck and choices.chance(80):
            # The newest features are the furthest that the rule's code has got.
            features = self._features[self._neglected(list(self._features))]
            lead = self._leads[choices.one_of(features[-choices.one_of((1, 1, 3, 10)) :])]
            hints = self._hints[lead.source]
            return mutated(lead.program, lead.place, choices, hints, reshape=True), None
        return self._mutant(self._lead()), None

    def _mutant(self, lead: _Lead) -> Node | None:
        """After one edit or several, of which any that bloats the program is left out."""
        hints, largest = self._hints_for(lead.source), max(lead.program.size + 6, _SMALL + 8)
        program = lead.program
        while True:
            edited = mutated(program, lead.place, self.choices, hints)
            program = edited if edited is not None and edited.size <= largest else program
            if not self.choices.chance(40):
                return None if program is lead.program else program

    def _neglected(self, rules: list[Source]) -> Source:
        rivals = [self.choices.one_of(rules) for _ in range(2)]
        return min(rivals, key=lambda source: self.summary.firings[source.name])

    def _hints_for(self, source: Source) -> Hints:
        hints = self._hints[source]
        return hints if self.choices.chance(80) else Hints(ops=hints.ops, calls=hints.calls)

    def _lead(self) -> _Lead:
        """The rarer a feature, and the smaller its program, the likelier that it is chosen."""
        choices = self.choices
        if self._examples and choices.chance(25):
            return choices.one_of(self._examples)
        if self._cores and choices.chance(35):
            return choices.one_of(self._cores)
        features = self._features[self._neglected(list(self._features))]
        rivals = [choices.one_of(features) for _ in range(choices.one_of((1, 3, 12, 40)))]
        return self._leads[min(rivals, key=self._cost)]

    def _cost(self, feature: object) -> int:
        return self._counts[feature] * max(self._leads[feature].program.size, _SMALL) ** 3

    def _try(
        self, program: Node, pick: Pick, is_example: bool = False, is_variant: bool = False
    ) -> Fault | None:
        self._seen.add(program)
        if not is_example and not has_runnable_operations(program):
            return None
        features, fault, reason = self._examine(program, pick)
        self.summary.programs += 1
        self.summary._tries += features.tries
        self.summary.firings.update(firing.source.name for firing in features.firings)
        if reason is None:
            self.summary.rewritten += bool(features.firings)
            self.compared.update(firing.source for firing in features.firings)
        elif features.firings:
            self.summary.uncompared += 1
            self.reasons[reason] += 1
        if reason is not None and is_example:
            self.uncompared_examples[program] = reason
        for observer in self._observers:
            observer(self.summary, program, features.firings)
        if fault is None and (reason is None or not self.summary.rewritten):
            found = features.found
            if len(self._suspects) < len(self._aims):
                found = {f: each for f, each in found.items() if each.source in self._suspects}
            self._learn(program, found, is_variant)
        if is_example and program.size <= _LARGEST_LEAD:
            attempts = features.firings or features.found.values()
            leads = (_Lead(program, each.place, each.source) for each in attempts)
            self._examples += dict.fromkeys(leads)
        return fault

    def _examine(self, program: Node, pick: Pick) -> tuple[Features, Fault | None, str | None]:
        """What the rules did, their fault, and why the results could not be compared."""
        features = Features(self._files, self.reach)
        # There is one trace function at a time. If a debugger or a coverage tool has it, the rules
        # run once for the search's trace and once for theirs.
        is_watched = bool(self._files) and sys.gettrace() is not None
        try:
            if is_watched:
                with features, contextlib.suppress(RewriteError):
                    self.claim.rewritten(program, features)
                return features, self.claim.examine(program, Instrument(), pick), None
            with features:
                return features, self.claim.examine(program, features, pick), None
        except Inconclusive as reason:
            return features, None, str(reason)

    def _few(self, inputs: Inputs) -> Iterable[int]:
        """A plain input shows most slips, and the variants have been through the awkward ones.

        But they have not been through every mixture of dtypes.
        """
        choices = self.choices
        plain = choices.one_of((0, 0, 1, ZIGZAG))
        if inputs.has_rare_integers:
            return plain, *inputs.edges[:2]
        return (plain, self._other(inputs)) if choices.chance(25) else (plain,)

    def _several(self, inputs: Inputs) -> Iterable[int]:
        return dict.fromkeys((0, 3, ZIGZAG, self._other(inputs)))

    def _other(self, inputs: Inputs) -> int:
        groups = [(6, USUAL[2:]), (2, inputs.edges or USUAL), (1, RANDOM[:20])]
        return self.choices.one_of(self.choices.weighted(groups))

    def _learn(self, program: Node, features: dict[object, Attempt], is_variant: bool) -> None:
        # Taking over from an older lead now and then lets the mutations add up.
        is_favoured = program.size <= _SMALL and self.choices.chance(30)
        if program.size > _LARGEST_LEAD:
            parts = dict.fromkeys(attempt.before for attempt in features.values())
            self._queue += [partial(closed, part) for part in parts if part.size < _LARGEST_LEAD]
            return
        news: dict[int, Attempt] = {}
        self._counts.update(features.keys())
        for feature, attempt in features.items():
            known = self._leads.get(feature)
            if known is None:
                self._features.setdefault(attempt.source, []).append(feature)
                news[id(attempt)] = attempt
            if known is None or is_favoured or known.program.size > program.size:
                self._leads[feature] = _Lead(program, attempt.place, attempt.source)
        for attempt in news.values():
            # On its own the node makes a smaller lead, and nothing around it can hide its value.
            self._queue.append(partial(closed, attempt.before))
            if attempt.after is not attempt.before:
                self._queue.append(partial(exposed, attempt.before))
                if not is_variant:
                    self._vary(program, attempt)
            self._learn_names(attempt)

    def _vary(self, program: Node, firing: Attempt) -> None:
        """Cuts a firing down to its core, so that edits fall on what the rule looks at."""
        source = firing.source
        allowed = _FIRST_GENERALISED + self.summary.firings[source.name] // _FIRINGS_PER_CORE
        if self._generalised[source] >= allowed:
            return
        if (outline := outline_of(firing.before)) in self._outlines:
            return
        self._outlines.add(outline)
        self._generalised[source] += 1
        core = generalised(program, self.claim.rewritten, firing.before)
        if self._variants.add(core):
            features = Features(frozenset(), self.reach)
            with contextlib.suppress(RewriteError):
                self.claim.rewritten(core, features)
            self._cores += [_Lead(core, each.place, each.source) for each in features.firings[:1]]

    def _learn_names(self, firing: Attempt) -> None:
        """A name that a rule brings in will be met in later programs, in case it is not fresh."""
        hints = self._hints[firing.source]
        if firing.after is not firing.before and len(hints.names) < _MOST_NAMES:
            new = _names_bound_in(firing.after) - _names_bound_in(firing.before)
            names = tuple(sorted(new.union(hints.names)))
            self._hints[firing.source] = dataclasses.replace(hints, names=names)


def _is_shipped(rule: Source) -> bool:
    return (getattr(rule.function, "__module__", None) or "").startswith("regraft.")


def _names_bound_in(node: Node) -> set[str]:
    return {name for part in walk(node) for name in bound_names(part)}
