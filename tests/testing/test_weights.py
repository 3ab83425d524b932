"""A mean adds its integer weights as floats, so large ones round and small ones do not."""

import numpy as np
import pytest

from regraft import parse
from regraft.rewrite import passes
from regraft.testing.oracle.comparison import Graphs, Input, difference


def mean(dtype, weights, body="federated_weighted_mean(p)"):
    return parse(f"(p:<{{{dtype}}}@CLIENTS,{{{weights}}}@CLIENTS> -> {body})")


def given(dtype, weight_dtype, weights):
    values = np.arange(1, len(weights) + 1).astype(dtype)
    return Input((list(values), list(np.array(weights, weight_dtype))), len(weights))


@pytest.mark.parametrize(
    ("dtype", "weights", "bits"),
    [("float32", "int32", 31), ("complex64", "int32", 31), ("float64", "int64", 63)],
)
def test_large_weights_may_cancel_otherwise_in_another_order(dtype, weights, bits):
    before = mean(dtype, weights)
    cancelling = given(dtype, weights, [2**bits // 3] * 3 + [-(2**bits)])
    assert difference(before, passes.expand_intrinsics(before), cancelling, Graphs()) is None


@pytest.mark.parametrize(("dtype", "weight"), [("float32", 2**23), ("float64", 2**30)])
def test_weights_that_add_exactly_excuse_nothing(dtype, weight):
    before, after = mean(dtype, "int32"), mean(dtype, "int32", "federated_mean(p[0])")
    found = difference(before, after, given(dtype, "int32", [weight, 1 - weight]), Graphs())
    assert found.problem == "changed the result"
