"""Tests of a rule on one term, and of one program against another."""

import os

from regraft.ast import Call, Lambda, Node, Reference, alpha_equal, validate
from regraft.ast.nodes import as_node, signature_of
from regraft.ast.term import brief
from regraft.ast.text.parsing import parse
from regraft.ast.values.limits import require_signature
from regraft.errors import InvalidValueError
from regraft.files import load
from regraft.rewrite import Strategy
from regraft.rewrite.strategies import as_pass
from regraft.testing.oracle.closeness import stated_tolerance
from regraft.testing.oracle.inputs import affordable, inputs_for
from regraft.testing.oracle.judging import Assumption, Judge
from regraft.testing.oracle.privacy import may_expose
from regraft.testing.oracle.probes import Inconclusive
from regraft.testing.reports import Fault, before_and_after, inequivalence, program_text, table
from regraft.testing.search.settings import chosen_seed
from regraft.testing.subjects import Subject, as_strategy, require_small_tensors

Program = Node | str | os.PathLike[str]


def assert_equivalent(
    before: Program,
    after: Program,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    assume: Assumption | None = None,
    seed: int | None = None,
) -> None:
    """`after` may take the place of `before`. Each is a closed program, its text, or a `Path`.

    Raises `Counterexample` with an input that tells them apart. Floats may differ by
    `atol + rtol * abs(before)`, and only inputs of which `assume(argument)` is true are tried.
    """
    __tracebackhide__ = True
    judge = Judge(stated_tolerance(rtol, atol, is_local=False), assume, chosen_seed(seed))
    old, new = _program(before, "before"), _program(after, "after")
    was, now = old.type_signature, new.type_signature
    given, taken = signature_of(old).parameter, signature_of(new).parameter
    takes_less = given is not None and taken is not None and not taken.is_assignable_from(given)
    if takes_less or not (was.is_assignable_from(now) or now.is_assignable_from(was)):
        raise inequivalence(Fault(f"changed the type from {brief(was)} to {brief(now)}", old, new))
    if given is not None and given != taken:
        new = Lambda("argument", given, Call(new, Reference("argument", given)))
    try:
        inputs = judge.admitted(old, inputs_for(old, affordable(old), judge.seed))
        found = judge.difference(old, new, inputs)
    except Inconclusive as reason:
        raise InvalidValueError(f"cannot compare the programs: {reason}") from None
    if found is None and may_expose(old, new):
        found = judge.exposure(old, new)
    if found is not None:
        found = judge.simplest(old, new, found)
        raise inequivalence(Fault(found.problem, old, new, found))


def _program(given: Program, role: str) -> Node:
    node = as_node(load(given) if isinstance(given, os.PathLike) else _parsed(given), f"`{role}`")
    validate(node)
    require_signature(signature_of(node))
    require_small_tensors(node, f"`{role}`")
    return node


def assert_rewrites(strategy: Subject, before: Node | str, after: Node | str) -> None:
    """The strategy turns `before` into `after`, up to renaming. A rule is applied bottom-up."""
    __tracebackhide__ = True
    strategy = as_strategy(strategy)
    given, expected = _parsed(before), _parsed(after)
    result = _applied(strategy, given)
    if result is given:
        rows = before_and_after(given, expected, ("before", "expected"))
        raise AssertionError(f"{strategy.name} did not fire\n{table(rows)}")
    if not alpha_equal(result, expected):
        rows = before_and_after(expected, result, ("expected", "got"))
        rows[:0] = [("before", program_text(given))] * (len(rows) > 1)
        raise AssertionError(f"{strategy.name} gave another result\n{table(rows)}")


def assert_unchanged(strategy: Subject, term: Node | str) -> None:
    """The strategy leaves `term` alone. A rule is applied bottom-up."""
    __tracebackhide__ = True
    strategy = as_strategy(strategy)
    given = _parsed(term)
    result = _applied(strategy, given)
    if result is not given:
        rows = before_and_after(given, result)
        raise AssertionError(f"{strategy.name} should not have fired\n{table(rows)}")


def _parsed(term: Node | str) -> Node:
    return parse(term) if isinstance(term, str) else term


def _applied(strategy: Strategy, given: Node) -> Node:
    validate(given, allow_free=True)
    return as_pass(strategy)(given)
