"""Every recorded run gives TFF's answer, before and after `simplify`."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from regraft import lower
from regraft.ast import CompiledComputation
from regraft.rewrite.passes import simplify
from tests.cases import RUNNABLE, assert_same, case, sampled


def lowered(name, stage):
    node = simplify(case(name).node) if stage == "simplified" else case(name).node
    return lower(node, num_clients=case(name).num_clients)


@pytest.mark.parametrize(
    ("name", "stage"),
    [
        *((name, "loaded") for name in RUNNABLE),
        *((name, "simplified") for name in sampled(RUNNABLE)),
    ],
)
def test_recorded_runs(name, stage):
    recorded, computation = case(name), lowered(name, stage)
    for run in recorded.runs:
        result = computation(*run.arguments)
        recorded.assert_matches(result, run.result)
        if not recorded.deterministic:
            RANDOM_CHECKS[name](run, result, computation(*run.arguments))
    assert computation.tf_function.experimental_get_tracing_count() == 1


@pytest.mark.parametrize("name", [n for n in RUNNABLE if not case(n).signature.has_placement])
def test_a_placement_free_case_compiles_to_one_graph(name):
    recorded, node = case(name), lowered(name, "loaded").node
    assert isinstance(node, CompiledComputation)
    assert node.type_signature == recorded.signature
    computation = lower(node)
    for run in recorded.runs:
        recorded.assert_matches(computation(*run.arguments), run.result)


def assert_distinct_draws(vectors, x):
    for vector in vectors:
        assert np.all((x <= vector) & (vector <= x + 1))
    for first, second in itertools.combinations(vectors, 2):
        assert not np.array_equal(first, second)


def check_two_calls(run, result, again):
    assert_distinct_draws([*result.values(), *again.values()], run.arguments[0])


def check_per_client(run, result, again):
    vectors = [vector for each in (result, again) for vector in each["mapped"] + each["broadcast"]]
    assert len(vectors) == 12
    assert_distinct_draws(vectors, run.arguments[0]["x"])


def check_noisy_mean(run, result, again):
    recorded = case("dp_aggregator")
    np.testing.assert_allclose(result["result"], run.result["result"], atol=0.03)
    assert not np.array_equal(result["result"], again["result"])
    tolerance = {key: recorded.facts[key] for key in ("rtol", "atol")}
    rest = result | {"result": run.result["result"]}
    assert_same(rest, run.result, recorded.signature.result, **tolerance)


def check_dropout(run, result, again):
    assert all(np.isfinite(leaf).all() for leaf in tf.nest.flatten(result))
    got, recorded = (each["metrics"]["client_work"]["train"] for each in (result, run.result))
    assert got["num_examples"] == recorded["num_examples"]
    assert got["num_batches"] == recorded["num_batches"]
    first, second = (each["state"]["global_model_weights"]["trainable"] for each in (result, again))
    assert not np.array_equal(first[0], second[0])


def check_reservoir(run, result, again):
    vectors = [vector.tolist() for vector in run.arguments[0]["value"]]
    first, second = (vectors.index(row) for row in result["result"].tolist())
    assert first != second


def check_quantized_sum(run, result, again):
    np.testing.assert_allclose(result["result"], sum(run.arguments[0]["value"]), atol=0.06)


def check_heavy_hitters(run, result, again):
    clients, words, *rest = result
    assert words[2].decode() in ("ox", "émeu")
    tie_as_recorded = np.array([*words[:2], run.result[1][2]], object)
    declared = case("heavy_hitters_iblt").signature.result
    assert_same((clients, tie_as_recorded, *rest), run.result, declared)


RANDOM_CHECKS = {
    "dp_aggregator": check_noisy_mean,
    "fedavg_dropout": check_dropout,
    "heavy_hitters_iblt": check_heavy_hitters,
    "quantized_sum": check_quantized_sum,
    "random_per_client": check_per_client,
    "random_two_calls": check_two_calls,
    "reservoir_sample": check_reservoir,
}
