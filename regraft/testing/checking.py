"""`check` and `check_commute`."""

import functools
import warnings
from collections.abc import Iterator, Sequence

from regraft.ast import Node
from regraft.ast.intrinsics.definitions import DEFINITIONS
from regraft.ast.intrinsics.graph_ops import is_op
from regraft.ast.term import brief
from regraft.errors import InvalidValueError
from regraft.rewrite import Strategy
from regraft.rewrite.engine.converting import conversion_in
from regraft.rewrite.engine.steps import RuleStep
from regraft.rewrite.laws.law_step import laws_in
from regraft.rewrite.strategies import step_of
from regraft.testing.generate.choices import Seeded
from regraft.testing.generate.ops.schemas import why_not_generated
from regraft.testing.oracle.closeness import stated_tolerance
from regraft.testing.oracle.judging import Assumption, Judge
from regraft.testing.oracle.probes import Inconclusive
from regraft.testing.reports import (
    Fault,
    LostFieldNames,
    NeverFired,
    PartlyChecked,
    counterexample,
    disagreement,
)
from regraft.testing.search.claims import Commute, KeepsMeaning
from regraft.testing.search.field_names import NameKeeper
from regraft.testing.search.fuzzer import Claim, Observer, Search, Summary, examined
from regraft.testing.search.graph_rules import tested_rules
from regraft.testing.search.near_misses import nearest_miss
from regraft.testing.search.obstacles import obstacles
from regraft.testing.search.settings import Settings
from regraft.testing.search.shrinking import shrunk
from regraft.testing.subjects import Examples, Subject, as_strategy, example_programs

_LAWS_EXPLAINED = 3


def check(
    strategy: Subject,
    *,
    examples: Examples = (),
    max_examples: int | None = None,
    seed: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    assume: Assumption | None = None,
) -> Summary:
    """Tests that a rule, a pipeline or a function keeps the meaning of programs.

    Raises `Counterexample` with the smallest program that it gets wrong, or `NeverFired`.
    `examples` are terms on which it fires; they are tried first, and then mutated. The search ends
    when `max_examples` programs have been rewritten. That, the seed, and the database of earlier
    failures come from Hypothesis's settings unless they are given.

    `rtol` and `atol` are the error that a firing may bring in. Programs are compared only on the
    inputs of which `assume(argument)` is true.
    """
    __tracebackhide__ = True
    judge = Judge(stated_tolerance(rtol, atol, is_local=True), assume)
    return observed_check(as_strategy(strategy), examples, max_examples, seed, [], judge)


def observed_check(
    strategy: Strategy,
    examples: Examples,
    max_examples: int | None,
    seed: int | None,
    observers: Sequence[Observer],
    judge: Judge | None = None,
) -> Summary:
    __tracebackhide__ = True
    programs, names = example_programs(examples), NameKeeper()
    claim = KeepsMeaning(strategy, judge, programs)
    for program in programs:
        try:
            claim.judge.require_result(program)
        except Inconclusive as reason:
            raise InvalidValueError(f"cannot run the example {brief(program)}: {reason}") from None
    fault, search = _searched(claim, strategy, programs, max_examples, seed, [names, *observers])
    if fault is not None:
        raise counterexample(claim.explained(fault), strategy.name, claim.judge)
    if names.warning is not None:
        warnings.warn(names.warning, LostFieldNames, stacklevel=3)
    for gap in _gaps(strategy, search):
        warnings.warn(gap, PartlyChecked, stacklevel=3)
    return search.summary


def check_commute(
    a: Subject,
    b: Subject,
    *,
    examples: Examples = (),
    max_examples: int | None = None,
    seed: int | None = None,
) -> Summary:
    """Tests that two strategies give one tree, up to renaming, in either order and when fused.

    Raises `Counterexample` with the smallest program on which they do not, or `NeverFired` unless
    both have fired.
    """
    __tracebackhide__ = True
    a, b = as_strategy(a), as_strategy(b)
    claim, programs = Commute(a, b), example_programs(examples)
    fault, search = _searched(claim, a >> b, programs, max_examples, seed, [])
    if fault is not None and fault.after is None:
        raise counterexample(fault, f"{a.name} >> {b.name}")
    if fault is not None:
        results = [(order.name, order(fault.before)) for order in claim.orders]
        raise disagreement(fault, f"{a.name} and {b.name}", results)
    for each in (a, b):
        if not any(search.summary.firings[rule.source.name] for rule in _rules(each)):
            raise _never_fired(each, search.summary.programs, programs, [])
    return search.summary


def _searched(
    claim: Claim,
    strategy: Strategy,
    examples: list[Node],
    max_examples: int | None,
    seed: int | None,
    observers: Sequence[Observer],
) -> tuple[Fault | None, Search]:
    """The smallest fault that can be found. With none, something has been rewritten."""
    __tracebackhide__ = True
    if found := conversion_in(step_of(strategy)):
        raise InvalidValueError(
            f"cannot check {strategy.name}: the conversion {found.source.name} changes programs on "
            "purpose. Check the stages on either side of it, or use blame on one program."
        )
    rules = [str(rule.source.name) for rule in _rules(strategy)]
    if not rules:
        raise NeverFired(f"{strategy.name} has no rules")
    settings = Settings([type(claim).__name__, strategy.name, *rules], max_examples, seed)
    search = Search(claim, step_of(strategy), Seeded(settings.seed), observers)
    examine = functools.partial(examined, claim)
    fault = settings.recall(examine) or search.run(examples, settings.wanted)
    if fault is None:
        _require_evidence(strategy, search, examples)
        return None, search
    if settings.shrinks:
        fault = shrunk(fault.before, fault, examine)
    settings.remember(fault.before)
    return fault, search


def _rules(strategy: Strategy) -> list[RuleStep]:
    return tested_rules(step_of(strategy))


def _require_evidence(strategy: Strategy, search: Search, examples: list[Node]) -> None:
    __tracebackhide__ = True
    summary = search.summary
    for example, reason in search.uncompared_examples.items():
        raise InvalidValueError(f"cannot judge the example {brief(example)}: {reason}")
    if summary.rewritten:
        return
    if summary.uncompared:
        raise NeverFired(
            f"{strategy.name} fired only on programs that cannot be run and compared, so nothing "
            f"has been checked.\nMostly, {search.reasons.most_common(1)[0][0]}"
        )
    hints = []
    if lines := obstacles(search.reach):
        hints += [f"It was tried {summary._tries:,} times, and nothing got past:"]
        hints += [f"  {line}" for line in lines]
    elif summary._tries and not all(map(laws_in, _rules(strategy))):
        hints += [
            f"It was tried {summary._tries:,} times, and each time gave None or an equal node: is "
            "a `return` missing, or a name in a pattern misspelt?"
        ]
    if isinstance(step_of(strategy), RuleStep) and not strategy._is_bare:
        hints += ["It was given whole programs. To try it on each node, mark it with @rule(...)."]
    raise _never_fired(strategy, summary.programs, examples, hints)


def _never_fired(
    strategy: Strategy, programs: int, examples: list[Node], hints: list[str]
) -> NeverFired:
    name, included = strategy.name, ", your examples included" * bool(examples)
    laws = [law for rule in _rules(strategy) for law in laws_in(rule)][:_LAWS_EXPLAINED]
    unknown = {uri for rule in _rules(strategy) for uri in rule.uris}.difference(DEFINITIONS)
    lines = [
        f"{name} never fired on {programs:,} programs{included}, so nothing has been checked.",
        *(f"{uri} is not a known intrinsic." for uri in sorted(unknown) if not is_op(uri)),
        *(line for uri in sorted(unknown) if is_op(uri) for line in why_not_generated(uri)),
        *(line for law in laws for line in nearest_miss(law, examples)),
        *hints,
        "Give it a program on which it fires, with `regraft check --example FILE`, or as in:",
        f'  check({name}, examples=["(x:int32 -> generic_plus(<x,0>))"])',
    ]
    return NeverFired("\n".join(lines))


def _gaps(strategy: Strategy, search: Search) -> Iterator[str]:
    """What a check that has passed did not show."""
    summary = search.summary
    unchecked = {rule.source.name: None for rule in _rules(strategy)}
    for source in search.compared:
        unchecked.pop(source.name, None)
    if idle := [name for name in unchecked if not summary.firings[name]]:
        yield f"{strategy.name} passed, but these rules never fired: {', '.join(idle)}"
    if unseen := [name for name in unchecked if summary.firings[name]]:
        yield (
            f"{strategy.name} passed, but these rules fired only on programs that could not be "
            f"compared: {', '.join(unseen)}"
        )
    # Some of the mutated programs always fail by themselves.
    if summary.uncompared > max(summary.rewritten // 2, 10):
        yield (
            f"{strategy.name} passed on {summary.rewritten:,} programs, but {summary.uncompared:,} "
            f"more could not be compared. Mostly, {search.reasons.most_common(1)[0][0]}"
        )
