"""`switch` and `random_choice`, in TensorFlow code and in traced programs."""

import collections
import itertools
import runpy

import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft import federated_computation, federated_map, random_choice, switch, tf_computation
from regraft.ast import CLIENTS, FederatedType, SequenceType
from regraft.errors import ExecutionError, InvalidValueError, TypeMismatchError
from tools.core import ROOT

ADD = [lambda x, amount=amount: x + amount for amount in range(3)]
INTS = FederatedType(tf.int32, CLIENTS)


def eagerly(function, values):
    return [int(function(value)) for value in values]


def in_function(function, values):
    return eagerly(tf.function(function), values)


def in_dataset(function, values):
    return eagerly(int, tf.data.Dataset.from_tensor_slices(values).map(function))


def vectorized(function, values):
    return tf.vectorized_map(function, values).numpy().tolist()


def in_tf_computation(function, values):
    return eagerly(tf_computation(function, values.dtype), values)


def at_clients(function, values):
    placed = FederatedType(values.dtype, CLIENTS)
    each = federated_computation(function, values.dtype)
    program = federated_computation(lambda v: federated_map(each, v), placed)
    assert "switch(" in str(program.node)
    return program(list(values))


everywhere = pytest.mark.parametrize(
    "run", [eagerly, in_function, in_dataset, vectorized, in_tf_computation, at_clients]
)


@everywhere
@pytest.mark.parametrize("dtype", [tf.int32, tf.int64, tf.uint64])
def test_the_index_chooses_or_fails(run, dtype):
    def choose(index):
        return switch(index, ADD, tf.constant(10))

    assert run(choose, tf.constant([2, 0, 1], dtype)) == [12, 10, 11]
    errors = (InvalidValueError, ExecutionError, tf.errors.InvalidArgumentError)
    for index in {tf.int32: [3, -1], tf.int64: [2**32], tf.uint64: [2**63 + 1]}[dtype]:
        with pytest.raises(errors, match="outside the range 0 to 2"):
            run(choose, tf.constant([0, index], dtype))


@everywhere
def test_a_seed_repeats_a_run_whose_elements_differ(run):
    zeros = tf.zeros([40], tf.int32)
    first, again, other = (run(random_choice(ADD, seed=seed), zeros) for seed in (0, 0, 1))
    assert first == again != other
    assert set(first) == {0, 1, 2}


@everywhere
def test_without_a_seed_runs_differ(run):
    zeros = tf.zeros([40], tf.int32)
    assert run(random_choice(ADD), zeros) != run(random_choice(ADD), zeros)


def test_two_uses_of_a_seeded_choice_are_independent():
    choose = random_choice(ADD, seed=0)
    pairs = in_dataset(lambda x: 3 * choose(x) + choose(x), tf.zeros([200], tf.int32))
    assert set(pairs) == set(range(9))


def test_each_pass_over_a_dataset_repeats_the_seeded_stream():
    mapped = tf.data.Dataset.from_tensors(0).repeat(40).map(random_choice(ADD, seed=0))
    assert eagerly(int, mapped) == eagerly(int, mapped)


@pytest.mark.parametrize("weights", [[0, 1, 3], [1e308, 0, 1e308], [0.2, 0.6, 0], [0, 5, 0]])
def test_chances_follow_the_weights(weights):
    zeros = tf.zeros([4000], tf.int32)
    counts = collections.Counter(vectorized(random_choice(ADD, weights=weights, seed=0), zeros))
    shares = np.divide(weights, max(weights))
    assert set(counts) == set(np.flatnonzero(weights))
    np.testing.assert_allclose(
        [counts[i] / 4000 for i in range(3)], shares / sum(shares), atol=0.03
    )


@pytest.mark.parametrize(
    ("functions", "options", "message"),
    [
        ([], {}, "no functions"),
        (abs, {}, "a list of functions"),
        ([abs, 1], {}, r"functions\[1\] is not callable"),
        (ADD, {"weights": [1, 2]}, "each of the 3"),
        (ADD, {"weights": ["1", "2", "3"]}, "as numbers"),
        (ADD, {"weights": [1, -1, 1]}, "not negative"),
        (ADD, {"weights": [1, np.nan, 1]}, "finite"),
        (ADD, {"weights": [0, 0, 0]}, "not all 0"),
        (ADD, {"seed": 1.5}, "must be an int"),
    ],
)
def test_bad_options_are_refused(functions, options, message):
    with pytest.raises(regraft.RegraftError, match=message):
        random_choice(functions, **options)


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function])
@pytest.mark.parametrize("index", [True, 1.0, [1]])
def test_an_index_is_one_integer(wrap, index):
    for given in (index, tf.constant(index)):
        with pytest.raises(TypeMismatchError, match="one integer"):
            wrap(lambda i: switch(i, ADD, 0))(given)


def test_only_the_chosen_function_runs_and_may_branch():
    calls = tf.Variable(0)

    def counted(x):
        if x > 0:
            calls.assign_add(1)
        return x

    choose = tf.function(lambda i: switch(i, [tf.identity, counted], i))
    assert [int(choose(tf.constant(index))) for index in (0, 1, 0)] == [0, 1, 0]
    assert calls == 1


@pytest.mark.parametrize("wrap", [tf.function, tf_computation, federated_computation])
def test_structures_pass_and_shapes_may_differ(wrap):
    branches = [lambda p: {"v": [p["a"][:1]]}, lambda p: {"v": [p["a"] * p["b"]]}]
    choose = wrap(lambda i, p: switch(i, branches, p))
    pair = {"a": tf.constant([1, 2]), "b": tf.constant(3)}
    assert [list(choose(tf.constant(i), pair)["v"][0]) for i in (0, 1)] == [[1], [3, 6]]


@pytest.mark.parametrize(
    "other", [lambda x: (x, x), lambda x: 1.5, lambda x: tf.ragged.stack([[x]]), lambda x: object()]
)
def test_results_that_disagree_are_named(other):
    with pytest.raises(TypeMismatchError, match=r"functions\[1\] returns"):
        tf.function(lambda i: switch(i, [tf.identity, other], i))(tf.constant(0))


def test_a_function_may_change_the_container_that_it_is_given():
    def negate(example):
        example["x"] = -example["x"]
        return example

    def choose(index):
        return switch(index, [negate, dict, negate], {"x": tf.constant(5)})["x"]

    assert in_dataset(choose, tf.range(3)) == [-5, 5, -5]


def test_functions_may_run_for_their_effects_alone():
    total = tf.Variable(0)
    branches = [lambda x, n=n: total.assign_add(n * x, read_value=False) for n in (1, 10)]
    tf.function(lambda i: switch(i, branches, 2))(tf.constant(1))
    assert total == 20


def test_constants_of_a_graph_are_known():
    folded = tf.function(lambda: switch(tf.constant(2), ADD, tf.constant(1)))
    assert not [op for op in folded.get_concrete_function().graph.operations if "Case" in op.type]
    assert folded() == 3
    assert tf.function(lambda: random_choice(ADD, weights=tf.constant([0, 1, 0]))(1))() == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="outside the range"):
        tf.function(lambda: switch(tf.constant(3), ADD, 1))()


def test_a_list_of_lambdas_gives_no_warning(caplog):
    choose = random_choice([lambda x: x * 2, lambda x: x + x])
    assert in_dataset(choose, tf.constant([4])) == [8]
    assert [tf_computation(f)(4) for f in (lambda x: x * 3, lambda x: x + 8)] == [12, 12]
    assert not caplog.records


def test_xla_drops_the_check():
    choose = tf.function(lambda i: switch(i, ADD, 10), jit_compile=True)
    assert eagerly(choose, tf.constant([1, 7, -1])) == [11, 12, 12]


def test_traced_branches_may_be_closures_over_sequences():
    @federated_computation(tf.int32, SequenceType(tf.int32))
    def total(index, numbers):
        shifted = lambda s: regraft.generic_plus(regraft.sequence_sum(s), index)  # noqa: E731
        return switch(index, [regraft.sequence_sum, shifted], numbers)

    assert [total(index, [1, 2]) for index in (0, 1)] == [3, 4]


def test_a_choice_given_to_federated_map_draws_for_each_client():
    @federated_computation
    def chosen():
        return federated_map(random_choice(ADD), regraft.federated_value(0, CLIENTS))

    assert "switch(" in str(chosen.node)
    assert set(regraft.lower(chosen.node, num_clients=100)()) == {0, 1, 2}


def test_a_traced_switch_refuses_what_cannot_run():
    with pytest.raises(TypeMismatchError, match="federated_map"):
        federated_computation(lambda v: switch(0, ADD, v), INTS)
    with pytest.raises(InvalidValueError, match="index 3 is outside"):
        federated_computation(lambda x: switch(3, ADD, x), tf.int32)


def test_the_24_rotations_occur_about_equally_often():
    counts = runpy.run_path(str(ROOT / "examples/rotations.py"))["count_orientations"](24_000, 0)
    expected = {tuple(range(27))}
    for _, axes in itertools.product(range(6), [(0, 1), (1, 2)]):
        expected |= {tuple(np.rot90(np.reshape(each, [3] * 3), 1, axes).flat) for each in expected}
    assert set(counts) == expected and len(counts) == 24
    # Chi-squared with 23 degrees of freedom exceeds 50 once in a thousand times.
    assert sum((count - 1000) ** 2 / 1000 for count in counts.values()) < 50
