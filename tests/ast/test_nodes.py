import copy
import pickle

import numpy as np
import pytest
from google.protobuf import any_pb2

from regraft import RegraftError
from regraft.ast import (
    CLIENTS,
    SERVER,
    Block,
    Call,
    Data,
    FunctionType,
    Intrinsic,
    Lambda,
    Literal,
    Placement,
    Selection,
    Struct,
    StructType,
    TensorType,
)
from regraft.errors import LimitError
from tests.terms import DRAW, FLOAT, INT, PURE, doubled, fn, let, lit, ref, struct


def one_of_each():
    return [
        ref("x"),
        Selection(struct(a=lit(1)), "a"),
        Struct({"a": lit(1), "b": ref("x")}, dict),
        Call(PURE, lit(1)),
        Call(DRAW),
        fn("x", ref("x")),
        Lambda(None, None, lit(1)),
        let("x", lit(1), ref("x")),
        Block([], lit(1)),
        Intrinsic("generic_zero", INT),
        Literal([[1.5, float("nan")]], TensorType("float32", [None, 2])),
        Literal(["a", b"\0"], TensorType("str", [2])),
        PURE,
        Data(any_pb2.Any(type_url="x", value=b"y"), INT),
        Data("file:x", INT),
        Placement(CLIENTS),
        Placement(SERVER),
    ]


def test_equality_is_structural():
    for index, node in enumerate(one_of_each()):
        assert [node == other for other in one_of_each()].count(True) == 1
        assert hash(node) == hash(one_of_each()[index])


@pytest.mark.parametrize("node", one_of_each(), ids=repr)
def test_nodes_pickle_copy_and_cannot_be_changed(node):
    restored = pickle.loads(pickle.dumps(node))
    assert (restored, str(restored)) == (node, str(node))
    assert copy.deepcopy(node) == node
    for field in ("type_signature", *node.__match_args__):
        with pytest.raises(AttributeError):
            setattr(node, field, None)
        with pytest.raises(AttributeError):
            delattr(node, field)


def test_references_go_by_name_and_type_and_literals_go_by_their_bits():
    assert ref("x") == ref("x") != ref("x", FLOAT)
    assert Literal(0.0, FLOAT) != Literal(-0.0, FLOAT)
    assert len({Literal(float("nan"), FLOAT), Literal(np.float32("nan"), FLOAT)}) == 1
    assert Literal(1, INT) == Literal(np.array(1, np.int32), INT) != Literal(1, "int64")


def test_what_the_wire_drops_does_not_count():
    source = struct(a=lit(1))
    assert len({Selection(source, name="a"), Selection(source, 0), Selection(source, index=0)}) == 1
    assert len({Struct([lit(1)], list), Struct([lit(1)], tuple), Struct([lit(1)])}) == 1
    assert str(Selection(source, "a")) == "<a=1>.a"


def test_a_container_is_never_swapped_for_another():
    for container in (list, tuple, None, list):
        outer = Struct([Struct([lit(1)], container)])
        assert outer.type_signature[0].container_type is container
        assert fn("x", outer).type_signature.result[0].container_type is container


def test_a_literal_keeps_its_own_copy():
    array = np.array([1, 2], np.int32)
    literal = Literal(array, TensorType("int32", [2]))
    array[0] = 9
    assert literal.value.tolist() == [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        literal.value[0] = 9


def test_match():
    match let("f", fn("x", ref("x")), Call(PURE, Selection(struct(lit(1), b=lit(2)), "b"))):
        case Block(
            [(local, Lambda(name, declared, _))], Call(_, Selection(Struct([_, second]), i))
        ):
            assert (local, name, declared, second.value, i) == ("f", "x", INT, 2, 1)
        case _:
            pytest.fail("no match")


def test_with_children_checks_types_and_selects_by_index():
    selection = Selection(struct(a=lit(1), b=lit(2)), "b")
    assert selection.with_children(selection.children()) is selection
    assert str(selection.with_children(struct(lit(3), lit(4)))) == "<3,4>[1]"
    assert str(selection.with_children([struct(a=lit(3), b=lit(4))])) == "<a=3,b=4>.b"
    with pytest.raises(TypeError, match="takes int32"):
        Call(PURE, lit(1)).with_children(PURE, Literal(1.0, FLOAT))
    with pytest.raises(ValueError, match="has 2 children"):
        Call(PURE, lit(1)).with_children([PURE])


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: ref(""), ValueError, "empty"),
        (lambda: ref(1), TypeError, "must be a str"),
        (lambda: Selection(lit(1), index=0), TypeError, "not a struct"),
        (lambda: Selection(struct(lit(1))), ValueError, "either"),
        (lambda: Selection(struct(a=lit(1)), "a", 0), ValueError, "either"),
        (lambda: Selection(struct(lit(1)), index=-1), ValueError, "index -1"),
        (lambda: Selection(struct(lit(1)), index=1), ValueError, "index 1"),
        (lambda: Selection(struct(lit(1)), name="a"), ValueError, "no field named 'a'"),
        (lambda: Struct([1]), TypeError, "must be a node"),
        (lambda: Struct([("", lit(1))]), ValueError, "empty"),
        (lambda: Struct([(1, lit(1))]), TypeError, "must be a str"),
        (lambda: Struct(lit(1)), TypeError, "fields of a struct"),
        (lambda: Call(lit(1), lit(1)), TypeError, "not a function"),
        (lambda: Call(PURE), TypeError, "needs an argument"),
        (lambda: Call(DRAW, lit(1)), TypeError, "takes no argument"),
        (
            lambda: Call(fn("p", lit(1), StructType([INT])), struct(a=lit(1))),
            TypeError,
            "<a=int32>",
        ),
        (lambda: Lambda("x", None, lit(1)), TypeError, "both"),
        (lambda: Block([lit(1)], lit(1)), TypeError, "pair"),
        (lambda: Block([], None), TypeError, "must be a node"),
        (lambda: Literal(1, FLOAT), TypeError, "expected float32, got the int 1"),
        (lambda: Literal(True, INT), TypeError, "bool"),
        (lambda: Literal(2**31, INT), TypeError, "out of range"),
        (lambda: Literal(1e300, FLOAT), TypeError, "out of range"),
        (lambda: Literal(np.int64(1), INT), TypeError, "got int64"),
        (lambda: Literal([1, 2], TensorType("int32", [3])), TypeError, r"got int32\[2\]"),
        (lambda: Literal([[1], []], TensorType("int32", None)), TypeError, "different lengths"),
        (lambda: Literal(1, FunctionType(None, INT)), TypeError, "tensor type"),
    ],
)
def test_ill_formed_nodes_are_refused(build, error, words):
    with pytest.raises(error, match=words) as caught:
        build()
    assert isinstance(caught.value, RegraftError)


def test_a_shared_tree_has_a_short_repr_and_refuses_to_print():
    tree = doubled(200, lit(1))
    assert len(repr(tree)) < 300
    assert pickle.loads(pickle.dumps(tree)) == doubled(200, lit(1)) != doubled(200, lit(2))
    with pytest.raises(LimitError, match="shared subtree"):
        str(tree)
