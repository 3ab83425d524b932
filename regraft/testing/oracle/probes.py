"""Running a program so that it can be compared: its draws come out as they are told to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from regraft.ast import CompiledComputation, Intrinsic, Node
from regraft.ast.intrinsics.definitions import Trait, has_trait
from regraft.ast.intrinsics.graph_ops import is_op
from regraft.ast.nodes import signature_of
from regraft.ast.runtimes.draws import holds_draw
from regraft.ast.runtimes.registry import Unread
from regraft.caches import cache_graphs
from regraft.errors import ExecutionError, LoweringError
from regraft.testing.generate import stand_ins
from regraft.testing.generate.ops.calls import has_unknown_sizes, require_fitting_shapes
from regraft.testing.oracle.closeness import agree, fingerprint, magnitude, tensors_in
from regraft.testing.oracle.inputs import Input
from regraft.testing.oracle.interpreter import Interpreter
from regraft.testing.oracle.lazy_sequences import holds_dataset
from regraft.testing.oracle.meanings import MEANINGS

_CALLS_KEPT = 256  # For each graph.
# These ops may take an input for the number of their steps or items.
_COUNTING = frozenset({"Range", "RangeDataset", "RepeatDataset", "While", "StatelessWhile", "Tile"})
_LARGEST_COUNT = 10_000

Primitive = Intrinsic | CompiledComputation


class Inconclusive(Exception):
    """The programs could not be compared. The message says why."""


class Unrunnable(Inconclusive):
    """The original program has no result to compare with."""


class Excused(Inconclusive):
    """They differ, perhaps rightly. That may be so of a few ordinary inputs, but not of most."""


class Undecided(Inconclusive):
    """They differ on an ordinary input, perhaps rightly. To agree on others does not settle it."""


@dataclass(frozen=True)
class Difference:
    """`problem` completes the sentence "the rule ...". A result may be the error that it met.

    `details` are further rows of the report: a label, and a text or a plain value.
    """

    problem: str
    input: Input
    before: Any
    after: Any
    details: tuple[tuple[str, Any], ...] = ()


class Graphs:
    """Remembers what graphs and kernels gave, so that a draw can come out the same twice."""

    def __init__(self) -> None:
        self._results: dict[Node, dict[object, Any]] = {}
        self._stand_ins: dict[object, Any] = {}
        self._draws: dict[tuple[Node, int], list[tuple[Any, Any]]] = {}

    def result(self, graph: Primitive, argument: Any, run: Callable[..., Any]) -> Any:
        results, key = self._results.setdefault(graph, {}), fingerprint(argument)
        if key not in results:
            if len(results) == _CALLS_KEPT:
                del results[next(iter(results))]
            results[key] = run(graph, argument)
        return results[key]

    def stand_in(self, node: CompiledComputation, argument: Any, outcome: int) -> Any:
        """The two programs that are compared make mostly the same calls."""
        key = node, outcome, fingerprint(argument)
        if (result := self._stand_ins.get(key)) is None:
            if len(self._stand_ins) == _CALLS_KEPT * 16:
                self._stand_ins.clear()
            result = self._stand_ins[key] = stand_ins.result_of(node, argument, outcome)
        return result

    def draw(self, graph: Primitive, argument: Any, outcome: int, run: Callable[..., Any]) -> Any:
        """It comes out the same for an argument that has only been rounded differently."""
        calls = self._draws.setdefault((graph, outcome), [])
        has_dataset = holds_dataset(argument)
        for known, result in calls:
            if (
                fingerprint(known) == fingerprint(argument)
                if has_dataset
                else agree(known, argument)
            ):
                return result
        calls.append((argument, run(graph, argument)))
        del calls[:-_CALLS_KEPT]
        return calls[-1][1]


@dataclass(slots=True)
class Trial:
    """What to run. The draws that are numbered in `changed` have another outcome than usual."""

    program: Node
    given: Input
    graphs: Graphs
    changed: range = range(0)
    groups: int = 1


class Probe(Interpreter):
    """One evaluation, made at once. `result` is the error if it fails."""

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial.given.clients)
        self.trial, self.groups = trial, trial.groups
        self.draws = 0
        self.open_totals = 0  # Totals of nothing, whose shape is only as known as their type says.
        self.drawn: list[Any] = []
        self.drawing_graphs: set[Node] = set()
        try:
            self.result = self.run(trial.program, trial.given.argument)
        except (ExecutionError, LoweringError) as error:
            self.result, self.has_failed = error.with_traceback(None), True

    def call(self, function: Primitive, argument: Any) -> Any:
        if isinstance(function, Intrinsic) and is_op(function.uri):
            require_fitting_shapes(function, argument)
        if isinstance(function, Intrinsic) and (
            function.uri in MEANINGS or not holds_draw(function)
        ):
            result = super().call(function, argument)
            if not self.clients and has_trait(function.uri, Trait.AGGREGATION):
                self.open_totals += has_unknown_sizes(signature_of(function).result)
            return result
        if self.trial.given.number is not None and _may_never_end(function, argument):
            raise Inconclusive("a graph with a loop or a range is given a huge integer")
        draws = holds_draw(function) or holds_dataset(argument)
        outcome = self._next_outcome() if draws else 0
        if isinstance(function, CompiledComputation) and function.runtime == stand_ins.RUNTIME:
            result = self.trial.graphs.stand_in(function, argument, outcome)
        elif draws:
            self.drawing_graphs.add(function)
            result = self.trial.graphs.draw(function, argument, outcome, super().call)
        else:
            result = self.trial.graphs.result(function, argument, super().call)
        if draws:
            self.drawn.append(result)
        return result

    def read(self, dataset: Unread) -> list[Any]:
        self._drawing_calls += 1
        outcome = self._next_outcome()
        return list(
            self.trial.graphs.draw(dataset.graph, dataset, outcome, lambda *_: dataset.read())
        )

    def _next_outcome(self) -> int:
        changed = self.trial.changed
        outcome = changed.index(self.draws) + 1 if self.draws in changed else 0
        self.draws += 1
        return outcome


def _may_never_end(function: Primitive, argument: Any) -> bool:
    if not isinstance(function, CompiledComputation) or function.runtime != "tensorflow":
        return False
    counts = (x for x in tensors_in(argument) if not isinstance(x, bytes) and x.dtype.kind in "iu")
    is_huge = any((magnitude(each.astype(float)) > _LARGEST_COUNT).any() for each in counts)
    return is_huge and _counts_its_work(function)


@cache_graphs
def _counts_its_work(graph: Node) -> bool:
    from regraft.lowering.transformations import graph_ops

    return not _COUNTING.isdisjoint(graph_ops(graph))
