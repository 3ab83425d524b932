"""The FedAvg example learns, and TFF gives the same answers for what we trace."""

import itertools
import os

import numpy as np
import pytest

import regraft
from benchmarks import tff_peer
from examples import fedavg
from tests.tracing.programs import RUN_BY_TFF

needs_tff = pytest.mark.skipif(
    "TFF_PYTHON" not in os.environ, reason="set TFF_PYTHON to a Python that has TFF 0.87"
)


def on_tff(computation, argument, folder):
    regraft.save(computation.node, folder / "traced.pb")
    with tff_peer.running(folder / "traced.pb", argument) as tff:
        return tff.sample()[1]


def test_the_loss_falls():
    model, losses = fedavg.train(rounds=12)
    assert all(later < earlier for earlier, later in itertools.pairwise(losses))
    assert losses[-1] < 0.02
    np.testing.assert_allclose([*model["kernel"], model["bias"]], [1, -2, 3, 0.5], atol=0.05)


@needs_tff
def test_tff_gives_the_same_round(tmp_path):
    argument = [fedavg.train(rounds=1)[0], fedavg.make_clients()]
    model, loss = fedavg.train_round(*argument)
    theirs = on_tff(fedavg.train_round, argument, tmp_path)
    np.testing.assert_allclose(np.hstack(theirs), np.hstack([*model.values(), loss]), rtol=1e-5)


@needs_tff
def test_tff_runs_the_other_programs(tmp_path):
    parts = [regraft.federated_computation(f, *types) for f, (types, _, _) in RUN_BY_TFF.items()]

    @regraft.federated_computation([part.type_signature.parameter for part in parts])
    def together(arguments):
        return [part(argument) for part, argument in zip(parts, arguments, strict=True)]

    arguments = [argument for _, argument, _ in RUN_BY_TFF.values()]
    expected = [leaf for _, _, leaves in RUN_BY_TFF.values() for leaf in leaves]
    assert on_tff(together, arguments, tmp_path) == expected
