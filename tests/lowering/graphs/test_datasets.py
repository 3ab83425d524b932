import pytest
import tensorflow as tf

from regraft.lowering.graphs import embed
from tests.lowering.graphs.helpers import (
    VECTOR,
    VECTORS,
    Batches,
    assert_runs_as_in_tff,
    assert_same,
    cases,
    in_session,
    message_of,
    ops_of,
    payload_of,
    traced,
)

ROWS = ([1.0, 2.0], [3.0], [-4.0, 5.0, 6.0], [7.0])


def digits(dataset):
    return dataset.reduce(0.0, lambda total, row: total * 3 + tf.reduce_sum(row))


def mapped_and_filtered(dataset):
    return digits(
        dataset.map(lambda row: row + 1, num_parallel_calls=2).filter(lambda row: tf.size(row) != 3)
    )


def scanned_while_small(dataset):
    sums = dataset.scan(0.0, lambda total, row: (total + row[0], row + total))
    return digits(sums.take_while(lambda row: row[0] > 0)), digits(sums)


def growing_state(dataset):
    def concatenate(items, row):
        return tf.concat([items, row], 0)

    return dataset.reduce(tf.zeros([0]), concatenate)


def for_loop_with_variable(dataset):
    seen = tf.Variable(0.0)

    @tf.function
    def run():
        total = 0.0
        for row in dataset:
            total += seen.assign_add(row[0])
            if tf.size(row) == 3:
                break
        return total, seen.read_value()

    return run()


def iterator_loop(dataset):
    @tf.function
    def run():
        total = 0.0
        for _ in tf.range(2):
            for row in iter(dataset):
                total = total * 2 + row[0]
        return total

    return run()


def iterator_resumed_after_break(dataset):
    @tf.function
    def run():
        rows, total = iter(dataset), 0.0
        for row in rows:
            total += row[0]
            if total > 3:
                break
        for row in rows:
            total *= row[0]
        return total, rows.get_next_as_optional().has_value()

    return run()


def counted(dataset):
    return dataset.reduce(0, lambda count, _: count + 1)


def rebatched(dataset):
    return digits(dataset.unbatch().shuffle(4, seed=3).batch(2).map(tf.square).repeat(2).take(5))


def iterator_over_pipeline(dataset):
    @tf.function
    def run():
        total = 0.0
        for row in iter(dataset.map(tf.abs).unbatch().padded_batch(3).prefetch(1)):
            total = total * 2 + row[0]
        return total

    return run()


def table_in_map(dataset):
    pairs = tf.lookup.KeyValueTensorInitializer([1, 3], [10.0, 30.0])
    table = tf.lookup.StaticHashTable(pairs, -1.0)
    found = dataset.map(lambda row: table.lookup(tf.cast(row, tf.int32)))
    return digits(found), digits(found.unbatch())


def counts_in_mutable_table(dataset):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, 0)

    def count(total, row):
        key = tf.strings.as_string(tf.size(row))
        table.insert(key, table.lookup(key) + 1)
        return total + table.lookup(key)

    return tf.function(lambda: (dataset.reduce(0, count), table.lookup(["1", "2"]), table.size()))()


def nested_datasets(dataset):
    windows = dataset.unbatch().window(2)
    return windows.reduce(0.0, lambda total, window: total * 2 + digits(window))


def sparse_and_ragged_elements(dataset):
    pairs = dataset.map(lambda row: (tf.sparse.from_dense(row), tf.RaggedTensor.from_tensor([row])))
    return pairs.skip(1).reduce(
        0.0, lambda total, pair: total + pair[0].values[0] + tf.reduce_sum(pair[1])
    )


WITHOUT_DATASETS = [
    digits,
    mapped_and_filtered,
    scanned_while_small,
    growing_state,
    for_loop_with_variable,
    iterator_loop,
    iterator_resumed_after_break,
    counted,
]
WITH_DATASETS = [
    rebatched,
    iterator_over_pipeline,
    table_in_map,
    counts_in_mutable_table,
    nested_datasets,
    sparse_and_ragged_elements,
]


@cases(WITHOUT_DATASETS + WITH_DATASETS)
def test_datasets_behave_as_in_tff(build, route):
    assert_runs_as_in_tff(payload_of(build, VECTORS), Batches(*ROWS))
    route()


@cases(WITHOUT_DATASETS)
def test_replay_loops_over_rows_even_if_there_are_none(build):
    function = assert_runs_as_in_tff(payload_of(build, VECTORS), Batches())
    assert not [op for op in ops_of(function) if "Dataset" in op or "Iterator" in op]


@cases([scanned_while_small, for_loop_with_variable, iterator_resumed_after_break])
def test_a_sequence_may_come_as_a_variant(build, obstacles):
    payload = payload_of(build, VECTORS)
    function = tf.function(lambda: embed(payload, [Batches(*ROWS).variant()]), autograph=False)
    assert_same(function(), in_session(payload, Batches(*ROWS)))
    assert not obstacles()


@pytest.mark.parametrize("read", [digits, iterator_loop])
@pytest.mark.parametrize("wrap", [lambda build: build, tf.function], ids=["graph", "function"])
def test_every_pass_over_a_seeded_shuffle_has_the_order_that_it_has_in_tff(read, wrap, route):
    def build(dataset):
        shuffled = dataset.shuffle(4, seed=3).repeat(2).map(lambda row: row + 1)
        return tf.function(lambda rows: (read(rows), read(rows)))(shuffled)

    assert_runs_as_in_tff(payload_of(wrap(build), VECTORS), Batches(*ROWS))
    route()


def test_an_iterator_loop_leaves_no_branch():
    assert not {"If", "StatelessIf"} & ops_of(
        traced(payload_of(iterator_loop, VECTORS), Batches(*ROWS))
    )


def test_reading_past_the_end_fails(route):
    payload = payload_of(tf.function(lambda dataset: next(iter(dataset))), VECTORS)
    assert_runs_as_in_tff(payload, Batches(*ROWS))
    with pytest.raises(tf.errors.OpError, match="End of sequence"):
        traced(payload, Batches())()
    route()


def test_a_variable_inside_a_real_dataset_is_imported_and_leaves_no_trace_of_replay(obstacles):
    def build(dataset):
        scale = tf.Variable(2.0)
        return digits(dataset), digits(dataset.map(lambda row: row * scale).unbatch())

    function = assert_runs_as_in_tff(payload_of(build, VECTORS), Batches(*ROWS))
    assert "is needed at run time" in obstacles()[0]
    assert not {"While", "StatelessWhile"} & ops_of(function)


def test_a_returned_dataset_keeps_its_table_and_feeds_another_graph(route):
    def produce(dataset):
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [5.0]), 1.0)
        return dataset.map(lambda row: table.lookup(tf.cast(row, tf.int32)))

    first, second = payload_of(produce, VECTORS), payload_of(digits, VECTORS)
    function = tf.function(lambda: embed(second, embed(first, [Batches(*ROWS)])), autograph=False)
    assert_same(function(), [((6 * 3 + 1) * 3 + 3) * 3 + 1])
    route()


def test_a_returned_dataset_survives_the_default_rewrites_of_tf_data(route):
    def build(dataset):
        pairs = dataset.map(lambda row: (row, tf.size(row))).filter(lambda row, size: size < 3)
        return pairs.map(
            lambda row, size: (tf.cond(size > 1, lambda: row[1], lambda: 0.0), size)
        ).batch(2)

    (variant,) = traced(payload_of(build, VECTORS), Batches(*ROWS))()
    specs = (VECTOR, tf.TensorSpec([None], tf.int32))
    batches = tf.data.experimental.from_variant(variant, specs).as_numpy_iterator()
    assert [[each.tolist() for each in batch] for batch in batches] == [
        [[2, 0], [2, 1]],
        [[0], [1]],
    ]
    route()


@pytest.mark.parametrize("copies", [1, 2])
def test_a_sequence_may_be_bound_as_a_serialized_graph(copies, route):
    def build(text):
        variant = tf.raw_ops.DatasetFromGraph(graph_def=text if copies == 1 else tf.identity(text))
        doubled = tf.data.experimental.from_variant(variant, VECTOR).map(lambda row: row * 2)
        variant = tf.data.experimental.to_variant(doubled)
        return tf.raw_ops.DatasetToGraphV2(input_dataset=variant)

    message = message_of(build, tf.TensorSpec([], tf.string))
    for binding in (message.parameter.struct.element[0], message.result.struct.element[0]):
        binding.sequence.graph_def_tensor_name = binding.tensor.tensor_name
    (variant,) = traced(message.SerializeToString(), Batches([1.0], [2.0, 3.0]))()
    rows = tf.data.experimental.from_variant(variant, VECTOR)
    assert [row.tolist() for row in rows.as_numpy_iterator()] == [[2.0], [4.0, 6.0]]
    route()
