"""Seeded arguments for the rounds that are timed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tests.cases import case

BATCH = 8


def equal_clients(name: str, clients: int) -> dict[str, Any]:
    """A case's first argument, with new data: five batches of eight, or 40 points, for each."""
    return _argument(name, [5 * BATCH] * clients)


def uneven_clients(name: str, clients: int) -> dict[str, Any]:
    """From 1 to 80 examples for each client, in batches of eight and a smaller last one."""
    return _argument(name, np.random.default_rng(1).integers(1, 10 * BATCH + 1, clients))


def _argument(name: str, sizes: Sequence[int]) -> dict[str, Any]:
    random = np.random.default_rng(0)
    argument = dict(case(name).runs[0].arguments[0])
    key, (client, *_) = list(argument.items())[-1]
    if not isinstance(client, list):
        data = [random.standard_normal(client.shape, np.float32) for _ in sizes]
    elif not isinstance(client[0], dict):
        data = [list(random.standard_normal((n, *client[0].shape), np.float32)) for n in sizes]
    else:
        data = [batches(random, size, client[0]["x"].shape[1:], BATCH) for size in sizes]
    return argument | {key: data}


def batches(
    random: np.random.Generator, examples: int, shape: Sequence[int], size: int
) -> list[dict[str, Any]]:
    x = random.standard_normal((examples, *shape), np.float32)
    y = (x.reshape(examples, -1)[:, 0] > 0).astype(np.int32)
    return [{"x": x[i : i + size], "y": y[i : i + size]} for i in range(0, examples, size)]


def large_case(parameter: Any, clients: int) -> dict[str, Any]:
    """Random weights, and two batches of 16 images for each client."""
    random = np.random.default_rng(0)
    state = dict(case("fedavg_cnn").runs[0].arguments[0]["state"])
    trainable = parameter.elements[0].member.elements[0].elements[0]
    weights = tuple(
        random.standard_normal(each.shape, np.float32) * np.float32(0.01)
        for each in trainable.elements
    )
    state["global_model_weights"] = {"trainable": weights, "non_trainable": ()}
    data = [batches(random, 32, (28, 28, 1), 16) for _ in range(clients)]
    return {"state": state, "client_data": data}


def leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, tuple):
        return [leaf for field in value for leaf in leaves(field)]
    return [value]
