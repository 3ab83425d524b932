"""Training: Keras layers and optimizers inside federated rounds."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from recording.case import Case

layers = tf.keras.layers
_VOCABULARY = 7
_BATCH_SIZES = ([3, 2], [4], [2, 3, 2])  # For each client.
_TOKENS = tf.TensorSpec([None, None], tf.int32)
_FEATURES = tf.TensorSpec([None, 4], tf.float32)
_LABELS = tf.TensorSpec([None], tf.int32)
_Draw = Callable[[np.random.Generator, int], np.ndarray]


def _tokens(random: np.random.Generator, size: int) -> np.ndarray:
    """Sentences of differing length, padded with zeros."""
    width = random.integers(3, 6)
    present = np.arange(width) < random.integers(1, width + 1, (size, 1))
    return (random.integers(1, _VOCABULARY, (size, width)) * present).astype(np.int32)


def _features(random: np.random.Generator, size: int) -> np.ndarray:
    return random.normal(size=(size, 4)).round(2).astype(np.float32)


def _rounds(draw: _Draw) -> list[Any]:
    random = np.random.default_rng(0)

    def batch(size: int) -> Any:
        return OrderedDict(x=draw(random, size), y=random.integers(0, 3, size, np.int32))

    return [[[batch(size) for size in sizes] for sizes in _BATCH_SIZES] for _ in range(2)]


def _classifier(inputs: tf.TensorSpec, hidden: list[Any]) -> tf.keras.Model:
    first = layers.InputLayer(inputs.shape[1:], dtype=inputs.dtype)
    return tf.keras.Sequential([first, *hidden, layers.Dense(3)])


def _fedavg(
    description: str, inputs: tf.TensorSpec, hidden: Callable[[], list[Any]], **options: Any
) -> Case:
    def model() -> tff.learning.models.VariableModel:
        return tff.learning.models.from_keras_model(
            _classifier(inputs, hidden()),
            loss=tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            input_spec=OrderedDict(x=inputs, y=_LABELS),
        )

    process = tff.learning.algorithms.build_weighted_fed_avg(
        model, tff.learning.optimizers.build_sgdm(0.1)
    )
    rounds = _rounds(_tokens if inputs is _TOKENS else _features)
    state = process.initialize()
    return Case(description, process.next, rounds, state, 3, rtol=1e-4, atol=1e-5, **options)


def fedavg_lstm() -> Case:
    return _fedavg(
        "Weighted FedAvg, an LSTM over an embedding; batches differ in size and in length.",
        _TOKENS,
        lambda: [layers.Embedding(_VOCABULARY, 3), layers.LSTM(2)],
    )


def fedavg_gru_masked() -> Case:
    return _fedavg(
        "Weighted FedAvg, a GRU over an embedding that masks padding.",
        _TOKENS,
        lambda: [layers.Embedding(_VOCABULARY, 3, mask_zero=True), layers.GRU(2)],
    )


def fedavg_batch_norm() -> Case:
    return _fedavg(
        "Weighted FedAvg with fused and plain batch normalization (non-trainable weights).",
        _FEATURES,
        lambda: [
            layers.Reshape((2, 2, 1)),
            layers.BatchNormalization(momentum=0.5),
            layers.Flatten(),
            layers.Dense(3, "tanh"),
            layers.BatchNormalization(momentum=0.5),
        ],
    )


def fedavg_dropout() -> Case:
    return _fedavg(
        "Weighted FedAvg with unseeded dropout. Must hold: all values are finite; the counts of "
        "examples and batches are as recorded; a second execution gives other weights.",
        _FEATURES,
        lambda: [layers.Dense(8, "tanh"), layers.Dropout(0.5)],
        deterministic=False,
    )


def keras_optimizer_slots() -> Case:
    def build() -> tf.keras.Model:
        return _classifier(_FEATURES, [layers.Dense(3, "tanh"), layers.BatchNormalization()])

    initial = tuple(build().get_weights())
    weights_type = tff.to_type(tuple((np.float32, weight.shape) for weight in initial))
    data_type = tff.SequenceType(OrderedDict(x=(np.float32, [None, 4]), y=(np.int32, [None])))

    @tff.tensorflow.computation(weights_type, data_type)
    def train(weights, batches):
        model, optimizer = build(), tf.keras.optimizers.legacy.Adam(0.01, epsilon=1e-3)
        loss = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)

        @tf.function
        def loop(weights, batches):
            for variable, weight in zip(model.weights, weights, strict=True):
                variable.assign(weight)
            for batch in batches:
                with tf.GradientTape() as tape:
                    error = loss(batch["y"], model(batch["x"], training=True))
                optimizer.minimize(error, model.trainable_variables, tape=tape)
            steps = tf.cast(optimizer.iterations, tf.float32)
            return tuple(tf.identity(variable) for variable in model.weights), steps

        return loop(weights, batches)

    @tff.federated_computation(
        tff.FederatedType(weights_type, tff.SERVER), tff.FederatedType(data_type, tff.CLIENTS)
    )
    def next_round(weights, data):
        trained, steps = tff.federated_map(train, (tff.federated_broadcast(weights), data))
        return tff.federated_mean(trained, steps), tff.federated_sum(steps)

    return Case(
        "Hand-written FedAvg whose clients use Keras's legacy Adam (slot variables, fused update "
        "ops) and whose server also averages batch normalization's moving statistics.",
        next_round,
        _rounds(_features),
        initial,
        num_clients=3,
        rtol=1e-4,
        atol=1e-5,
    )


def select_then_train() -> Case:
    table_type = tff.TensorType(np.float32, [6, 2])
    data_type = tff.SequenceType(OrderedDict(slot=(np.int32, [None]), y=(np.float32, [None, 2])))
    keys_type = tff.TensorType(np.int32, [3])

    @tff.tensorflow.computation(table_type, np.int32)
    def row(table, key):
        return table[key]

    @tff.tensorflow.computation(tff.SequenceType((np.float32, [2])), keys_type, data_type)
    def train(rows, keys, batches):
        local = tf.Variable(tf.zeros([3, 2]))

        @tf.function
        def loop(rows, batches):
            initial = tf.ensure_shape(rows.batch(3).get_single_element(), [3, 2])
            local.assign(initial)
            for batch in batches:
                with tf.GradientTape() as tape:
                    error = tf.reduce_mean((tf.gather(local, batch["slot"]) - batch["y"]) ** 2)
                gradient = tape.gradient(error, local)
                local.scatter_sub(tf.IndexedSlices(0.5 * gradient.values, gradient.indices))
            return local - initial

        return tf.scatter_nd(keys[:, None], loop(rows, batches), [6, 2])

    add = tff.tensorflow.computation(lambda table, change: table + change)

    @tff.federated_computation(
        tff.FederatedType(table_type, tff.SERVER),
        tff.FederatedType(OrderedDict(keys=keys_type, batches=data_type), tff.CLIENTS),
    )
    def next_round(table, data):
        rows = tff.federated_select(data["keys"], tff.federated_value(5, tff.SERVER), table, row)
        change = tff.federated_mean(tff.federated_map(train, (rows, data["keys"], data["batches"])))
        return tff.federated_map(add, (table, change)), change

    random = np.random.default_rng(1)

    def client(sizes: list[int]) -> Any:
        batches = [
            OrderedDict(
                slot=random.integers(0, 3, size, np.int32), y=_features(random, size)[:, :2]
            )
            for size in sizes
        ]
        return OrderedDict(keys=random.permutation(6)[:3].astype(np.int32), batches=batches)

    return Case(
        "Clients select rows of a table, train them with sparse updates, and send back the change.",
        next_round,
        [[client(sizes) for sizes in _BATCH_SIZES] for _ in range(2)],
        np.arange(12, dtype=np.float32).reshape(6, 2) / 8,
        num_clients=3,
    )


CASES = [
    fedavg_lstm,
    fedavg_gru_masked,
    fedavg_batch_norm,
    fedavg_dropout,
    keras_optimizer_slots,
    select_then_train,
]
