"""Federated averaging from scratch, with the two wrappers: a linear model on ten clients.

    python examples/fedavg.py [FILE]

It trains for a few rounds, and saves one round as FILE (`.pb` for TFF, or `.rg`) if that is given.
"""

import sys

import numpy as np
import tensorflow as tf

import regraft
from regraft import CLIENTS, SERVER
from regraft.ast import FederatedType, SequenceType

FEATURES = 3
LEARNING_RATE = 0.1

MODEL = {"kernel": tf.TensorSpec([FEATURES]), "bias": tf.TensorSpec([])}
BATCHES = SequenceType({"x": tf.TensorSpec([None, FEATURES]), "y": tf.TensorSpec([None])})


@regraft.tf_computation(MODEL, BATCHES)
def train_client(model, batches):
    """One pass of gradient descent over a client's data."""

    def step(state, batch):
        weights, total_loss, examples = state
        with tf.GradientTape() as tape:
            tape.watch(weights)
            prediction = tf.linalg.matvec(batch["x"], weights["kernel"]) + weights["bias"]
            loss = tf.reduce_mean(tf.square(prediction - batch["y"]))
        slopes = tape.gradient(loss, weights)
        weights = {name: weights[name] - LEARNING_RATE * slopes[name] for name in weights}
        size = tf.cast(tf.size(batch["y"]), tf.float32)
        return weights, total_loss + loss * size, examples + size

    trained, total_loss, examples = batches.reduce((model, 0.0, 0.0), step)
    return {
        "change": {name: trained[name] - model[name] for name in model},
        "loss": tf.math.divide_no_nan(total_loss, examples),
        "examples": examples,
    }


@regraft.tf_computation
def apply_change(model, change):
    return {name: model[name] + change[name] for name in model}


@regraft.federated_computation(FederatedType(MODEL, SERVER), FederatedType(BATCHES, CLIENTS))
def train_round(model, data):
    """The next model, and the clients' mean loss on the way to it."""
    trained = regraft.federated_map(train_client, (regraft.federated_broadcast(model), data))
    change = regraft.federated_mean(trained.change, weight=trained.examples)
    loss = regraft.federated_mean(trained.loss, weight=trained.examples)
    return regraft.federated_map(apply_change, (model, change)), loss


def initial_model():
    return {"kernel": np.zeros(FEATURES, np.float32), "bias": np.float32(0)}


def make_clients(count=10):
    """Each client has one to three batches of noisy points on y = x . [1, -2, 3] + 0.5."""
    random = np.random.default_rng(0)

    def batch():
        x = random.normal(size=(8, FEATURES))
        y = x @ [1.0, -2.0, 3.0] + 0.5 + random.normal(scale=0.1, size=8)
        return {"x": x.astype(np.float32), "y": y.astype(np.float32)}

    return [[batch() for _ in range(1 + client % 3)] for client in range(count)]


def train(rounds=10):
    """The final model, and the loss of each round."""
    model, data, losses = initial_model(), make_clients(), []
    for _ in range(rounds):
        model, loss = train_round(model, data)
        losses.append(loss)
    return model, losses


if __name__ == "__main__":
    print(train_round.type_signature)
    for number, loss in enumerate(train()[1], 1):
        print(f"round {number:2}: loss {loss:.4f}")
    if len(sys.argv) > 1:
        regraft.save(train_round.node, sys.argv[1])
