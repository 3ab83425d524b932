"""Whether two programs mean the same on one input, allowing for rounding and for random draws.

Draws are compared without statistics. First every draw gives one fixed outcome, and the results
must agree. Then each draw in turn gives another outcome while the rest stay fixed. A rewrite that
only drops or reorders draws leaves the collection of changed results as it was; one that merges,
copies or moves a draw does not.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from regraft.ast import Node
from regraft.ast.intrinsics.definitions import intrinsic_bit
from regraft.ast.nodes import signature_of
from regraft.ast.runtimes.draws import holds_draw
from regraft.ast.walking.access import holds
from regraft.testing.oracle.associativity import merges_associate
from regraft.testing.oracle.closeness import USUAL, Tolerance, agree, tensor_pairs
from regraft.testing.oracle.inputs import Input as Input
from regraft.testing.oracle.meanings import grouped
from regraft.testing.oracle.overflow import why_out_of_range
from regraft.testing.oracle.probes import Difference as Difference
from regraft.testing.oracle.probes import Graphs as Graphs
from regraft.testing.oracle.probes import Inconclusive as Inconclusive
from regraft.testing.oracle.probes import Probe, Trial, Unrunnable
from regraft.testing.oracle.rounding import beyond_rounding, is_rounding

_MOST_DRAWS = 32  # That are paired off one by one. Each costs one more evaluation.
_EVERY_DRAW = range(1 << 30)


def difference(
    before: Node, after: Node, given: Input, graphs: Graphs, tolerance: Tolerance = USUAL
) -> Difference | None:
    """How `after` differs from `before` on one input, if it does. May raise `Inconclusive`."""
    merges = holds(after, intrinsic_bit("federated_aggregate"))
    # Most rewrites keep the order of the draws, as a run with all outcomes distinct shows.
    for groups in range(1, 2 + merges) if holds_draw(before) else ():
        old, new = (Probe(Trial(p, given, graphs, _EVERY_DRAW, groups)) for p in (before, after))
        if not agree(old.result, new.result, tolerance):
            break
        if groups == 1 + merges:
            return None
    old = Probe(Trial(before, given, graphs))
    if isinstance(old.result, Exception):  # A rewrite may drop a failure.
        raise Unrunnable(f"the program fails: {old.result}")
    new = Probe(Trial(after, given, graphs))
    if isinstance(new.result, Exception):
        if old.has_failed:
            raise Inconclusive("a call in the program fails, though its result is not needed")
        return _found("made the program fail", old, new)
    if not new.drawing_graphs <= old.drawing_graphs and old.drawing_graphs:
        raise Inconclusive("the random draws are in other graphs now, and cannot be paired off")
    if new.open_totals < old.open_totals and tensor_pairs(old.result, new.result) is None:
        raise Inconclusive("with no clients, a total takes its shape from a type that has narrowed")
    if not _matches(old, new, tolerance):
        return _found("changed the result", old, new)
    if merges and (found := _difference_in_merging(old, new, tolerance)):
        return found
    return _difference_in_draws(old, new, tolerance) if old.draws or new.draws else None


def is_result_of(program: Node, given: Input, value: Any, groups: int = 1) -> bool:
    """Whether a program with no draws gives the plain `value`, but for rounding."""
    probe = Probe(Trial(program, given, Graphs(), groups=groups))
    return is_rounding(probe, probe.spread(value, signature_of(program).result), USUAL)


def _matches(old: Probe, new: Probe, tolerance: Tolerance) -> bool:
    if agree(old.result, new.result, tolerance):
        return True
    gaps = beyond_rounding(old, new.result, tolerance)
    if gaps.are_closed():
        return True
    # On a user's own input an overflow is the wrong answer that they came with.
    is_generated = old.trial.given.number is not None
    if is_generated and (reason := why_out_of_range(old.trial, new.trial, gaps, tolerance)):
        raise reason
    return False


def _found(problem: str, old: Probe, new: Probe, *details: tuple[str, Any]) -> Difference:
    if old.drawn or new.drawn:
        details += ("drawn before", old.drawn), ("drawn after", new.drawn)
    return Difference(problem, old.trial.given, old.result, new.result, details)


def _difference_in_merging(
    whole: Probe, rewritten: Probe, tolerance: Tolerance
) -> Difference | None:
    old, new = (Probe(replace(each.trial, groups=2)) for each in (whole, rewritten))
    is_sound = not old.has_failed and agree(whole.result, old.result)
    fails = isinstance(new.result, Exception)
    if not is_sound or (not fails and (new.has_failed or _matches(old, new, tolerance))):
        return None
    if not merges_associate(whole.trial):
        return None
    first, second = grouped(list(range(whole.clients)), 2)
    how = "aggregating the clients in two groups and merging them"
    problem = f"made {how} fail" if fails else f"changed the result of {how}"
    return _found(problem, old, new, ("groups", f"the clients {first}, merged with {second}"))


def _difference_in_draws(old: Probe, new: Probe, tolerance: Tolerance) -> Difference | None:
    count = max(old.draws, new.draws)
    shown = [Probe(replace(each.trial, changed=_EVERY_DRAW)) for each in (old, new)]
    if agree(shown[0].result, shown[1].result, tolerance):
        return None
    if count > _MOST_DRAWS:
        if is_rounding(shown[0], shown[1].result, tolerance):
            return None
        raise Inconclusive(f"over {_MOST_DRAWS} random draws have changed order; use fewer clients")
    runs = [
        [Probe(replace(usual.trial, changed=range(n, n + 1))) for n in range(usual.draws)]
        for usual in (old, new)
    ]
    if any(probe.has_failed for side in runs for probe in side):
        raise Inconclusive("the program fails for some outcomes of its draws")
    olds, news = (
        [probe for probe in side if not agree(usual.result, probe.result)]
        for usual, side in zip((old, new), runs, strict=True)
    )
    lost, added = list(olds), list(news)
    tests: list[Callable[[Probe, Probe], bool]] = [
        lambda a, b: agree(a.result, b.result),
        lambda a, b: _matches(a, b, tolerance),
    ]
    for is_twin in tests:
        for probe in list(lost):
            if (twin := next((each for each in added if is_twin(probe, each)), None)) is not None:
                lost.remove(probe)
                added.remove(twin)
    # A draw that moves the result by no more than rounding does may be seen on one side only.
    if all(_matches(each, new, tolerance) for each in lost) and all(
        _matches(old, each, tolerance) for each in added
    ):
        return None
    if len(olds) == len(news):
        problem = "changed which parts of the result share a random draw"
    else:
        problem = (
            f"{'merged or lost' if len(olds) > len(news) else 'copied'} a random draw: the result "
            f"depended on {len(olds)}, and now depends on {len(news)}"
        )
    return _found(problem, shown[0], shown[1])
