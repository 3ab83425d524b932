"""The claims that are checked: that a strategy keeps meaning, and that two commute."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator

from regraft.ast import Node, alpha_equal, validate
from regraft.errors import RegraftError, RewriteError
from regraft.rewrite import Strategy, bottom_up
from regraft.rewrite.run import Prefix, Source, Watcher
from regraft.testing.comparison import Difference, Graphs, Inconclusive, Input, difference
from regraft.testing.inputs import Pick, inputs_for, simpler_inputs
from regraft.testing.interpreter import signature_of
from regraft.testing.reports import Fault

_MOST_SCANNED = 400  # Firings that are gone through one by one; more are bisected.
_MOST_SIMPLIFICATIONS = 100


def everywhere(strategy: Strategy) -> Strategy:
    """A strategy with no traversal of its own is meant for every node."""
    return bottom_up(strategy) if strategy._is_local else strategy


class KeepsMeaning:
    def __init__(self, strategy: Strategy) -> None:
        self.strategy = everywhere(strategy)
        self.graphs = Graphs()

    def rewritten(self, program: Node, watcher: Watcher) -> Node:
        return self.strategy._run(program, [watcher], budget=1000 + 20 * program.size)

    def examine(self, program: Node, watcher: Watcher, pick: Pick) -> Fault | None:
        fault = self.fault(program, watcher, lambda: pick(inputs_for(program)))
        if fault is not None and fault.difference is not None:
            numbers = [id(given) for given in inputs_for(program)]
            return dataclasses.replace(
                fault, input_number=numbers.index(id(fault.difference.input))
            )
        return fault

    def fault(
        self, program: Node, watcher: Watcher, inputs: Callable[[], list[Input]]
    ) -> Fault | None:
        try:
            after = self.rewritten(program, watcher)
        except RewriteError as error:
            culprit = error.source if isinstance(error.source, Source) else None
            problem = str(error).removeprefix(f"{culprit} ") if culprit else f"failed: {error}"
            return Fault(problem, program, culprit=culprit, cause=error.__cause__)
        if after is program:
            return None
        try:
            validate(after)
        except RegraftError as error:
            return Fault(f"broke the program's names: {error}", program, after)
        is_conclusive = False
        for given in inputs():
            try:
                found = difference(program, after, given, self.graphs)
            except Inconclusive:
                continue
            if found is not None:
                return Fault(found.problem, program, after, found)
            is_conclusive = True
        if not is_conclusive:
            raise Inconclusive
        return None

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
            middle = good + 1 if bad - good <= _MOST_SCANNED else (good + bad) // 2
            good, bad = (good, middle) if after(middle) else (middle, bad)
        return after(bad) or fault

    def with_simplest_input(self, fault: Fault) -> Fault:
        for _ in range(_MOST_SIMPLIFICATIONS):
            found = next(self._simpler_differences(fault), None)
            if found is None:
                break
            fault = dataclasses.replace(fault, problem=found.problem, difference=found)
        return fault

    def _simpler_differences(self, fault: Fault) -> Iterator[Difference]:
        if fault.difference is None or fault.after is None:
            return
        for given in simpler_inputs(fault.difference.input, signature_of(fault.before).parameter):
            with contextlib.suppress(Inconclusive):
                # A program cannot return a value at the clients if there are none.
                if given.clients or not fault.difference.input.clients:
                    found = difference(fault.before, fault.after, given, self.graphs)
                    yield from [found] if found else []


class Commute:
    def __init__(self, a: Strategy, b: Strategy) -> None:
        first, second = everywhere(a), everywhere(b)
        self.orders = [first >> second, second >> first]
        if a._is_local and b._is_local:
            self.orders += [bottom_up(a | b), bottom_up(b | a)]

    def examine(self, program: Node, watcher: Watcher, pick: Pick) -> Fault | None:
        first, *others = self.orders
        expected = first._run(program, [watcher], None)
        for other in others:
            result = other(program)
            if not alpha_equal(expected, result):
                return Fault(f"differs from {other.name}", program, result)
        return None
