"""Pairs of programs that differ where a comparison is tempted not to look."""

from pathlib import Path

import pytest

from regraft import bottom_up, law, parse
from regraft.testing import Counterexample, assert_equivalent, check

CORPUS = Path(__file__).parent.parent / "corpus"
CLIPPED = "federated_map(<(x:int32 -> generic_min(<generic_max(<x,5>),100>)), v>)"
FIFTH = "federated_map(<(x:<int32,int32,int32,int32,int32> -> x[4]), v>)"
ADD = "(p:<int32,int32> -> generic_plus(p))"
FOLD = f"federated_aggregate(<v, 0, {ADD}, MERGE, (x:int32 -> x)>)"

UNLIKE = {
    "a zero is no underflow": (
        "x:float16",
        "generic_multiply(<generic_max(<x,0.0:float16>),1024.0:float16>)",
        "generic_multiply(<x,1024.0:float16>)",
    ),
    "nor is one beside a tiny number": (
        "x:float32",
        "generic_multiply(<generic_max(<x,0.0>),1e-20>)",
        "generic_multiply(<x,1e-20>)",
    ),
    "NaN is no overflow": (
        "x:float32",
        "<generic_multiply(<x,0.0>),generic_plus(<x,1e-20>)>",
        "<0.0,generic_plus(<x,1e-20>)>",
    ),
    "a quotient of integers beside one of floats": (
        "x:<int32[2],float32[3]>",
        "generic_divide(<x,x>)",
        "generic_divide(<generic_plus(<x,x>),x>)",
    ),
    "only the second uses its parameter": ("x:int32", "3", "x"),
    "and only if that is negative": ("x:int32", "0", "generic_min(<x,0>)"),
    "half floats differ by over a per cent": ("x:float16", "1.0:float16", "1.015:float16"),
    "a clipped secret": (
        "v:{int32}@CLIENTS",
        f"federated_secure_sum(<{CLIPPED},1000>)",
        f"federated_sum({CLIPPED})",
    ),
    "a secret in a late field": (
        "v:{<int32,int32,int32,int32,int32>}@CLIENTS",
        f"federated_secure_sum(<{FIFTH},2147483647>)",
        f"federated_sum({FIFTH})",
    ),
    "a merge that fails": (
        "v:{int32}@CLIENTS",
        FOLD.replace("MERGE", ADD),
        FOLD.replace("MERGE", f"(q:<int32,int32> -> switch(<5,<{ADD}>,q>))"),
    ),
}


@pytest.mark.parametrize("name", UNLIKE)
def test_they_are_told_apart(name):
    parameter, *bodies = UNLIKE[name]
    before, after = (f"({parameter} -> {body})" for body in bodies)
    assert_equivalent(before, before, seed=0)
    with pytest.raises(Counterexample):
        assert_equivalent(before, after, seed=0)


def test_an_overflow_may_still_move():
    before = "(x:float32 -> generic_multiply(<generic_multiply(<x,4.0>),0.25>))"
    assert_equivalent(before, "(x:float32 -> x)", seed=0)
    with pytest.raises(Counterexample, match="inf"):
        assert_equivalent(before, "(x:float32 -> x)", rtol=0, seed=0)


def test_the_second_program_may_take_more_but_not_less():
    shared, each = (f"(x:{t} -> federated_sum(x))" for t in ("int32@CLIENTS", "{int32}@CLIENTS"))
    assert_equivalent(shared, each, seed=0)
    for pair in [(each, shared), ("(x:int32[?] -> 1)", "(x:int32[2] -> 1)")]:
        with pytest.raises(Counterexample, match="changed the type"):
            assert_equivalent(*pair, seed=0)


def test_a_dataset_is_not_made_as_long_as_the_largest_integer():
    file = CORPUS / "tf_returns_dataset" / "computation.pb"
    assert assert_equivalent(file, file, seed=0) is None


def test_a_rule_may_not_begin_to_send_the_clients_data():
    sending = "federated_apply(<(y -> 0), federated_sum(v)>)"
    send = law("send", f"<v:{{int32}}@CLIENTS, federated_value_at_server(0)> => <v, {sending}>")
    example = "(v:{int32}@CLIENTS -> <v, federated_value_at_server(0)>)"
    with pytest.raises(Counterexample, match="shows the server more"):
        check(send, examples=[example], max_examples=1, seed=0)


@pytest.mark.parametrize(
    ("text", "ones"),
    [
        ("tf.Log(tf.AddV2(<x, 1.0>)) => tf.Log1p(x)", "[[1.0],[1.0]]"),
        ("tf.Log(tf.AddV2(<x, tf.OnesLike(y)>)) => tf.Log1p(x)", "tf.OnesLike([[3.0],[4.0]])"),
    ],
)
def test_a_law_minds_an_array_that_stretches_an_operand_of_unknown_size(text, ones):
    log1p, body = bottom_up(law("log1p", text)), f"tf.Log(tf.AddV2(<x, {ones}>))"
    unknown, known = (parse(f"(x:float32[{size},1] -> {body})") for size in ("?", "2"))
    assert log1p(unknown) is unknown and "Log1p" in str(log1p(known))
