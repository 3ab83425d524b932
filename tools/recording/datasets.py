"""Sequences: tf.data pipelines, iterators, and elements that are not plain tensors."""

from collections import OrderedDict
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from recording.case import Case


def _at_each_client(work: tff.Computation) -> tff.Computation:
    @tff.federated_computation(tff.FederatedType(work.type_signature.parameter, tff.CLIENTS))
    def each(data):
        return tff.federated_map(work, data)

    return each


def _vectors(*rows: list[int]) -> list[np.ndarray]:
    return [np.array(row, np.int32) for row in rows]


def data_pipeline() -> Case:
    @tff.tensorflow.computation(tff.SequenceType((np.int32, [None])))
    def work(batches):
        padded = (
            batches.unbatch()
            .filter(lambda n: n % 3 > 0)
            .shuffle(4, seed=7)
            .repeat(2)
            .flat_map(lambda n: tf.data.Dataset.from_tensor_slices([n, n + 1]))
            .map(lambda n: tf.range(n % 4 + 1) * n)
            .padded_batch(3, padding_values=-1)
            .take(4)
        )
        # One reduction only: two would race for the shuffle's stream of seeds.
        sums = padded.map(lambda rows: tf.reduce_sum(rows * (tf.range(tf.shape(rows)[1]) + 1)))
        return sums.batch(3).reduce(tf.zeros([0], tf.int32), lambda *parts: tf.concat(parts, 0))

    return Case(
        "Each client runs unbatch, filter, seeded shuffle, repeat, flat_map, map, padded_batch, "
        "take and batch, and returns what came out, in order.",
        _at_each_client(work),
        [[_vectors([1, 2, 3], [4, 5], [7, 8, 10]), _vectors([3, 6]), _vectors([11], [], [2])]],
        num_clients=3,
    )


def data_combinators() -> Case:
    stream = tff.SequenceType(np.int64)

    @tff.tensorflow.computation(stream, stream, np.int64)
    def combine(left, right, factor):
        zero = tf.constant(0, tf.int64)
        joined = left.concatenate(right)
        return OrderedDict(
            zipped=tf.data.Dataset.zip((left, right.skip(1))).map(lambda a, b: a * factor + b),
            running=joined.scan(zero, lambda total, n: (total + n, total + n)).enumerate(),
            windows=joined.window(3, shift=2).flat_map(lambda window: window.batch(3)),
            mixed=left.interleave(tf.data.Dataset.range, cycle_length=2).cache().prefetch(1),
            grouped=joined.group_by_window(lambda n: n % 2, lambda _, group: group.batch(2), 2),
            length=left.reduce(zero, lambda count, _: count + 1),
        )

    return Case(
        "Two sequences through zip, skip, concatenate, scan, enumerate, window, interleave, cache, "
        "prefetch and group_by_window; a mapped function captures an argument.",
        combine,
        [
            (list(np.int64([3, 1, 2])), list(np.int64([5, 6, 7, 9])), np.int64(10)),
            ([], list(np.int64([4])), np.int64(-1)),
        ],
    )


def iterator_early_break() -> Case:
    @tff.tensorflow.computation(tff.SequenceType((np.int32, [None])))
    @tf.function
    def work(batches):
        total = 0
        iterator = iter(batches)
        for batch in iterator:
            total += tf.reduce_sum(batch)
            if total > 10:
                break
        following = iterator.get_next_as_optional()
        peeked = tf.reduce_sum(following.get_value()) if following.has_value() else -1
        steps = 0
        for batch in batches:
            if tf.equal(tf.size(batch), 1):
                break
            steps += 1
        return OrderedDict(total=total, peeked=peeked, steps=steps)

    return Case(
        "A loop over an iterator breaks early and the iterator is read again; a loop over the "
        "dataset itself also breaks.",
        _at_each_client(work),
        [[_vectors([1, 2], [4, 5], [7], [100, 1]), _vectors([1], [2, 3]), [], _vectors([50, 1])]],
        num_clients=4,
    )


def word_counts() -> Case:
    def split(line):
        return tf.strings.split(tf.strings.regex_replace(tf.strings.lower(line), "[,.]", ""))

    @tff.tensorflow.computation(tff.SequenceType(np.str_))
    def work(lines):
        counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)

        @tf.function
        def count(lines):
            buckets = tf.zeros([8], tf.int32)
            for line in lines:
                words = split(line)
                distinct, _, times = tf.unique_with_counts(words, tf.int64)
                counts.insert(distinct, counts.lookup(distinct) + times)
                hashes = tf.strings.to_hash_bucket_fast(words, 8)
                buckets += tf.math.unsorted_segment_sum(tf.ones_like(hashes, tf.int32), hashes, 8)
            # A table exports its entries in no fixed order; a dataset keeps first appearances.
            seen = lines.map(split).unbatch().unique()
            first = seen.batch(100).take(1).reduce(tf.constant([], tf.string), lambda _, all_: all_)
            return OrderedDict(
                words=first, counts=counts.lookup(first), size=counts.size(), buckets=buckets
            )

        return count(lines)

    @tff.federated_computation(tff.FederatedType(tff.SequenceType(np.str_), tff.CLIENTS))
    def count_words(data):
        local = tff.federated_map(work, data)
        return local, tff.federated_sum(local["buckets"])

    return Case(
        "Word counts per client with split, unique, hashing and a mutable hash table, which must "
        "start empty for each client and each run.",
        count_words,
        [
            [["The cat sat", "the cat, the hat."], ["naïve café café", "", "the end"], []],
            [["cat"], ["the the"], ["hat cat hat"]],
        ],
        num_clients=3,
    )


def sequence_nested_structs() -> Case:
    element = OrderedDict(
        z=OrderedDict(b=(np.float32, [None]), a=(np.int32, np.str_)), m=np.bool_, a=np.int64
    )

    @tff.tensorflow.computation(tff.SequenceType(element))
    def reshape(elements):
        return elements.filter(lambda e: e["m"]).map(
            lambda e: OrderedDict(
                y=(e["a"], OrderedDict(q=e["z"]["a"][1] + "!", p=e["z"]["a"][0])),
                x=tf.reduce_sum(e["z"]["b"]),
            )
        )

    @tff.tensorflow.computation(reshape.type_signature.result)
    def fold(elements):
        return elements.reduce(("", 0.0), lambda s, e: (s[0] + e["y"][1]["q"], 2 * s[1] + e["x"]))

    @tff.federated_computation(tff.FederatedType(tff.SequenceType(element), tff.CLIENTS))
    def both(data):
        reshaped = tff.federated_map(reshape, data)
        return reshaped, tff.federated_map(fold, reshaped)

    def make(n: int, keep: bool) -> Any:
        inner = OrderedDict(b=np.arange(n, dtype=np.float32), a=(np.int32(-n), f"w{n}"))
        return OrderedDict(z=inner, m=keep, a=np.int64(n) << 40)

    return Case(
        "Client sequences of nested structs, named out of sorted order and unnamed, passed from "
        "one graph to another and returned.",
        both,
        [[[make(3, True), make(1, False), make(0, True)], [make(2, False)], [make(4, True)]]],
        num_clients=3,
    )


def sequence_sparse_ragged() -> Case:
    @tff.tensorflow.computation(tff.SequenceType((np.int32, [None])))
    def work(rows):
        ragged = rows.ragged_batch(2)
        sparse = rows.sparse_batch(2, [4])
        return OrderedDict(
            lengths=ragged.reduce(
                tf.zeros([0], tf.int64), lambda seen, r: tf.concat([seen, r.row_lengths()], 0)
            ),
            columns=sparse.reduce(
                tf.zeros([4], tf.int32),
                lambda total, s: total + tf.reduce_sum(tf.sparse.to_dense(s), 0),
            ),
        )

    return Case(
        "Datasets of ragged and of sparse batches, made and reduced inside a client's graph.",
        _at_each_client(work),
        [[_vectors([1, 2], [], [3, 4, 5, 6]), [], _vectors([7], [8, 9])]],
        num_clients=3,
    )


CASES = [
    data_pipeline,
    data_combinators,
    iterator_early_break,
    word_counts,
    sequence_nested_structs,
    sequence_sparse_ragged,
]
