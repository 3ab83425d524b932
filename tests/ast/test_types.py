import collections
import pickle

import numpy as np
import pytest

from regraft import RegraftError
from regraft.ast import (
    CLIENTS,
    SERVER,
    AbstractType,
    FederatedType,
    FunctionType,
    PlacementType,
    SequenceType,
    StructType,
    TensorType,
)
from tests.terms import FLOAT, INT

NAMED, UNNAMED = StructType({"a": INT}), StructType([INT])
Point = collections.namedtuple("Point", "y x")


def vector(*shape):
    return TensorType("int32", shape)


@pytest.mark.parametrize(
    ("declared", "text"),
    [
        (TensorType(np.str_), "str"),
        (TensorType(bool, [None, 2]), "bool[?,2]"),
        (TensorType(np.int32, None), "'int32'(shape=None)"),
        (TensorType("bfloat16"), "bfloat16"),
        (StructType([("a", np.int32), bool]), "<a=int32,bool>"),
        (StructType([]), "<>"),
        (SequenceType((np.float32, [3])), "float32[3]*"),
        (SequenceType(Point(np.int32, ("int64", [None]))), "<y=int32,x=int64[?]>*"),
        (FunctionType(None, INT), "( -> int32)"),
        (
            FunctionType([INT, FLOAT], {"z": INT, "a": INT}),
            "(<int32,float32> -> <z=int32,a=int32>)",
        ),
        (FederatedType(INT, CLIENTS), "{int32}@CLIENTS"),
        (FederatedType(INT, CLIENTS, True), "int32@CLIENTS"),
        (FederatedType(INT, SERVER), "int32@SERVER"),
        (PlacementType(), "placement"),
        (AbstractType("T"), "T"),
    ],
)
def test_types_print_as_in_tff_and_pickle(declared, text):
    assert str(declared) == text
    copy = pickle.loads(pickle.dumps(declared))
    assert (copy, hash(copy)) == (declared, hash(declared))


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        (vector(None), vector(2)),
        (TensorType("int32", None), vector(None, 2)),
        (NAMED, UNNAMED),
        (SequenceType(NAMED), SequenceType(UNNAMED)),
        (FederatedType(INT, CLIENTS), FederatedType(INT, CLIENTS, True)),
        (FunctionType(INT, NAMED), FunctionType(INT, UNNAMED)),
        (FunctionType(UNNAMED, INT), FunctionType(NAMED, INT)),
    ],
)
def test_a_wider_type_accepts_a_narrower_one_and_not_the_reverse(wide, narrow):
    assert wide.is_assignable_from(narrow)
    assert not narrow.is_assignable_from(wide)
    assert not wide.is_equivalent_to(narrow)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (INT, TensorType("int64")),
        (vector(None), vector(None, None)),
        (NAMED, StructType({"b": INT})),
        (StructType({"a": INT, "b": INT}), StructType({"b": INT, "a": INT})),
        (UNNAMED, StructType([INT, INT])),
        (FunctionType(None, INT), FunctionType(INT, INT)),
        (FederatedType(INT, CLIENTS, True), FederatedType(INT, SERVER)),
        (INT, UNNAMED),
    ],
)
def test_unrelated_types(one, other):
    assert one != other
    assert not one.is_assignable_from(other)
    assert not other.is_assignable_from(one)


def test_containers_count_in_neither_equality_nor_the_hash():
    plain, contained = StructType({"a": INT}), StructType({"a": INT}, dict)
    assert (plain, hash(plain)) == (contained, hash(contained))
    assert pickle.loads(pickle.dumps(contained)).container_type is dict


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: TensorType("int33"), TypeError, "not a dtype"),
        (lambda: TensorType(None), TypeError, "not a dtype"),
        (lambda: TensorType("int32", [-1]), ValueError, "dimension"),
        (lambda: TensorType("int32", 3), TypeError, "shape"),
        (lambda: StructType([("a", INT), ("a", INT)]), ValueError, "two fields named 'a'"),
        (lambda: StructType([("", INT)]), ValueError, "empty"),
        (lambda: StructType([INT], names=["a", "b"]), ValueError, "2 names"),
        (lambda: SequenceType([SequenceType(INT)]), TypeError, "sequence cannot hold"),
        (lambda: FederatedType(FunctionType(None, INT), SERVER), TypeError, "cannot hold"),
        (lambda: FederatedType(INT, "clients"), TypeError, "CLIENTS or SERVER"),
        (lambda: AbstractType("T").is_assignable_from(AbstractType("T")), TypeError, "abstract"),
    ],
)
def test_bad_types_are_refused(build, error, words):
    with pytest.raises(error, match=words) as caught:
        build()
    assert isinstance(caught.value, RegraftError)


def test_shared_types_are_compared_without_expanding_them():
    wide, narrow = vector(None), vector(1)
    for _ in range(200):
        wide, narrow = StructType([wide, wide]), StructType([narrow, narrow])
    assert wide.is_assignable_from(narrow)
    assert pickle.loads(pickle.dumps(wide)) == wide != narrow
