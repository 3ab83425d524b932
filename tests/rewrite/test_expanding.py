"""Intrinsics replaced by their bodies."""

import math

import numpy as np
import pytest

import regraft
from regraft import lower, parse
from regraft.ast import CLIENTS, FederatedType, Intrinsic, TensorType, call_intrinsic
from regraft.errors import ExecutionError
from regraft.rewrite import rules, walk
from regraft.rewrite.passes import expand_intrinsics
from regraft.testing import assert_rewrites, assert_unchanged, evaluate
from tests.cases import NAMES, assert_same, case
from tests.lowering.programs import draw, function

INF, NAN = math.inf, math.nan
EXPANDED = {"sequence_sum", "federated_eval_at_clients", "federated_eval_at_server"}
EXPANDED |= {f"federated_{name}" for name in ("sum", "mean", "weighted_mean", "min", "max")}


def uris(node):
    return {part.uri for part in walk(node) if isinstance(part, Intrinsic)}


def assert_agrees(text, *arguments):
    """The body gives what the intrinsic gives, and is at rest."""
    node = parse(text)
    expanded = expand_intrinsics(node, verify=True)
    assert expanded is not node and not uris(expanded) & EXPANDED
    assert expand_intrinsics(expanded) is expanded
    before, after = lower(node), lower(expanded)
    for argument in arguments:
        assert_same(after(argument), before(argument), node.type_signature.result, rtol=1e-6)


def test_a_sum_is_a_fold_from_zero():
    assert_rewrites(
        rules.sum_to_aggregate,
        "(v:{int32}@CLIENTS -> federated_sum(v))",
        "(v:{int32}@CLIENTS -> federated_aggregate(<v,0,"
        "(x:<int32,int32> -> generic_plus(<x[0],x[1]>)),"
        "(x:<int32,int32> -> generic_plus(<x[0],x[1]>)),(x:int32 -> x)>))",
    )


@pytest.mark.parametrize("name", ["sum", "mean", "min", "max"])
def test_floats_at_their_edges(name):
    edges = [], [INF], [-INF], [INF, -INF], [1.0, NAN, 2.0], [NAN, 1.0], [3.0, -1.0, 2.5]
    assert_agrees(f"(v:{{float32}}@CLIENTS -> federated_{name}(v))", *edges)


@pytest.mark.parametrize("name", ["sum", "mean", "min", "max"])
def test_structs_of_mixed_dtypes(name):
    clients = [([60000.0, 1.0], 2.0, (), 1.0), ([60000.0, 2.0], -1.0, (), 3.0)]
    clients.append(([-60000.0, 4.0], 8.0, (), 5.0))
    member = "<a=float16[2],b=float64,c=<>,d=bfloat16>"
    assert_agrees(f"(v:{{{member}}}@CLIENTS -> federated_{name}(v))", [], clients)


def test_half_floats_keep_counting():
    assert_agrees("(v:{float16}@CLIENTS -> federated_sum(v))", [1.0] * 3000)
    assert_agrees("(s:float16* -> sequence_sum(s))", [], [1.0] * 3000)


@pytest.mark.parametrize("name", ["sum", "min", "max"])
def test_integers_at_their_edges(name):
    clients = [(2**31 - 1, 2**64 - 1), (1, 2**63)]
    assert_agrees(f"(v:{{<int32,uint64>}}@CLIENTS -> federated_{name}(v))", [], clients)


def test_weights_are_cast_before_they_are_added():
    text = "(p:<v={<float32[2],complex128>}@CLIENTS,w={int8}@CLIENTS> -> federated_weighted_mean(<p.v,p.w>))"  # noqa: E501
    values = [([1.0, INF], 1j), ([3.0, 1.0], 2 + 0j)]
    assert_agrees(text, (values, [100, 100]), (values, [0, 1]), ([], []))


def test_extremes_of_open_shapes():
    vectors = "(v:{float32[?]}@CLIENTS -> federated_min(v))"
    assert_agrees(vectors, [], [[INF, 1.0]], [[1.0, 5.0], [2.0, 3.0]])
    with pytest.raises(ExecutionError, match="differ in shape"):
        lower(expand_intrinsics(parse(vectors)))([[1.0], [2.0, 3.0]])
    any_rank = FederatedType(TensorType("int32", None), CLIENTS)
    node = function(any_rank, lambda v: call_intrinsic("federated_max", v))
    assert_agrees(regraft.to_text(node), [], [1, 2], [[[1, 5]], [[2, 3]]])


def test_a_large_zero_is_not_written_out():
    node = expand_intrinsics(parse("(v:{float32[1000,1000]}@CLIENTS -> federated_sum(v))"))
    assert regraft.to_proto(node).ByteSize() < 10_000
    assert (lower(node)([np.ones((1000, 1000), np.float32)] * 2) == 2).all()


def test_each_client_still_draws():
    node = expand_intrinsics(call_intrinsic("federated_eval_at_clients", draw().function))
    assert "federated_map" in uris(node)
    assert len(set(lower(node, num_clients=3)())) == 3


def test_an_intrinsic_that_is_called_by_another_name():
    total = "federated_sum:({int32}@CLIENTS -> int32@SERVER)"
    assert_agrees(f"(v:{{int32}}@CLIENTS -> (let f={total} in f(v)))", [1, 2])


def test_placed_arithmetic_and_zeros():
    declared = "<a={float32}@CLIENTS,b=int32@SERVER,c=int32>"
    text = f"(p:{declared} -> generic_multiply(<p,generic_plus(<p,generic_zero:{declared}>)>))"
    assert_agrees(text, ([1.0, 2.0], 3, 4))
    assert evaluate(expand_intrinsics(parse(text)), ([2.0], 3, 4)) == {"a": [4], "b": 9, "c": 16}


@pytest.mark.parametrize(
    "text",
    [
        "(v:{int32}@CLIENTS -> federated_secure_sum(<v,5>))",
        "(v:int32@CLIENTS -> generic_plus(<v,v>))",
        "generic_zero:int32*",
    ],
)
def test_what_has_no_body_is_left_alone(text):
    assert_unchanged(expand_intrinsics, text)


@pytest.mark.parametrize("name", NAMES)
def test_the_corpus_is_left_with_aggregate_and_secure_sums(name):
    expanded = expand_intrinsics(case(name).node)
    assert not uris(expanded) & EXPANDED
    assert expand_intrinsics(expanded) is expanded
