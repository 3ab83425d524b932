"""Pairs of programs that differ where a comparison is tempted not to look."""

from pathlib import Path

import pytest

from regraft import law
from regraft.testing import Counterexample, assert_equivalent, check

CORPUS = Path(__file__).parent.parent / "corpus"
CLIPPED = "federated_map(<(x:int32 -> generic_min(<generic_max(<x,5>),100>)), v>)"
FIFTH = "federated_map(<(x:<int32,int32,int32,int32,int32> -> x[4]), v>)"
NARROW = CLIPPED.replace("<x,5>),100", "<x,100>),1000")
MANY = f"<{','.join(['int32'] * 20)}>"
LAST = f"federated_map(<(x:{MANY} -> x[19]), v>)"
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
    "a subnormal term excuses no more than its size": (
        "x:float16",
        "generic_plus(<x,1e-5:float16>)",
        "generic_plus(<generic_multiply(<x,2.0:float16>),1e-5:float16>)",
    ),
    "nor does a subnormal product": (
        "x:float16",
        "generic_multiply(<generic_min(<generic_max(<x,0.5:float16>),2.0:float16>),1e-5:float16>)",
        "generic_min(<generic_max(<x,0.5:float16>),2.0:float16>)",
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
    "a secret that is clipped far from zero": (
        "v:{int32}@CLIENTS",
        f"federated_secure_sum(<{NARROW},1000>)",
        f"federated_sum({NARROW})",
    ),
    "a secret in the last of many fields": (
        f"v:{{{MANY}}}@CLIENTS",
        f"federated_secure_sum(<{LAST},2147483647>)",
        f"federated_sum({LAST})",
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
