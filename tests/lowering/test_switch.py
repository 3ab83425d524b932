"""`switch` runs the chosen branch and no other, and fails on an index that chooses none."""

import pytest

from regraft import lower, parse
from regraft.ast import CompiledComputation, Struct, call_intrinsic
from regraft.errors import ExecutionError
from tests.lowering.programs import checked, function, listed, number
from tests.terms import INT

with_and_without_xla = pytest.mark.parametrize("jit_compile", [None, True])

BRANCHES = "<(x:int32 -> x), (x:int32 -> generic_plus(<x,i>)), (x:int32 -> -7)>"
CHOOSE = f"(i:int32 -> switch(<i, {BRANCHES}, 10>))"
ADD_CHOSEN = f"(p:<int32,int32> -> generic_plus(<p[0], {CHOOSE}(p[1])>))"


def out_of_range(index, last=2):
    message = f"^switch: the index {index} is outside the range 0 to {last}"
    return pytest.raises(ExecutionError, match=message)


@pytest.mark.parametrize("route", ["plain", "xla", "graph"])
def test_the_index_picks_a_closure_or_fails(route):
    chosen = lower(parse(CHOOSE), jit_compile=route == "xla")
    if route == "graph":
        assert isinstance(chosen.node, CompiledComputation)
        chosen = lower(chosen.node)
    assert [chosen(index) for index in range(3)] == [10, 11, -7]
    for index in (3, -1, -(2**31)):
        with out_of_range(index):
            chosen(index)


@with_and_without_xla
@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (f"(v:{{int32}}@CLIENTS -> federated_map(<{CHOOSE}, v>))", [-7, 10, 11]),
        (f"(s:int32* -> sequence_map(<{CHOOSE}, s>))", [-7, 10, 11]),
        (f"(s:int32* -> sequence_reduce(<s, 0, {ADD_CHOSEN}>))", 14),
    ],
    ids=["clients", "map", "reduce"],
)
def test_a_loop_reports_its_bad_index(program, expected, jit_compile):
    looped = lower(parse(program), jit_compile=jit_compile)
    assert looped([2, 0, 1]) == expected
    with out_of_range(-4):
        looped([0, -4, 1])


@with_and_without_xla
def test_a_check_counts_only_in_the_chosen_branch(jit_compile):
    program = f"(p:<int32,int32> -> switch(<p[0], <(x:int32 -> x), {CHOOSE}>, p[1]>))"
    nested = lower(parse(program), jit_compile=jit_compile)
    assert (nested(0, 9), nested(1, 1)) == (9, 11)
    with out_of_range(9):
        nested(1, 9)
    with out_of_range(5, last=1):
        nested(5, 9)


def test_only_the_chosen_branch_runs():
    branches = Struct([function(INT, checked), function(INT, lambda x: x)])
    chosen = lower(function(INT, lambda i: call_intrinsic("switch", i, branches, number(-1))))
    assert chosen(1) == -1
    with pytest.raises(ExecutionError, match="not positive"):
        chosen(0)


def test_branches_take_and_give_sequences_and_open_shapes():
    same = "(x:<int32*,int32[?]> -> x)"
    other = f"(x:<int32*,int32[?]> -> <sequence_map(<{CHOOSE}, x[0]>), [1,2,3]:int32[?]>)"
    program = f"(p:<int32,<int32*,int32[?]>> -> switch(<p[0], <{same}, {other}>, p[1]>))"
    node = parse(program)
    for chosen in (lower(node), lower(lower(node).node)):
        assert listed(chosen(0, ([2, 1], [5]))) == ([2, 1], [5])
        assert listed(chosen(1, ([2, 1], [5]))) == ([-7, 11], [1, 2, 3])


def test_a_branch_may_return_nothing():
    assert lower(parse("(i:int32 -> switch(<i, <(x:<> -> x)>, <>>))"))(0) == ()


def test_a_constant_index_emits_only_its_branch():
    chosen = lower(parse(f"{CHOOSE}(2)"))
    operations = chosen.tf_function.get_concrete_function().graph.get_operations()
    assert {operation.type for operation in operations} <= {"Const", "Identity"}
    assert chosen() == -7
    with out_of_range(3):
        lower(parse(f"{CHOOSE}(3)"))()
