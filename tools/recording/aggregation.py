"""TFF's own analytics and aggregators, and accumulators that change shape."""

from collections import OrderedDict
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from recording.case import Case

_VALUES = [list(np.random.default_rng(seed).normal(size=(4, 6)).astype("f")) for seed in (0, 1)]
_WORDS = [[["cat", "dog"], ["cat"]], [["cat", "émeu"]], [["dog", "cat"], ["ox", "dog"]]]


def _aggregator(description: str, factory: Any, **options: Any) -> Case:
    process = factory.create(tff.TensorType(np.float32, [6]))
    return Case(description, process.next, _VALUES, process.initialize(), 4, **options)


def _word_batches() -> list[Any]:
    return [[np.array(batch) for batch in client] for client in _WORDS]


def aggregate_growing() -> Case:
    rows = tff.TensorType(np.float32, [None, 2])
    accumulator = tff.to_type(OrderedDict(rows=rows, names=(np.str_, [None])))
    member = tff.to_type(OrderedDict(rows=rows, name=np.str_))

    @tff.tensorflow.computation
    def zero():
        return OrderedDict(rows=tf.zeros([0, 2]), names=tf.constant([], tf.string))

    @tff.tensorflow.computation(accumulator, accumulator)
    def merge(left, right):
        return tf.nest.map_structure(lambda a, b: tf.concat([a, b], 0), left, right)

    @tff.tensorflow.computation(accumulator, member)
    def accumulate(seen, client):
        return OrderedDict(
            rows=tf.concat([seen["rows"], client["rows"]], 0),
            names=tf.concat([seen["names"], [client["name"]]], 0),
        )

    @tff.tensorflow.computation(accumulator)
    def report(seen):
        return seen["rows"], tf.strings.reduce_join(seen["names"], separator="+")

    @tff.federated_computation(tff.FederatedType(member, tff.CLIENTS))
    def collect(data):
        return tff.federated_aggregate(data, zero(), accumulate, merge, report)

    clients = [
        OrderedDict(rows=np.arange(2 * n, dtype=np.float32).reshape(n, 2) + n, name=f"c{n}")
        for n in (2, 0, 3)
    ]
    return Case(
        "federated_aggregate that concatenates: its zero has a narrower type than its accumulator.",
        collect,
        [clients, clients[::-1]],
        num_clients=3,
    )


def sparse_sum() -> Case:
    slices = tff.to_type(((np.int64, [None]), (np.float32, [None, 2])))
    table = tff.TensorType(np.float32, [5, 2])

    @tff.tensorflow.computation(table, slices)
    def accumulate(total, rows):
        return tf.tensor_scatter_nd_add(total, rows[0][:, None], rows[1])

    @tff.tensorflow.computation(table)
    def report(total):
        sparse = tf.sparse.from_dense(total)
        return sparse.indices, sparse.values

    @tff.federated_computation(tff.FederatedType(slices, tff.CLIENTS))
    def total(data):
        zero = tff.tensorflow.computation(lambda: tf.zeros([5, 2]))
        merge = tff.tensorflow.computation(lambda a, b: a + b, table, table)
        return tff.federated_aggregate(data, zero(), accumulate, merge, report)

    clients = [
        (np.array(rows, np.int64), np.arange(2 * len(rows), dtype=np.float32).reshape(-1, 2) + 1)
        for rows in ([4, 0], [], [0, 2, 0])
    ]
    return Case("A sum of sparse rows, reported as sparse.", total, [clients], num_clients=3)


def quantized_sum() -> Case:
    return _aggregator(
        "EncodedSumFactory: 8-bit quantization with random rounding, packed into integers. Must "
        "hold: the result is within 0.06 of the sum of the clients' vectors.",
        tff.aggregators.EncodedSumFactory.quantize_above_threshold(8, threshold=0),
        deterministic=False,
    )


def hadamard_sum() -> Case:
    return _aggregator(
        "A sum under a Hadamard rotation, whose signs come from a stateless seed in the state.",
        tff.aggregators.HadamardTransformFactory(),
        atol=1e-5,
    )


def reservoir_sample() -> Case:
    return _aggregator(
        "Reservoir sampling of 2 among 4 clients. Must hold: the result's rows are the vectors of "
        "two different clients.",
        tff.aggregators.UnweightedReservoirSamplingFactory(2),
        deterministic=False,
    )


def hierarchical_histogram() -> Case:
    process = tff.analytics.build_hierarchical_histogram_process(
        0.0, 8.0, 4, max_records_per_user=9
    )

    # The state also holds a timestamp, which no second run can match.
    @tff.federated_computation(process.next.type_signature.parameter[1])
    def histogram(data):
        return process.next(process.initialize(), data)[0][0]

    clients = [list(np.float32(values)) for values in ([0.5, 7, 3, 3.5], [9, 2], [6.5])]
    return Case(
        "tff.analytics's hierarchical histogram, without noise and with a secure sum.",
        histogram,
        [clients],
        num_clients=3,
    )


def heavy_hitters_iblt() -> Case:
    computation = tff.analytics.heavy_hitters.iblt.build_iblt_computation(
        capacity=10, string_max_bytes=6, max_words_per_user=4, max_heavy_hitters=3
    )

    # The last field is a timestamp, which no second run can match.
    @tff.federated_computation(computation.type_signature.parameter)
    def heavy_hitters(data):
        found = computation(data)
        return found.clients, found.heavy_hitters, found.heavy_hitters_counts, found.num_not_decoded

    return Case(
        "tff.analytics's heavy hitters: strings go through an invertible Bloom lookup table. "
        "Decoding breaks ties at random. Must hold: all is as recorded, except that the third word "
        "may be either of those that occur once.",
        heavy_hitters,
        [_word_batches()],
        num_clients=3,
        deterministic=False,
    )


def count_distinct() -> Case:
    return Case(
        "tff.analytics's HyperLogLog estimate of the number of distinct strings.",
        tff.analytics.count_distinct.create_federated_hyperloglog_computation(),
        [[[f"word{i}" for i in range(n, 2 * n)] for n in (20, 1, 12)]],
        num_clients=3,
    )


CASES = [
    aggregate_growing,
    sparse_sum,
    quantized_sum,
    hadamard_sum,
    reservoir_sample,
    hierarchical_histogram,
    heavy_hitters_iblt,
    count_distinct,
]
