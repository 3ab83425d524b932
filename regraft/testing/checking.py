"""`check`, `check_commute` and `blame`."""

import contextlib
import functools
import random
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import hypothesis
from hypothesis import strategies as st

from regraft.ast import Node, StructType, validate
from regraft.ast.term import brief, distinct
from regraft.ast.text.parsing import parse
from regraft.ast.text.writing import to_text
from regraft.ast.values import count_clients, read_arguments
from regraft.errors import InvalidValueError, RegraftError, TypeMismatchError
from regraft.rewrite import Strategy, from_callback
from regraft.rewrite.run import Prefix, Source, Watcher, before_and_after
from regraft.rewrite.steps import rule_steps
from regraft.testing.choices import Seeded
from regraft.testing.claims import Commute, KeepsMeaning
from regraft.testing.comparison import Inconclusive, Input
from regraft.testing.edits import closed
from regraft.testing.interpreter import Interpreter, signature_of
from regraft.testing.reports import (
    Counterexample,
    Fault,
    LostFieldNames,
    NeverFired,
    counterexample,
    program_text,
    table,
)
from regraft.testing.search import Claim, Search, Summary
from regraft.testing.shrinking import shrunk
from regraft.testing.sites import is_program

# Our programs are far cheaper to make than Hypothesis's examples, so its `max_examples` buys more.
_PROGRAMS_PER_EXAMPLE = 10

Examples = Iterable[Node | str] | Node | str


def check(
    strategy: Strategy | Callable[[Node], tuple[Node, bool]],
    *,
    examples: Examples = (),
    max_examples: int | None = None,
    seed: int | None = None,
) -> Summary:
    """Tests that a rule, a pipeline or a TFF-style callback keeps the meaning of programs.

    Raises `Counterexample` with the smallest program that it gets wrong, or `NeverFired`.
    `examples` are terms on which it fires; they are tried first, and then mutated. The search ends
    when `max_examples` programs have been rewritten. That, the seed, and the database of earlier
    failures come from Hypothesis's settings unless they are given.
    """
    __tracebackhide__ = True
    return checked(strategy, examples, max_examples, seed, lambda _: None)


def checked(
    subject: Any,
    examples: Examples,
    max_examples: int | None,
    seed: int | None,
    on_progress: Callable[[Summary], None],
) -> Summary:
    __tracebackhide__ = True
    strategy = _as_strategy(subject)
    claim, names = KeepsMeaning(strategy), _NameKeeper()
    search = _search(claim, strategy, seed)
    search.on_firings, search.on_progress = names.note, on_progress
    fault = _smallest_fault(search, strategy, examples, max_examples, use_database=seed is None)
    if fault is not None:
        fault = claim.with_simplest_input(claim.first_fault(fault))
        raise counterexample(fault, strategy.name, f"check({strategy.name}, examples=[{{}}])")
    if names.warning is not None:
        warnings.warn(names.warning, LostFieldNames, stacklevel=3)
    return search.summary


def check_commute(
    a: Strategy,
    b: Strategy,
    *,
    examples: Examples = (),
    max_examples: int | None = None,
    seed: int | None = None,
) -> Summary:
    """Tests that two strategies give one tree, up to renaming, in either order and when fused.

    Raises `Counterexample` with the smallest program on which they do not.
    """
    __tracebackhide__ = True
    a, b = _as_strategy(a), _as_strategy(b)
    claim = Commute(a, b)
    search = _search(claim, a >> b, seed)
    fault = _smallest_fault(search, a >> b, examples, max_examples, use_database=False)
    if fault is None:
        return search.summary
    error = counterexample(fault, f"{a.name} and {b.name}", None)
    rows = [(order.name, program_text(order(fault.before))) for order in claim.orders]
    error.args = (
        f"{error.rule} do not commute\n{table([('program', program_text(fault.before)), *rows])}",
    )
    raise error


def blame(
    pipeline: Strategy, node: Node, argument: Any = None, *, num_clients: int | None = None
) -> Counterexample | None:
    """The first firing that changes what `node` gives for `argument`, on a shrunk program.

    Returns None if the pipeline keeps the answer.
    """
    strategy = _as_strategy(pipeline)
    claim = KeepsMeaning(strategy)
    validate(node)
    parameter = signature_of(node).parameter
    plain = read_arguments(parameter, [] if argument is None else [argument], {})
    given = Input(plain, count_clients(plain, parameter, num_clients))
    try:
        fault = claim.fault(node, Watcher(), lambda: [given])
    except Inconclusive:
        Interpreter(given.clients).run(node, plain)  # If the program itself fails, this says why.
        raise InvalidValueError(
            f"cannot compare the answers: {strategy.name} has put random draws into new graphs"
        ) from None
    if fault is None:
        return None
    fault = claim.first_fault(fault)
    culprit, name = fault.culprit, strategy.name
    if culprit is not None and fault.after is not None:
        # From just before that firing, the guilty rule alone is usually enough.
        alone = KeepsMeaning(_rule_of(strategy, culprit))
        start = claim.rewritten(node, Prefix(fault.firings - 1))
        with contextlib.suppress(Inconclusive):
            if found := alone.fault(start, Watcher(), lambda: [given]):
                claim, fault, name = alone, found, culprit.name

    def examine(program: Node, like: Fault) -> Fault | None:
        found = _examined(claim, program, like)
        return found if found and (claim.first_fault(found).culprit or culprit) is culprit else None

    fault = claim.with_simplest_input(claim.first_fault(shrunk(fault.before, fault, examine)))
    return counterexample(fault, name, f"check({name}, examples=[{{}}])")


def _rule_of(strategy: Strategy, source: Source) -> Strategy:
    return Strategy(
        next(s for s in rule_steps(strategy._step) if s.source is source),
        source.name,
        is_local=True,
    )


def _as_strategy(subject: Any) -> Strategy:
    return subject if isinstance(subject, Strategy) else from_callback(subject)


def _search(claim: Claim, strategy: Strategy, seed: int | None) -> Search:
    rules = rule_steps(strategy._step)
    if not rules:
        raise NeverFired(f"{strategy.name} has no rules")
    return Search(claim, rules, Seeded(_hypothesis_seed() if seed is None else seed))


def _examined(claim: Claim, program: Node, like: Fault | None = None) -> Fault | None:
    """On all the usual inputs, or else on the kind that showed a fault before and the plainest."""

    def pick(inputs: list[Input]) -> list[Input]:
        if like is None:
            return inputs
        return [inputs[n] for n in dict.fromkeys((like.input_number, 0, 1)) if n < len(inputs)]

    try:
        return claim.examine(program, Watcher(), pick)
    except Inconclusive:
        return None


def _smallest_fault(
    search: Search, strategy: Strategy, examples: Examples, wanted: int | None, use_database: bool
) -> Fault | None:
    __tracebackhide__ = True
    settings = hypothesis.settings()
    if wanted is None:
        wanted = settings.max_examples * _PROGRAMS_PER_EXAMPLE
    if isinstance(wanted, bool) or not isinstance(wanted, int) or wanted < 1:
        raise InvalidValueError(f"max_examples must be a positive integer, got {wanted!r}")
    programs = [
        _as_program(each) for each in ([examples] if isinstance(examples, Node | str) else examples)
    ]
    database = settings.database if use_database else None
    key = repr(["regraft", *(step.source.name for step in search.rules)]).encode()
    fault = None
    for saved in (
        list(database.fetch(key)) if database and hypothesis.Phase.reuse in settings.phases else ()
    ):
        with contextlib.suppress(RegraftError, UnicodeDecodeError):
            fault = fault or _examined(search.claim, _as_program(saved.decode()))
        if database and not fault:
            database.delete(key, saved)
    fault = fault or search.run(programs, wanted)
    if fault is None and not search.summary.rewritten:
        raise _never_fired(strategy.name, search.summary, bool(programs))
    if fault is not None and hypothesis.Phase.shrink in settings.phases:
        fault = shrunk(fault.before, fault, functools.partial(_examined, search.claim))
    if fault is not None and database:
        database.save(key, to_text(fault.before).encode())
    return fault


def _as_program(example: Node | str) -> Node:
    if not isinstance(example, Node | str):
        raise TypeMismatchError(f"an example is a node or its text, got {type(example).__name__}")
    term = parse(example) if isinstance(example, str) else example
    validate(term, allow_free=True)
    program = closed(term)
    if not is_program(program):
        raise InvalidValueError(f"the example {brief(term)} has no value that could be compared")
    return program


def _never_fired(name: str, summary: Summary, has_examples: bool) -> NeverFired:
    if summary.firings:
        what = "fired only on programs that cannot be run and compared"
    else:
        what = (
            f"never fired on {summary.programs:,} programs"
            + ", your examples included" * has_examples
        )
    return NeverFired(
        f"{name} {what}, so nothing has been checked. Give an example on which it fires:\n"
        f'  check({name}, examples=["(x:int32 -> generic_plus(<x,0>))"])'
    )


def _hypothesis_seed() -> int:
    """A seed that follows `derandomize` and `--hypothesis-seed`."""
    if hypothesis.currently_in_test_context():
        return random.getrandbits(64)  # Hypothesis has seeded this.
    drawn: list[bytes] = []

    @hypothesis.settings(
        max_examples=3,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.binary(min_size=8, max_size=8))
    def draw(part: bytes) -> None:
        drawn.append(part)

    draw()
    return int.from_bytes(b"".join(drawn))


class _NameKeeper:
    """Looks for a firing that strips field names itself, rather than uncover a bare struct."""

    def __init__(self) -> None:
        self.warning: str | None = None

    def note(self, program: Node, firings: list[tuple[Source, Node, Node]]) -> None:
        for source, before, after in firings if self.warning is None else ():
            old, new = before.type_signature, after.type_signature
            if old != new and _field_names(new) - _field_names(program):
                self.warning = (
                    f"{source} loses field names: {brief(old)} became {brief(new)}\n"
                    f"{before_and_after(before, after)}\n"
                    "That is legal, but pass names=node.names to Struct if it was not meant."
                )


def _field_names(term: Any) -> set[tuple[str | None, ...]]:
    types = [part.type_signature if isinstance(part, Node) else part for part in distinct(term)]
    return {part.names for part in types if isinstance(part, StructType)}
