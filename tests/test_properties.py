"""What holds of every generated program. `make soak` tries these with fresh seeds."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import regraft
from regraft import bottom_up, fixpoint, rule, top_down
from regraft.ast import Block, Call, Intrinsic, Lambda, Literal, Reference, Selection, Struct
from regraft.ast.intrinsics.definitions import Trait, has_trait
from regraft.ast.runtimes.bodies import intrinsics_in
from regraft.ast.values.containers import read_value
from regraft.errors import InvalidValueError
from regraft.rewrite.engine.restoring import restore_type
from regraft.testing import evaluate, programs, values
from regraft.testing.oracle.comparison import Input, is_result_of
from tests.cases import assert_same
from tools import soak
from tools.soak import without_draws

pytestmark = pytest.mark.soak


def outcome(run):
    try:
        return run()
    except InvalidValueError as error:
        assert "with no clients" in str(error)
        return None


@settings(max_examples=settings().max_examples // 4)
@given(programs().map(without_draws), st.data())
def test_lowering_agrees_with_the_interpreter(program, data):
    parameter, result = program.type_signature.children()
    clients = data.draw(st.sampled_from([2, 3, 1, 0]))
    lowered = regraft.lower(program, num_clients=clients)
    for _ in range(2):
        argument = data.draw(values(parameter, num_clients=clients))
        expected = outcome(lambda: evaluate(program, argument, num_clients=clients))  # noqa: B023
        got = outcome(lambda: lowered(argument))  # noqa: B023
        if expected is None:
            assert got is None
            continue
        assert_same(got, expected, result, values=False)
        given = Input(read_value(argument, parameter), clients)
        assert is_result_of(program, given, read_value(got, result)), f"{got} != {expected}"


def test_the_soak_counts_programs_and_reports_a_wrong_rule(monkeypatch):
    counts, faults = soak.soak(0, 6, range(12))
    assert (counts["programs"], counts["lowered"], faults) == (12, 2, [])
    in_clear = regraft.law("in_clear", "federated_secure_sum(<v, m>) => federated_sum(v)")
    wrong = {"keep_left": rule("generic_plus")(keep_left), "in_clear": in_clear}
    monkeypatch.setattr(
        soak, "catalogue", lambda: [(n, bottom_up(x), []) for n, x in wrong.items()]
    )
    faults = "".join(soak.soak(0, 1000, range(1, 400))[1])
    assert "keep_left changed the result" in faults and "in_clear shows the server more" in faults


def test_the_soak_reports_a_wrong_kernel(monkeypatch):
    from regraft.lowering.kernels.kernel_table import KERNELS

    monkeypatch.setitem(KERNELS, "generic_plus", KERNELS["generic_multiply"])
    assert "the lowering gave" in "".join(soak.soak(0, 1, range(20))[1])


@given(programs())
def test_text_round_trips(program):
    assert regraft.parse(regraft.to_text(program)) == program


@given(programs())
def test_the_wire_format_round_trips(program):
    # Saving compiles away those that TFF does not have.
    assume(all(has_trait(each.uri, Trait.TFF) for each in intrinsics_in(program)))
    assert regraft.from_proto(regraft.to_proto(program).SerializeToString()) == program


def select(node):
    if isinstance(node, Selection) and isinstance(node.source, Struct):
        return node.source.elements[node.index]


def bind(node):
    match node:
        case Call(Lambda(str() as name, _, body), argument):
            return Block([(name, argument)], body)


def unwrap(node):
    match node:
        case Block([], result):
            return result
        case Block([*earlier, (name, value)], Reference(used)) if used == name:
            return Block(earlier, value)


def count_down(node):
    """Unsound, so that it shows how often a node has been visited."""
    if isinstance(node, Literal) and isinstance(node.value, np.int32) and 0 < node.value < 10:
        return Literal(node.value - np.int32(1), node.type_signature)


def keep_left(node):
    match node:
        case Call(Intrinsic("generic_plus"), Struct([left, _])):
            return left


RULES = [
    (Selection, select),
    (Call, bind),
    (Block, unwrap),
    (Literal, count_down),
    ("generic_plus", keep_left),
]


def first_of(functions, node):
    return next((new for each in functions if (new := each(node)) is not None), node)


def naive_bottom_up(functions, node):
    children = [naive_bottom_up(functions, child) for child in node.children()]
    return first_of(functions, node.with_children(children))


def naive_top_down(functions, node):
    node = first_of(functions, node)
    return node.with_children([naive_top_down(functions, child) for child in node.children()])


def naive_fixpoint(functions, node):
    while (new := naive_bottom_up(functions, node)) != node:
        node = new
    return node


@pytest.mark.parametrize(
    ("engine", "naive"),
    [
        (bottom_up, naive_bottom_up),
        (top_down, naive_top_down),
        (lambda each: fixpoint(bottom_up(each)), naive_fixpoint),
    ],
    ids=["bottom_up", "top_down", "fixpoint"],
)
@given(programs(), st.permutations(RULES), st.integers(0, len(RULES) - 1))
def test_the_fused_engine_agrees_with_a_naive_one(engine, naive, program, order, left_out):
    first, *others = (rule(target)(function) for target, function in order[left_out:])
    for other in others:
        first |= other
    fused, functions = engine(first), [function for _, function in order[left_out:]]
    for _ in range(2):  # The second run meets what the first has remembered.
        expected = restore_type(naive(functions, program), program.type_signature)
        program = fused(program)
        assert program == expected
