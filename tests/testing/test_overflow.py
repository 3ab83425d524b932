"""A float that leaves its range excuses the difference that it can make, and no other."""

import random
from collections import Counter

import numpy as np
import pytest

from regraft import parse
from regraft.errors import InvalidValueError
from regraft.testing import Counterexample, assert_equivalent
from regraft.testing.oracle.comparison import Graphs, Inconclusive, Input, difference


def operation(name):
    return lambda left, right: f"generic_{name}(<{left},{right}>)"


plus, times, over, least, most = map(operation, ["plus", "multiply", "divide", "min", "max"])


def test_an_overflow_may_move():
    before = f"(x:float32 -> {times(times('x', 4.0), 0.25)})"
    assert_equivalent(before, "(x:float32 -> x)", seed=0)
    with pytest.raises(Counterexample, match="inf"):
        assert_equivalent(before, "(x:float32 -> x)", rtol=0, seed=0)


def test_so_may_a_loss_of_digits_in_a_subnormal():
    small = times(times("x", "1e-4:float16"), "1e4:float16")
    assert assert_equivalent(f"(x:float16 -> {small})", "(x:float16 -> x)", seed=0) is None


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"<{times(1e30, 1e30)}, x>", f"<{times(1e30, 1e30)}, {times('x', 2.0)}>"),
        (f"<{times(1e-30, 1e-30)}, x>", f"<0.0, {times('x', 2.0)}>"),
        (plus(times(times("x", 1e-30), 1e-30), "x"), times("x", 2.0)),
        (plus(over(1.0, times(1e30, 1e30)), "x"), times("x", 2.0)),
        (
            f"<{times(times(1.1e-22, 1.3e-22), 1e30)}, x>",
            f"<{times(1.1e-22, times(1.3e-22, 1e30))}, {times('x', 2.0)}>",
        ),
    ],
)
def test_it_does_not_excuse_what_it_cannot_move(before, after):
    with pytest.raises(Counterexample, match="changed the result"):
        assert_equivalent(f"(x:float32 -> {before})", f"(x:float32 -> {after})", seed=0)


def test_a_mask_that_always_underflows_lets_no_wrong_rewrite_pass():
    pytest.importorskip("tensorflow")
    weights = "tf.Softmax(tf.AddV2(<tf.Tanh(x), [0.0, 0.0, -1e30]>))"
    before, right, wrong = (
        f"(x:float32[3] -> tf.Mul(<{weights}, {values}>))"
        for values in ("tf.AddV2(<x, x>)", "tf.Mul(<x, 2.0>)", "tf.Mul(<x, 3.0>)")
    )
    assert_equivalent(before, right, seed=0)
    with pytest.raises(InvalidValueError, match="differ on an ordinary input"):
        assert_equivalent(before, wrong, seed=0)
    with pytest.raises(Counterexample):
        assert_equivalent(before, wrong, rtol=0, seed=0)


MASKED = "tf.Softmax(tf.AddV2(<tf.Tanh(x), [0.0, 0.0, -1e30]>))"
CHOSEN = f"tf.GatherNd(<x, tf.Where(tf.Greater(<{MASKED}, 0.0>))>)"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (CHOSEN, f"tf.Neg({CHOSEN})"),
        (CHOSEN, f"tf.Minimum(<{CHOSEN}, 100.0>)"),
        (f"tf.Sum(<tf.Log({MASKED}), 0>)", f"tf.Sum(<{MASKED}, 0>)"),
        (plus(times(1e30, 1e30), "x"), "x"),
    ],
)
def test_an_excuse_for_most_inputs_or_of_no_known_size_is_no_pass(before, after):
    pytest.importorskip("tensorflow")
    shape = "[3]" if "tf." in before else ""
    with pytest.raises(InvalidValueError, match="cannot compare"):
        assert_equivalent(*(f"(x:float32{shape} -> {each})" for each in (before, after)), seed=0)


def test_edges_that_agree_do_not_outvote_the_ordinary_inputs_that_were_excused():
    pytest.importorskip("tensorflow")
    size = "tf.Sum(<tf.Abs(x), 0>)"
    is_plain = f"tf.LogicalAnd(<tf.Greater(<tf.Min(<tf.Abs(x), 0>), 0.0>), tf.Less(<{size}, 1e4>)>)"
    before = f"(x:float32[8] -> tf.SelectV2(<{is_plain}, tf.Mul(<1e30, 1e30>), 0.0>))"
    with pytest.raises(InvalidValueError, match="differ on most inputs"):
        assert_equivalent(before, "(x:float32[8] -> 0.0)", seed=0)


@pytest.mark.parametrize(
    ("singular", "operand"),
    [
        ("tf.Reciprocal(x)", "0.0"),
        ("tf.Inv(x)", "0.0"),
        ("tf.Pow(<x, -1.0>)", "0.0"),
        ("tf.Pow(<x, 0.5>)", "-2.0"),
        ("tf.Xlogy(<1.0, x>)", "0.0"),
        ("tf.Xlogy(<1.0, x>)", "-2.0"),
        ("tf.BesselK0(x)", "0.0"),
        ("tf.Spence(x)", "-1.0"),
        ("tf.Xdivy(<1.0, x>)", "0.0"),
        ("tf.FloorDiv(<1.0, x>)", "0.0"),
        ("tf.FloorMod(<1.0, x>)", "0.0"),
        ("tf.Lgamma(x)", "0.0"),
        ("tf.Digamma(x)", "0.0"),
        ("tf.Xlog1py(<1.0, x>)", "-2.0"),
        ("tf.Ndtri(x)", "0.0"),
    ],
)
def test_a_pole_beside_an_overflow_is_not_excused(singular, operand):
    pytest.importorskip("tensorflow")
    is_finite = f"tf.GatherV2(<tf.IsFinite({singular}), 0, 0>)"
    before, after = (
        parse(f"(y:float32 -> let x=[{operand}, 1.0] in <tf.Exp(y), {each}>)")
        for each in (is_finite, "tf.IsFinite(y)")
    )
    found = difference(before, after, Input(np.float32(100), 1, number=0), Graphs())
    assert found.problem == "changed the result"


def test_a_pole_beside_an_underflow_is_no_overflow():
    pytest.importorskip("tensorflow")
    weights = MASKED.replace("1e30", "1e9")
    before, after = (f"(x:float32[3] -> <{weights}, {x}>)" for x in ("tf.Exp(tf.Log(x))", "x"))
    with pytest.raises(Counterexample):
        assert_equivalent(before, after, seed=0, assume=lambda x: np.isfinite(x) & (x != 0))


@pytest.mark.parametrize(
    ("parameter", "fragile", "stable"),
    [
        ("float32", "tf.Log1p(tf.Exp(x))", "tf.Softplus(x)"),
        ("float32[8]", "tf.Log1p(tf.Exp(x))", "tf.Softplus(x)"),
        ("float32[?,4]", "tf.Log1p(tf.Exp(x))", "tf.Softplus(x)"),
        (
            "float16[64,64]",
            "tf.Mul(<tf.MatMul(<x, x>), 0.125:float16>)",
            "tf.MatMul(<tf.Mul(<x, 0.125:float16>), x>)",
        ),
        (
            "float16",
            "tf.Mul(<tf.Pow(<x, 3.0:float16>), 0.01:float16>)",
            "tf.Mul(<tf.Square(x), tf.Mul(<x, 0.01:float16>)>)",
        ),
    ],
)
def test_an_op_may_overflow_on_ordinary_operands_and_be_spared_that(parameter, fragile, stable):
    pytest.importorskip("tensorflow")
    before, after = (f"(x:{parameter} -> {each})" for each in (fragile, stable))
    assert assert_equivalent(before, after, seed=0) is None


def test_but_a_rewrite_may_not_bring_such_an_overflow_in():
    pytest.importorskip("tensorflow")
    with pytest.raises(Counterexample, match="inf"):
        assert_equivalent(
            "(x:float32 -> tf.Softplus(x))", "(x:float32 -> tf.Log1p(tf.Exp(x)))", seed=0
        )


IDENTITIES = [
    lambda a, b, c: (times(times(a, b), c), times(a, times(b, c))),
    lambda a, b, c: (plus(plus(a, b), c), plus(a, plus(b, c))),
    lambda a, b, c: (over(over(a, b), c), over(a, times(b, c))),
    lambda a, b, c: (over(times(a, b), c), times(a, over(b, c))),
    lambda a, b, c: (plus(times(a, c), times(b, c)), times(plus(a, b), c)),
]


def equal_in_exact_arithmetic(rng, dtype):
    def term():
        left, right = (f"p[{rng.randrange(5)}]" for _ in range(2))
        return left if rng.random() < 0.6 else rng.choice([plus, times, over])(left, right)

    sides = rng.sample(rng.choice(IDENTITIES)(term(), term(), term()), 2)
    for _ in range(rng.randrange(4)):
        outer, other = rng.choice([plus, times, over, least, most]), term()
        order = rng.choice([1, -1])
        sides = [outer(*(side, other)[::order]) for side in sides]
    return [parse(f"(p:<{','.join([dtype] * 5)}> -> {side})") for side in sides]


@pytest.mark.parametrize(("dtype", "powers"), [("float16", (-7, 4.8)), ("float32", (-44, 38.5))])
def test_an_identity_of_the_reals_has_no_counterexample_across_the_range(dtype, powers):
    rng, verdicts = random.Random(0), Counter()
    for _ in range(150):
        before, after = equal_in_exact_arithmetic(rng, dtype)
        for _ in range(6):
            numbers = [rng.choice([-1, 1]) * 10 ** rng.uniform(*powers) for _ in range(5)]
            given = Input(tuple(np.array(numbers, dtype)), clients=0, number=0)
            try:
                verdicts[difference(before, after, given, Graphs())] += 1
            except Inconclusive:
                verdicts["excused"] += 1
    assert verdicts.keys() == {None, "excused"}
    assert verdicts["excused"] > 30
