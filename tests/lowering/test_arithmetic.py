"""Sums, means, extremes and the generic intrinsics, at their edges."""

import ml_dtypes
import numpy as np
import pytest

from regraft import lower
from regraft.ast import (
    Call,
    FunctionType,
    Intrinsic,
    SequenceType,
    Struct,
    StructType,
    TensorType,
    call_intrinsic,
)
from regraft.errors import ExecutionError, LoweringError
from tests.lowering.programs import INTS, checked, function, intrinsic, listed, mapped, number
from tests.terms import FLOAT, INT, clients, plus

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]


def of_pair(uri, operand):
    return intrinsic(uri, StructType([operand, operand]))


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, "complex64", "complex128"])
def test_every_number_type_adds_multiplies_and_divides(dtype):
    scalar = TensorType(dtype)
    results = [
        intrinsic("federated_sum", clients(scalar))([1, 2, 3]),
        intrinsic("sequence_sum", SequenceType(scalar))([1, 2, 3]),
        of_pair("generic_plus", scalar)(4, 2),
        of_pair("generic_multiply", scalar)(3, 2),
    ]
    assert [(result, result.dtype) for result in results] == [(6, scalar.dtype)] * 4
    assert of_pair("generic_divide", scalar)(7, 2) == 3.5


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_extremes_of_no_clients_are_the_finite_limits(dtype):
    scalar = TensorType(dtype)
    limits = (np.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(scalar.dtype)
    low, high = (intrinsic(uri, clients(scalar)) for uri in ("federated_min", "federated_max"))
    assert (low([]), high([])) == (limits.max, limits.min)
    assert (low([3, 1, 2]), high([1, 3, 2])) == (1, 3)


@pytest.mark.parametrize("jit_compile", [None, True])
def test_extremes_keep_infinities_and_nan(jit_compile):
    low = intrinsic("federated_min", clients(FLOAT), jit_compile=jit_compile)
    high = intrinsic("federated_max", clients(FLOAT), jit_compile=jit_compile)
    assert (low([np.inf]), high([-np.inf])) == (np.inf, -np.inf)
    for values in [np.nan, 1.0], [1.0] * 20 + [np.nan] + [2.0] * 20:
        assert np.isnan(low(values)) and np.isnan(high(values))


@pytest.mark.parametrize("shape", [[None], None])
def test_extremes_of_an_open_shape_need_clients_that_agree(shape):
    low = intrinsic("federated_min", clients(TensorType("int32", shape)))
    assert listed(low([[1, 5], [2, 3]])) == [1, 3]
    with pytest.raises(ExecutionError, match="differ in shape"):
        low([[1, 2], [3], [4, 5, 6]])


def test_a_sum_wraps_and_is_zero_for_no_clients():
    total = intrinsic("federated_sum", clients(INT))
    assert (total([2**31 - 1, 1]), total([])) == (-(2**31), 0)


def test_an_all_equal_value_counts_once_for_each_client():
    node = call_intrinsic("federated_sum", call_intrinsic("federated_value_at_clients", number(5)))
    assert (lower(node, num_clients=3)(), lower(node)()) == (15, 0)


def test_means_divide_whatever_the_total():
    assert np.isnan(intrinsic("federated_mean", clients(FLOAT))([]))
    vectors = clients(TensorType("float32", [2]))
    weighted = intrinsic("federated_weighted_mean", StructType([vectors, clients(INT)]))
    assert listed(weighted([[1, 0], [5, 4]], [3, 1])) == [2, 1]
    assert listed(weighted([[2, 1], [1, 2]], [1, -1])) == [np.inf, -np.inf]
    assert np.isnan(weighted([], [])).all()


def test_a_mean_of_many_half_floats_does_not_saturate():
    assert intrinsic("federated_mean", clients(TensorType("float16")))([100.0] * 3000) == 100


def test_a_constant_zero_times_infinity_is_nan():
    assert np.isnan(intrinsic("generic_multiply", FLOAT, number(0.0))(np.inf))


def test_plus_joins_strings_and_runs_for_each_client():
    assert of_pair("generic_plus", TensorType("str"))("ab", "c") == b"abc"
    assert listed(of_pair("generic_plus", clients(INTS))([[1], [2, 3]], [[4], [5, 6]])) == [
        [5],
        [7, 9],
    ]


def integer_quotient(x):
    divide = Intrinsic("generic_divide", FunctionType(StructType([INT, INT]), INT))
    return Call(divide, Struct([x, number(2)]))


def test_a_quotient_declared_an_integer_is_still_true():
    assert lower(function(INT, integer_quotient))(7) == 3.5
    assert lower(function(clients(INT), lambda xs: mapped(integer_quotient, xs)))([7]) == [3.5]
    assert of_pair("generic_divide", FLOAT)(1, 0) == np.inf


@pytest.mark.parametrize("use", [checked, lambda quotient: plus(quotient, number(1))])
def test_a_quotient_cannot_be_used_as_an_integer(use):
    with pytest.raises(LoweringError, match="generic_divide is true division"):
        lower(function(INT, lambda x: use(integer_quotient(x))))


def test_zero_of_every_kind_of_type():
    declared = StructType(
        [
            TensorType("float32", [2]),
            TensorType("str"),
            TensorType("bool"),
            INTS,
            SequenceType(StructType([INT, TensorType("int32", None)])),
            clients(INT),
        ]
    )
    zero = lower(Intrinsic("generic_zero", declared), num_clients=2)()
    assert listed(zero) == ([0, 0], b"", False, [], [], [0, 0])
