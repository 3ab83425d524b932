"""The `speed_*` rounds as one would write them in TensorFlow, with all clients in one tensor.

Each takes the case's argument and gives a function that runs the round on data converted once.
Its output is the leaves of the case's result.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf


def mean_of_map(argument: dict[str, Any]) -> Callable[[], list[Any]]:
    data = tf.constant(np.stack(argument["data"]))

    @tf.function(autograph=False)
    def round_(kernel: Any, bias: Any, data: Any) -> Any:
        outputs = tf.reduce_mean(tf.tanh(data @ kernel + bias), 1)
        return [kernel, bias, tf.reduce_mean(outputs, 0)]

    return lambda: [each.numpy() for each in round_(*argument["weights"], data)]


def fedavg(argument: dict[str, Any]) -> Callable[[], list[Any]]:
    state = argument["state"]
    weights = list(state["global_model_weights"]["trainable"])
    rates = [state[side]["learning_rate"] for side in ("client_work", "finalizer")]
    steps = list(zip(*argument["client_data"], strict=True))
    x, y = ([tf.constant(np.stack([b[key] for b in step])) for step in steps] for key in "xy")
    round_ = tf.function(_fedavg, autograph=False)
    return lambda: [each.numpy() for each in round_(weights, np.array(rates), x, y)]


def _fedavg(weights: list[Any], rates: Any, xs: list[Any], ys: list[Any]) -> list[Any]:
    clients = xs[0].shape[0]
    local = [tf.broadcast_to(each, [clients, *each.shape]) for each in weights]
    loss = correct = 0.0
    for x, y in zip(xs, ys, strict=True):
        with tf.GradientTape() as tape:
            tape.watch(local)
            logits = _predict(local, x)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits)
            objective = tf.reduce_sum(losses) / y.shape[1]
        gradients = tape.gradient(objective, local)
        local = [w - rates[0] * g for w, g in zip(local, gradients, strict=True)]
        loss += tf.reduce_sum(losses)
        correct += tf.reduce_sum(tf.cast(tf.argmax(logits, -1, tf.int32) == y, tf.float32))

    # A client whose update is not finite counts for nothing; nor is such a mean applied.
    updates = [tf.reshape(w - each, [clients, -1]) for w, each in zip(weights, local, strict=True)]
    finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(each), 1) for each in updates], 0)
    examples = sum(y.shape[1] for y in ys)
    shares = tf.cast(finite, tf.float32)[:, None] * examples
    totals = [tf.reduce_sum(tf.math.multiply_no_nan(each, shares), 0) for each in updates]
    means = [tf.math.divide_no_nan(each, tf.reduce_sum(shares)) for each in totals]
    sound = tf.reduce_all([tf.reduce_all(tf.math.is_finite(each)) for each in means])
    trained = [
        tf.where(sound, w - rates[1] * tf.reshape(mean, w.shape), w)
        for w, mean in zip(weights, means, strict=True)
    ]
    counts = [tf.constant(clients * count, tf.int64) for count in (examples, len(ys))]
    metrics = [correct / (clients * examples), loss / (clients * examples), *counts]
    return [*trained, rates[0], rates[1], *metrics, tf.cast(~sound, tf.int32)]


def _predict(weights: list[Any], x: Any) -> Any:
    for layer in range(0, len(weights), 2):
        x = (tf.nn.relu(x) if layer else x) @ weights[layer] + weights[layer + 1][:, None]
    return x
