"""Converted client data stands for the list that it was made from."""

import pickle

import numpy as np
import pytest

from regraft import lower, parse
from regraft.errors import InvalidValueError, TypeMismatchError
from regraft.lowering import ClientData
from tests.cases import case
from tests.lowering.programs import listed
from tests.terms import INT, clients


def identity(member):
    return lower(parse(f"(v:{{{member}}}@CLIENTS -> v)"))


def ints(*items):
    return np.array(items, np.int32)


def test_a_round_takes_converted_data_even_after_pickling():
    recorded = case("kmeans")
    computation, run = lower(recorded.node), recorded.runs[0]
    state, lists = run.arguments[0].values()
    data = pickle.loads(pickle.dumps(computation.convert(lists)))
    recorded.assert_matches(computation(state, data), run.result)
    recorded.assert_matches(computation(client_data=data, state=state), run.result)


@pytest.mark.parametrize(
    ("member", "values"),
    [
        ("<a=int32[?],b=int32>*", [[{"b": np.int32(1), "a": ints(2, 3)}], []]),
        ("<a=int32[?],b=int32>*", [[{"a": [2, 3], "b": 1}], []]),
        ("int32[2]", np.array([[1, 2], [3, 4]], np.int32)),
        ("str", [b"a", b""]),
    ],
)
def test_it_is_a_sequence_of_the_members(member, values):
    computation = identity(member)
    data = computation.convert(values)
    assert len(data) == 2
    assert listed(list(data)) == listed(computation(data)) == listed(values)


@pytest.mark.parametrize("values", [[ints(1, 2)], np.array([[1, 2]], np.int32)])
def test_it_does_not_follow_later_changes(values):
    computation = identity("int32[2]")
    data = computation.convert(values)
    values[0][0] = 9
    computation(data)[0][1] = 9
    assert listed(computation(data)) == [[1, 2]]


@pytest.mark.parametrize(
    ("member", "bad", "message"),
    [
        ("int32[2]", [ints(1, 2), ints(1)], r"\[1\]"),
        ("int32[2]", [ints(1, 2), np.zeros(2, np.int64)], r"\[1\]"),
        ("int32[?]", [ints(1), np.int32(1)], r"\[1\]"),
        ("int32[?,2]", [ints([1, 2, 3])], r"\[0\]"),
        ("<a=int32[1]>", [{"a": ints(1)}, {"a": ints(1), "b": 2}], "no field 'b'"),
        ("<a=int32[1]>", [{"b": ints(1)}], "missing field 'a'"),
    ],
)
def test_arrays_that_do_not_fit_are_named(member, bad, message):
    computation = identity(member)
    for take in (computation, computation.convert):
        with pytest.raises(TypeMismatchError, match=message):
            take(bad)


def test_data_of_another_type_is_read_like_a_list():
    data = identity("int32[2]").convert([[1, 2]])
    assert listed(identity("int32[?]")(data)) == [[1, 2]]
    with pytest.raises(TypeMismatchError, match="float32"):
        identity("float32[2]")(data)


def test_several_kinds_of_client_data_are_converted_by_type():
    pair = lower(parse("(v:<{int32}@CLIENTS,{bool}@CLIENTS> -> v)"))
    with pytest.raises(TypeMismatchError, match="2 types of client data"):
        pair.convert([1])
    data = ClientData([1, 2], clients(INT))
    assert pair(data, [True, False]) == ([1, 2], [True, False])
    with pytest.raises(InvalidValueError, match="got 1 clients"):
        pair(data, [True])
    with pytest.raises(TypeMismatchError, match="@CLIENTS, got int32"):
        ClientData([1], INT)
