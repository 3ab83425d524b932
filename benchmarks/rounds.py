"""A round of FedAvg, beside TFF 0.87."""

from collections.abc import Generator
from typing import Any

import numpy as np

import regraft
from benchmarks import tff_peer
from benchmarks.measure import OURS, Contender, Row, timed
from regraft.cli.terminal import import_tensorflow_quietly
from tests.cases import case


def rows(clients: int) -> Generator[Row, None, None]:
    """Ours starts from lists of NumPy batches each time; TFF is handed ready-made datasets."""
    fedavg = case("speed_fedavg_mlp")
    state = fedavg.runs[0].arguments[0]["state"]
    random = np.random.default_rng(0)
    data = [[_batch(random) for _ in range(5)] for _ in range(clients)]
    argument = {"state": state, "client_data": data}
    import_tensorflow_quietly()
    computation = regraft.lower(fedavg.node)
    ours = Contender(timed(lambda: computation(argument)), _leaves)
    title = f"FedAvg round, MLP, {clients:,} clients"

    def agree(left: list[Any], right: list[Any]) -> bool:
        tolerance = {key: fedavg.facts[key] for key in ("rtol", "atol")}
        return len(left) == len(right) and all(
            np.shape(a) == np.shape(b) and np.allclose(a, b, **tolerance)
            for a, b in zip(left, right, strict=True)
        )

    try:
        with tff_peer.running(fedavg.path, argument) as theirs:
            yield Row(title, {OURS: ours, "TFF 0.87": theirs}, agree)
    except tff_peer.UnavailableError as reason:
        yield Row(title, {OURS: ours}, notes=[f"TFF 0.87 was not run: {reason}"])


def _batch(random: np.random.Generator) -> dict[str, np.ndarray]:
    features = random.standard_normal((8, 20), np.float32)
    return {"x": features, "y": (features[:, 0] > 0).astype(np.int32)}


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, tuple):
        return [leaf for field in value for leaf in _leaves(field)]
    return [value]
