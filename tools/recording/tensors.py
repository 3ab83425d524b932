"""Tensors of uncommon dtypes and shapes, and graphs that check their input."""

from collections import OrderedDict

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from recording.case import Case


def uncommon_dtypes() -> Case:
    member = OrderedDict(
        half=(np.float16, [2]),
        double=np.float64,
        byte=(np.uint8, [None]),
        small=np.int8,
        long=np.int64,
        flag=(np.bool_, [2]),
    )

    @tff.tensorflow.computation(member)
    def work(x):
        return OrderedDict(
            half=x["half"] * 2,
            double=x["double"] / 3,
            byte=tf.bitwise.invert(x["byte"]),
            small=-x["small"],
            long=x["long"] * 3,
            flag=tf.logical_not(x["flag"]),
            peak=tf.reduce_max(tf.bitwise.invert(x["byte"])),
        )

    @tff.federated_computation(tff.FederatedType(member, tff.CLIENTS))
    def reduce(data):
        local = tff.federated_map(work, data)
        return OrderedDict(
            local=local,
            sums=tff.federated_sum(local[:2]),
            wrapped=tff.federated_sum(local["peak"]),
            long=tff.federated_sum(local["long"]),
            mean=tff.federated_mean(local["double"]),
            least=tff.federated_min(local["small"]),
        )

    clients = [
        OrderedDict(
            half=np.float16([n / 4, -n]),
            double=np.float64(n + 1e-12),
            byte=np.arange(n, 2 * n, dtype=np.uint8),
            small=np.int8(40 * n),
            long=np.int64(2**55 + n),
            flag=np.array([n > 1, n > 2]),
        )
        for n in (1, 2, 3)
    ]
    return Case(
        "float16, float64, uint8, int8, int64 and bool at clients and in sums; uint8 wraps.",
        reduce,
        [clients],
        num_clients=3,
        rtol=1e-14,
        atol=0.0,
    )


def complex_values() -> Case:
    @tff.tensorflow.computation(tff.TensorType(np.complex64, [4]))
    def spectrum(signal):
        return tf.signal.fft(signal), tf.cast(tf.math.conj(signal[0]), tf.complex128)

    @tff.federated_computation(tff.FederatedType((np.complex64, [4]), tff.CLIENTS))
    def total(signals):
        spectra = tff.federated_map(spectrum, signals)
        return spectra, tff.federated_sum(spectra)

    signals = [np.complex64([1 + 2j, -1j, 0.5, 3]), np.complex64([0, 1, 1j, -2 - 2j])]
    return Case("A Fourier transform and sums of complex numbers.", total, [signals], num_clients=2)


def unknown_rank() -> Case:
    member = tff.to_type(OrderedDict(flat=(np.float32, [None]), shape=(np.int32, [None])))

    # TFF's runtime neither takes nor returns a tensor of unknown rank, so a graph makes one.
    @tff.tensorflow.computation(member)
    def fold(client):
        return tf.reshape(client["flat"], client["shape"])

    @tff.tensorflow.computation(tff.TensorType(np.float32, None))
    def measure(x):
        return OrderedDict(
            doubled=tf.reshape(x * 2, [-1]), shape=tf.shape(x), total=tf.reduce_sum(x)
        )

    @tff.federated_computation(tff.FederatedType(member, tff.CLIENTS))
    def measure_all(data):
        local = tff.federated_map(measure, tff.federated_map(fold, data))
        return local, tff.federated_sum(local["total"])

    clients = [
        OrderedDict(flat=np.arange(size, dtype=np.float32) + 1, shape=np.int32(shape))
        for size, shape in [(1, []), (6, [2, 3]), (0, [0, 1, 1])]
    ]
    return Case(
        "Tensors of unknown rank pass between graphs; the rank differs from client to client.",
        measure_all,
        [clients, clients[::-1]],
        num_clients=3,
    )


def tf_assert() -> Case:
    @tff.tensorflow.computation(tff.TensorType(np.float32, [None]))
    def logarithm(x):
        tf.debugging.assert_less(x, 0.0, "never checked")
        with tf.control_dependencies([tf.debugging.assert_positive(x, "x must be positive")]):
            return tf.reduce_sum(tf.debugging.check_numerics(tf.math.log(x), "log is not finite"))

    @tff.federated_computation(tff.FederatedType((np.float32, [None]), tff.CLIENTS))
    def total(data):
        return tff.federated_sum(tff.federated_map(logarithm, data))

    return Case(
        "A graph asserts that its input is positive ('x must be positive'); another assertion, "
        "which no result depends on, would fail and is not run.",
        total,
        [[np.float32([1, 2, 3]), np.float32([0.5])]],
        num_clients=2,
    )


CASES = [uncommon_dtypes, complex_values, unknown_rank, tf_assert]
