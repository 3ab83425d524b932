"""Secure sums check their bounds, and are exact."""

import numpy as np
import pytest

from regraft.ast import Literal, Struct, StructType, TensorType
from regraft.errors import ExecutionError
from tests.lowering.programs import INTS, intrinsic, listed, number
from tests.terms import INT, clients

with_and_without_xla = pytest.mark.parametrize("jit_compile", [None, True])


@with_and_without_xla
def test_the_bound_holds_for_each_input_and_not_for_the_total(jit_compile):
    total = intrinsic("federated_secure_sum", clients(INT), number(5), jit_compile=jit_compile)
    assert (total([5, 5, -1]), total([])) == (9, 0)
    with pytest.raises(ExecutionError, match="client 1 has a value above the bound 5"):
        total([5, 99, 6])


@with_and_without_xla
def test_a_bit_width_bounds_inputs_and_does_not_wrap(jit_compile):
    uri = "federated_secure_sum_bitwidth"
    total = intrinsic(uri, clients(INT), number(2), jit_compile=jit_compile)
    assert total([3, 3, 3]) == 9
    with pytest.raises(ExecutionError, match="client 0 has a value above the bound 3"):
        total([4, 0, 0])


@pytest.mark.parametrize("bits", [31, 32, 64, 100])
def test_a_wide_bit_width_admits_the_largest_value(bits):
    total = intrinsic("federated_secure_sum_bitwidth", clients(INT), number(bits))
    assert total([2**31 - 1]) == 2**31 - 1


def test_each_leaf_has_its_own_bound_or_all_share_one():
    member = clients(StructType([INT, INTS]))
    own = intrinsic("federated_secure_sum", member, Struct([number(1), number(9)]))
    shared = intrinsic("federated_secure_sum", member, number(1))
    values = [(1, [9, 0]), (1, [2, 3])]
    assert listed(own(values)) == (2, [11, 3])
    with pytest.raises(ExecutionError, match="above the bound 1"):
        shared(values)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint16", "uint32", "int64", "uint64"])
def test_a_bound_of_another_dtype_is_compared_exactly(dtype):
    total = intrinsic("federated_secure_sum", StructType([clients(TensorType(dtype)), INT]))
    assert total([100], 256) == 100
    for values, bound in ([np.iinfo(dtype).max], 100), ([0], -1):
        with pytest.raises(ExecutionError, match="above the bound"):
            total(values, bound)


@with_and_without_xla
def test_a_modular_sum_lies_below_the_modulus(jit_compile):
    parameter = StructType([clients(INT), INT])
    total = intrinsic("federated_secure_modular_sum", parameter, jit_compile=jit_compile)
    assert (total([6, 1], 5), total([-1, 0], 5), total([], 5)) == (2, 4, 0)
    with pytest.raises(ExecutionError, match="the modulus 0 is not positive"):
        total([1, 2], 0)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint64"])
def test_a_modular_sum_is_exact_where_a_plain_sum_wraps(dtype):
    limits, scalar = np.iinfo(dtype), TensorType(dtype)
    modulus, values = limits.max - 2, [limits.max - 3] * 3 + [limits.min, limits.max]
    total = intrinsic("federated_secure_modular_sum", clients(scalar), Literal(modulus, scalar))
    assert total(values) == sum(values) % modulus


@with_and_without_xla
def test_a_check_names_the_one_bound_that_was_broken(jit_compile):
    pair = TensorType("int32", [2])
    member, bounds = StructType([INT, pair]), Struct([number(1), Literal([5, 7], pair)])
    total = intrinsic("federated_secure_sum", clients(member), bounds, jit_compile=jit_compile)
    with pytest.raises(ExecutionError, match="client 1 has a value above the bound 7"):
        total([(0, [5, 7]), (0, [0, 8])])
