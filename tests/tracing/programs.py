"""Traced programs, each with an argument and the leaves of its result."""

import numpy as np
import tensorflow as tf

import regraft as rg
from regraft import CLIENTS, SERVER
from regraft.ast import FederatedType, SequenceType
from tests.terms import clients


def selections(value):
    first, second = value.pair
    parts = value["n"], first, value[-1][1:], (second, {"n": value.n})
    return [rg.federated_sum(part) for part in parts]


def zips(state, data):
    pairs = rg.federated_zip({"z": data, "a": rg.federated_broadcast(state)})
    gaps = rg.federated_map(lambda a, z: z - a, pairs)
    low, high = rg.federated_min(gaps), rg.federated_max(gaps)
    return rg.federated_map(tf.subtract, (high, low)), rg.federated_mean(gaps, weight=data)


def secure_sums(value):
    return (
        rg.federated_secure_sum(value, 10),
        rg.federated_secure_sum_bitwidth(value, {"b": 4, "a": 3}),
        rg.federated_secure_modular_sum(value, 5),
    )


def sequences(data):
    squares = rg.sequence_map(lambda x: x * x, data)
    return rg.federated_sum(rg.sequence_reduce(squares, 0, tf.add))


def placed_zero(data):
    return rg.federated_sum(rg.sequence_reduce(data, rg.federated_value(100, CLIENTS), tf.add))


def aggregate(data):
    return rg.federated_aggregate(
        data,
        {"total": 0.0, "count": 0.0},
        lambda state, x: {"total": state["total"] + x, "count": state["count"] + 1},
        lambda a, b: tf.nest.map_structure(tf.add, a, b),
        lambda state: state["total"] / state["count"],
    )


def select(keys):
    table = rg.federated_eval(lambda: tf.constant([10, 20, 30]), SERVER)
    chosen = rg.federated_select(keys, 2, table, lambda rows, key: rows[key])
    return rg.federated_sum(rg.federated_map(lambda rows: rows.reduce(0, tf.add), chosen))


def captures(offset, data):
    add = rg.tf_computation(lambda x, y: x + y)
    return rg.federated_sum(rg.federated_map(lambda x: add(x, offset), data))


def variables(data):
    def double(x):
        total = tf.Variable(x)
        total.assign_add(x)
        return total

    return rg.federated_sum(rg.federated_map(double, data))


PROGRAMS = {
    selections: (
        [clients({"n": np.int32, "pair": (np.int32, np.float32)})],
        [{"n": 1, "pair": [2, 0.5]}, {"n": 10, "pair": [20, 1.0]}],
        [11, 22, 1.5, 1.5, 11],
    ),
    zips: (
        [FederatedType(np.float32, SERVER), clients(np.float32)],
        [1.0, [1.0, 3.0]],
        [2.0, 1.5],
    ),
    secure_sums: (
        [clients({"a": np.int32, "b": np.int64})],
        [{"a": 6, "b": 9}, {"a": 1, "b": 9}],
        [7, 18, 7, 18, 2, 3],
    ),
    sequences: ([clients(SequenceType(np.int32))], [[1, 2], [3]], [14]),
    placed_zero: ([clients(SequenceType(np.int32))], [[1, 2], [3]], [206]),
    aggregate: ([clients(np.float32)], [1.0, 5.0], [3.0]),
    select: ([clients((np.int32, [2]))], [[0, 2], [1, 1]], [80]),
    captures: ([np.int32, clients(np.int32)], [100, [1, 2]], [203]),
    variables: ([clients(np.int32)], [1, 2], [6]),
}

# TFF's runtime fails on these two even when TFF traces them itself.
RUN_BY_TFF = {f: case for f, case in PROGRAMS.items() if f not in (placed_zero, captures)}
