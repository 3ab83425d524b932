"""Placement-free parts as graphs, and calls of graphs as their results."""

import pytest
import tensorflow as tf

from regraft import lower, parse
from regraft.ast import (
    Block,
    Call,
    CompiledComputation,
    Intrinsic,
    Lambda,
    Reference,
    Selection,
    SequenceType,
    Struct,
    StructType,
    TensorType,
    call_intrinsic,
)
from regraft.rewrite import walk
from regraft.rewrite.passes import compile_local
from regraft.rewrite.rules import fold_compiled_calls
from regraft.testing import assert_rewrites, assert_unchanged, check, evaluate
from tests.cases import case
from tests.lowering.programs import INTS, apply, checked, draw, graph, number
from tests.terms import INT, plus


def parts(node, kind):
    return [part for part in walk(node) if isinstance(part, kind)]


def compile_checked(node):
    result = compile_local(node, verify=True)
    assert compile_local(result) is result
    assert all(each.uri.startswith("federated_") for each in parts(result, Intrinsic))
    return result


def twice(text):
    return f"generic_plus(<{text},{text}>)"


@pytest.mark.parametrize(
    "text, argument, graphs",
    [
        (f"(x:int32 -> {twice(twice('x'))})", 1, 1),
        (f"(let y={twice('1')} in (x:int32 -> generic_plus(<x,y>)))", 1, 1),
        (f"(v:{{int32}}@CLIENTS -> federated_map(<(x:int32 -> {twice(twice('x'))}),v>))", [1], 1),
        (  # The lambda takes an unplaced field of a placed parameter.
            "(p:<int32,{int32}@CLIENTS> -> "
            f"federated_map(<(x:int32 -> generic_plus(<x,{twice('p[0]')}>)),p[1]>))",
            (5, [1, 2]),
            1,
        ),
        (  # It calls a function by name.
            f"(v:{{int32}}@CLIENTS -> (let f=(x:int32 -> {twice('x')}) in "
            "federated_map(<(x:int32 -> f(f(x))),v>)))",
            [1, 2],
            1,
        ),
        (  # A run of locals that binds a name again, and of which two are used later.
            f"(x:int32 -> (let a={twice('x')},b={twice('a')},a={twice('b')} in "
            "federated_value_at_server(<a,b>)))",
            1,
            1,
        ),
        (  # Two runs with a placed local between them.
            f"(x:int32 -> (let a={twice('x')},b={twice('a')},s=federated_value_at_server(b),"
            f"c=generic_multiply(<a,b>),d={twice('c')} in <s,d>))",
            1,
            2,
        ),
        ("(s:int32* -> federated_value_at_server(sequence_sum(s)))", [1, 2], 1),
    ],
)
def test_each_largest_part_is_one_graph(text, argument, graphs):
    node = parse(text)
    result = compile_checked(node)
    assert len(parts(result, CompiledComputation)) == graphs
    assert lower(result)(argument) == evaluate(node, argument)


def test_a_placement_free_function_is_one_compiled_computation():
    assert isinstance(compile_local(parse("(x:int32 -> <x,1>)")), CompiledComputation)


def test_what_is_compiled_already_is_left_alone():
    negate = graph(tf.negative, INT, INT)
    call = Call(negate, Selection(Reference("p", StructType([INT])), 0))
    for node in (negate, call, call_intrinsic("federated_value_at_server", call), number(1)):
        assert compile_local(node) is node


def test_draws_are_neither_merged_nor_copied():
    drawn = draw()
    r = Reference("r", drawn.type_signature)
    doubled = Block([("r", drawn)], Struct([r, r, drawn, drawn]))
    first, same, *others = lower(compile_checked(doubled))()
    assert first == same and len({first, *others}) == 3
    once = Block([("r", drawn)], Lambda(None, None, plus(r, r)))
    for thunk, different in (once, 1), (Lambda(None, None, plus(drawn, drawn)), 3):
        node = compile_checked(call_intrinsic("federated_eval_at_clients", thunk))
        assert len(set(lower(node, num_clients=3)())) == different


def test_an_unused_local_does_not_join_a_graph_and_fail():
    locals_ = [("a", checked(number(-1))), ("b", plus(number(1), number(1)))]
    locals_ += [("c", call_intrinsic("federated_value_at_server", Reference("a", INT)))]
    placed = call_intrinsic("federated_value_at_server", Reference("b", INT))
    assert lower(compile_checked(Block(locals_, placed)))() == 2


def test_depth_does_not_matter():
    node = parse(f"federated_value_at_server({twice('1')})")
    for _ in range(5_000):
        node = Block([("s", node)], Reference("s", node.type_signature))
    assert lower(compile_checked(node))() == 2


@pytest.mark.parametrize("name", ["higher_order", "sequence_map_reduce", "speed_fedavg_linear"])
def test_the_corpus_keeps_its_answers(name):
    recorded = case(name)
    computation = lower(compile_checked(recorded.node), num_clients=recorded.num_clients)
    for run in recorded.runs:
        recorded.assert_matches(computation(*run.arguments), run.result)


def test_a_call_on_literals_is_folded_through_let():
    pair = Struct([number(1), Struct([number(2)])])
    p = Reference("p", pair.type_signature)
    call = apply(tf.add, INT, Selection(p, 0), Selection(Selection(p, 1), 0))
    assert_rewrites(fold_compiled_calls, Block([("p", pair)], call), "(let p=<1,<2>> in 3)")


def test_folding_holds_back():
    def numbers(n):
        return tf.data.experimental.to_variant(tf.data.Dataset.from_tensors(n))

    for node in (
        draw(),
        checked(number(-1)),
        checked(Reference("x", INT)),
        apply(numbers, SequenceType(INT), number(3)),
        apply(tf.range, INTS, number(5_000)),
        apply(lambda n: tf.strings.as_string(n, width=100_000), TensorType("str"), number(1)),
    ):
        assert_unchanged(fold_compiled_calls, node)


def test_folding_real_graphs_keeps_meaning():
    check(fold_compiled_calls, examples=[checked(number(1))], max_examples=100, seed=1)
