"""The claims that are checked: that a strategy keeps meaning, and that two commute."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from regraft.ast import Node, alpha_equal, validate
from regraft.ast.term import brief
from regraft.errors import (
    BrokenPromiseError,
    RegraftError,
    RewriteError,
    RuleResultError,
    TypeMismatchError,
)
from regraft.rewrite import Property, Strategy
from regraft.rewrite.engine.run import Instrument, Prefix, Run, Source
from regraft.rewrite.engine.steps import Step, rule_steps, steps_in
from regraft.rewrite.strategies import as_pass, step_of
from regraft.rewrite.transforms.to_graph import has_ops
from regraft.testing.oracle.associativity import merges_associate
from regraft.testing.oracle.closeness import is_inexact, tensors_in
from regraft.testing.oracle.inputs import Input, Pick, gentle, inputs_for, thorough
from regraft.testing.oracle.judging import Judge
from regraft.testing.oracle.privacy import keeps_secrets, may_expose
from regraft.testing.oracle.probes import Difference, Inconclusive, Probe, Trial, Unrunnable
from regraft.testing.reports import Fault
from regraft.testing.search.generalising import generalised
from regraft.testing.search.graph_rules import InsideGraphs, tested_rules

_MOST_SCANNED = 400  # Firings that are gone through one by one; more are bisected.


class KeepsMeaning:
    """`examples` are the user's own programs, which are taken to be valid as they stand."""

    def __init__(
        self, strategy: Strategy, judge: Judge | None = None, examples: Iterable[Node] = ()
    ) -> None:
        self.name, self.strategy = strategy.name, as_pass(strategy)
        self.assumptions = assumptions_of(step_of(strategy))
        self._promises = any(getattr(each, "ensures", ()) for each in steps_in(step_of(strategy)))
        self.judge = judge or Judge()
        self._examples = frozenset(examples)
        self.opens_graphs = _opens_graphs(strategy)
        self._assumed_away: dict[Node, bool] = {}

    def rewritten(self, program: Node, *instruments: Instrument) -> Node:
        return _rewritten(self.strategy, program, list(instruments), self.opens_graphs)

    def alone(self, rule: Source) -> "KeepsMeaning":
        """The same claim of one of its rules."""
        step = next(each for each in rule_steps(step_of(self.strategy)) if each.source is rule)
        return KeepsMeaning(Strategy(step, rule.name, is_bare=True))

    def examine(self, program: Node, instrument: Instrument, pick: Pick) -> Fault | None:
        judge = self.judge
        fault = self.fault(
            program, instrument, lambda: judge.admitted(program, inputs_for(program, pick))
        )
        if fault is None or fault.difference is None or program in self._examples:
            return fault
        if not fault.difference.input.clients and self._always_fails(program):
            raise Inconclusive("a generated program runs only if there are no clients")
        if not merges_associate(Trial(program, fault.difference.input, judge.graphs)):
            raise Inconclusive("the `merge` of a generated program is not associative")
        if judge.assume is not None and self._is_assumed_away(program):
            raise Inconclusive("a generated program computes a value that `assume` rules out")
        if self._is_magnified(program, fault.difference):
            raise Inconclusive("the rest of a generated program magnifies the error without bound")
        return fault

    def _is_magnified(self, program: Node, found: Difference) -> bool:
        """Whether a stated error has met a pole, as in `1/x`, and the firing alone is within it."""
        tolerance, results = self.judge.tolerance, tensors_in((found.before, found.after))
        if not (tolerance.rtol or tolerance.atol) or not tolerance.is_local:
            return False
        if all(np.isfinite(each).all() for each in results if is_inexact(each)):
            return False
        core = generalised(program, self.rewritten)
        return not self._fails(core, lambda: self.judge.admitted(core, inputs_for(core, thorough)))

    def _is_assumed_away(self, program: Node) -> bool:
        """Whether the firing is wrong only on what is assumed away, once its operands are inputs.

        A program can make a NaN out of finite inputs, or have one as a literal.
        """
        core = generalised(program, self.rewritten)
        if core not in self._assumed_away:
            inputs = inputs_for(core, thorough)
            self._assumed_away[core] = self._fails(core, lambda: inputs) and not self._fails(
                core, lambda: self.judge.admitted(core, inputs)
            )
        return self._assumed_away[core]

    def _fails(self, program: Node, inputs: Callable[[], list[Input]]) -> bool:
        try:
            return self.fault(program, Instrument(), inputs) is not None
        except Inconclusive:
            return False

    def fault(
        self, program: Node, instrument: Instrument, inputs: Callable[[], list[Input]]
    ) -> Fault | None:
        _require(self.assumptions, program)
        secrets = _Secrets()
        instruments = [instrument, *([secrets] if keeps_secrets(program) else [])]
        if self._promises and not isinstance(instrument, Prefix):
            instruments.append(_Promises())
        try:
            after = self.rewritten(program, *instruments)
        except RewriteError as error:
            if _is_of_types(error) and has_ops(program) and self._always_fails(program):
                raise Inconclusive("the inputs of a generated op do not suit it") from None
            return _raised(program, error)
        if after is program:
            return None
        try:
            validate(after)
        except RegraftError as error:
            return Fault(f"broke the program's names: {error}", program, after)
        found = self._difference(program, after, inputs())
        is_touched = secrets.are_touched if keeps_secrets(program) else may_expose(program, after)
        if found is None and is_touched:
            found = self.judge.exposure(program, after)
        return None if found is None else Fault(found.problem, program, after, found)

    def _always_fails(self, program: Node) -> bool:
        """Mutation makes such programs, and a rule need not keep their faults out of sight."""
        inputs = (given for given in inputs_for(program) if given.clients)
        trials = (Trial(program, given, self.judge.graphs) for given in inputs)
        return program not in self._examples and all(Probe(each).has_failed for each in trials)

    def _difference(self, before: Node, after: Node, inputs: list[Input]) -> Difference | None:
        try:
            return self.judge.difference(before, after, inputs)
        except Unrunnable:
            if any(given.number is None for given in inputs):  # It is the user's own.
                raise
        return self.judge.difference(
            before, after, self.judge.admitted(before, inputs_for(before, gentle))
        )

    def explained(self, fault: Fault) -> Fault:
        fault = self.first_fault(fault)
        if fault.difference is None or fault.after is None:
            return fault
        found = self.judge.simplest(fault.before, fault.after, fault.difference)
        return dataclasses.replace(fault, problem=found.problem, difference=found)

    def first_fault(self, fault: Fault) -> Fault:
        """The same fault as of the first firing that shows it, and with that firing's rule."""
        inputs = [] if fault.difference is None else [fault.difference.input]

        def after(firings: int) -> Fault | None:
            prefix = Prefix(firings)
            try:
                found = self.fault(fault.before, prefix, lambda: inputs or inputs_for(fault.before))
            except Inconclusive:
                return None
            if found is None:
                return None
            return dataclasses.replace(found, culprit=found.culprit or prefix.last, firings=firings)

        if fault.after is None:
            return fault
        whole = Prefix()
        self.rewritten(fault.before, whole)
        good, bad = 0, whole.count
        while bad - good > 1:
            is_scanned = bad - good <= _MOST_SCANNED and not self.opens_graphs
            middle = good + 1 if is_scanned else (good + bad) // 2
            good, bad = (good, middle) if after(middle) else (middle, bad)
        return after(bad) or fault


class Commute:
    def __init__(self, a: Strategy, b: Strategy) -> None:
        first, second = as_pass(a), as_pass(b)
        self.assumptions = assumptions_of(step_of(a)) + assumptions_of(step_of(b))
        self.orders = [first >> second, second >> first]
        self._opens_graphs = _opens_graphs(first >> second)
        if a._is_bare and b._is_bare:
            self.orders += [as_pass(a | b), as_pass(b | a)]

    def rewritten(self, program: Node, *instruments: Instrument) -> Node:
        return _rewritten(self.orders[0], program, list(instruments), self._opens_graphs)

    def examine(self, program: Node, instrument: Instrument, pick: Pick) -> Fault | None:
        _require(self.assumptions, program)
        try:
            expected = self.rewritten(program, instrument)
            results = [_rewritten(x, program, [], self._opens_graphs) for x in self.orders[1:]]
        except RewriteError as error:
            return _raised(program, error)
        differing = (each for each in results if not alpha_equal(expected, each))
        return next((Fault("do not commute", program, each) for each in differing), None)


def _opens_graphs(strategy: Strategy) -> bool:
    return tested_rules(step_of(strategy)) != rule_steps(step_of(strategy))


def _rewritten(
    strategy: Strategy, program: Node, instruments: list[Instrument], opens_graphs: bool
) -> Node:
    if opens_graphs:  # The size of a closed program says nothing of how many ops it has.
        is_open = has_ops(program)
        hidden: list[Instrument] = [InsideGraphs(instruments, is_open)]
        return strategy._run(program, hidden, _budget(program) if is_open else None)
    return strategy._run(program, instruments, _budget(program))


def assumptions_of(step: Step) -> list[Property]:
    """What the stages require that nothing supplies, and so must be true of the input."""
    assumed: list[Property] = []
    ensured: list[Property] = []
    for stage in steps_in(step):
        required = getattr(stage, "requires", ())
        assumed += [each for each in required if each._supplier is None and each not in ensured]
        ensured += getattr(stage, "ensures", ())
    return assumed


def _require(assumptions: list[Property], program: Node) -> None:
    for assumption in assumptions:
        if not assumption.holds(program):
            raise Inconclusive(f"it requires {assumption}, which the program lacks")


class _Secrets(Instrument):
    """Notes a firing that may show the server more."""

    def __init__(self) -> None:
        self.are_touched = False

    def tried(self, run: Run, source: Source, before: Node, after: Node, seconds: float) -> None:
        if after is not before:
            self.are_touched |= may_expose(before, after)


class _Promises(Instrument):
    def end_stage(self, name: str, node: Node, promises: tuple[Any, ...]) -> None:
        for promise in promises:
            if not promise.holds(node):
                raise BrokenPromiseError(
                    f"stage {name} says that it ensures {promise}, but gave {brief(node)}"
                )


def _budget(program: Node) -> int:
    """Lower than usual, so that a rule that never rests is soon reported."""
    return 1000 + 20 * program.size


def _is_of_types(error: RewriteError) -> bool:
    return isinstance(error, RuleResultError) or isinstance(error.__cause__, TypeMismatchError)


def _raised(program: Node, error: RewriteError) -> Fault:
    culprit = error._source if isinstance(error._source, Source) else None
    problem = str(error).removeprefix(f"{culprit} ") if culprit else f"failed: {error}"
    return Fault(problem, program, culprit=culprit, cause=error.__cause__)
