"""The loop over a chunk of clients, compiled by XLA, with the checks that XLA would leave out.

XLA drops assertions, clamps bad indices, and has answers of its own for some NaNs and for division
by zero. So the work also computes whether any of that happened, which is asserted outside it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from regraft.lowering.checks import emit_check
from regraft.lowering.clients.operations import (
    BRANCHES,
    DRAWS,
    LOOPS,
    Blocked,
    Op,
    Routine,
    is_stateful,
    select,
)
from regraft.lowering.clients.views import capacity
from regraft.lowering.graphs.control import truth

Tensors = list[tf.Tensor]

DOUBT = "XLA may have skipped a check, or met a NaN that it treats in its own way"


def compiled_loop(routine: Routine, count: tf.Tensor, captured: Sequence[tf.Tensor]) -> Tensors:
    """The stacked outputs of a routine of a client's number, for `count` clients."""
    for op in routine.all_ops():
        _require_supported(op)

    def compiled(count: tf.Tensor, empty: Tensors, captured: Tensors) -> Any:
        def step(client: tf.Tensor, sound: tf.Tensor, stacked: Tensors) -> Any:
            sound, *outputs = _run(routine, sound, [client, *captured])
            place = tf.reshape(client, [1, 1])
            pairs = zip(stacked, outputs, strict=True)
            return client + 1, sound, [tf.tensor_scatter_nd_update(s, place, [o]) for s, o in pairs]

        start = tf.constant(0, tf.int64), tf.constant(True), empty
        return tf.while_loop(lambda client, *_: client < count, step, start)[1:]

    rows = capacity(tf.cast(count, tf.int32))
    empty = [tf.zeros([rows, *edge.shape], edge.dtype) for edge in routine.outputs]
    function = tf.function(compiled, jit_compile=True, autograph=False)
    sound, stacked = function(count, empty, list(captured))
    with tf.control_dependencies([emit_check(sound, DOUBT, [])]):
        return [each[:count] for each in stacked]


def _require_supported(op: Op) -> None:
    kind = op.kind
    if "Dataset" in kind or "Iterator" in kind:
        raise Blocked(f"the work runs a tf.data pipeline ({kind})")
    if op.routines or kind == "Assert":
        return
    if kind.startswith("Stateless"):
        raise Blocked(f"XLA gives other numbers for {kind}")
    if kind in DRAWS and (op.source.get_attr("seed") or op.source.get_attr("seed2")):
        raise Blocked(f"XLA ignores the seed of {kind}")
    if is_stateful(kind) and kind not in DRAWS:
        raise Blocked(f"{kind} has state or effects of its own for each client")
    if kind != "Const" and any(edge.dtype == tf.string for edge in (*op.inputs, *op.outputs)):
        raise Blocked(f"XLA has no strings ({kind})")
    if kind not in _GUARDS and any(part in kind for part in _UNGUARDED):
        raise Blocked(f"XLA does not check the operands of {kind}")


def _run(routine: Routine, sound: tf.Tensor, inputs: Sequence[tf.Tensor]) -> Tensors:
    """Whether all is still sound, and then the outputs."""
    known = dict(zip(routine.inputs, inputs, strict=True))
    for op in routine.ops:
        given = [known[edge] for edge in op.inputs]
        if op.kind in LOOPS:
            sound, *outputs = _loop(op, sound, given)
        elif op.kind in BRANCHES:
            sound, *outputs = _branch(op, sound, given)
        else:
            if op.kind in _GUARDS and (holds := _GUARDS[op.kind](op, *given)) is not None:
                sound &= tf.reduce_all(holds)
            outputs = [] if op.kind == "Assert" else op.copy(given)
        for edge, tensor in zip(op.outputs, outputs, strict=True):
            if not tensor.shape.is_subtype_of(edge.shape):
                tensor.set_shape(edge.shape)
            known[edge] = tensor
    return [sound, *(known[edge] for edge in routine.outputs)]


def _branch(op: Op, sound: tf.Tensor, given: Tensors) -> Tensors:
    def runner(routine: Routine) -> Callable[[], Tensors]:
        return lambda: _run(routine, sound, given[1:])

    chosen = truth(given[0]) if op.kind.endswith("If") else given[0]
    return select(chosen, list(map(runner, op.routines)))


def _loop(op: Op, sound: tf.Tensor, given: Tensors) -> Tensors:
    """It stops at the first doubt, after which it might never end."""
    condition, body = op.routines

    def inputs(state: Sequence[tf.Tensor]) -> Tensors:
        held = dict(zip(op.carried, state, strict=True))
        return [held.get(position, tensor) for position, tensor in enumerate(given)]

    def tested(sound: tf.Tensor, values: Tensors) -> Tensors:
        sound, going = _run(condition, sound, values)
        return [sound, truth(going), *(values[position] for position in op.carried)]

    def step(sound: tf.Tensor, _: tf.Tensor, *state: tf.Tensor) -> Tensors:
        sound, *following = _run(body, sound, inputs(state))
        return tested(sound, following)

    shapes = [tf.TensorShape([])] * 2 + [body.inputs[position].shape for position in op.carried]
    sound, _, *final = tf.while_loop(
        lambda sound, going, *_: sound & going, step, tested(sound, given), shape_invariants=shapes
    )
    return [sound, *inputs(final)]


def _below(indices: tf.Tensor, limit: tf.Tensor) -> tf.Tensor:
    indices = tf.cast(indices, tf.int64)
    return (indices >= 0) & (indices < tf.cast(limit, tf.int64))


def _coordinates_fit(shape: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return _below(indices, shape[: tf.shape(indices)[-1]])


def _slice_fits(op: Op, values: tf.Tensor, begin: tf.Tensor, *rest: tf.Tensor) -> Any:
    """Only a slice that starts where the data says needs checking; XLA refuses a bad constant."""
    if tf.get_static_value(begin) is not None:
        return None
    shape = tf.shape(values, begin.dtype)
    if op.kind == "Slice":
        return (begin >= 0) & (begin + tf.maximum(rest[0], 0) <= shape)
    if op.source.get_attr("ellipsis_mask") or op.source.get_attr("new_axis_mask"):
        raise Blocked("XLA does not check the bounds of a slice with an ellipsis or a new axis")
    sizes = shape[: tf.size(begin)]
    return (begin >= -sizes) & (begin < sizes) & (rest[0] <= sizes)


def _has_no_nan(op: Op, *inputs: tf.Tensor) -> Any:
    floats = [each for each in inputs if each.dtype.is_floating]
    return [~tf.reduce_any(tf.math.is_nan(each)) for each in floats] or None


_UNGUARDED = ("Gather", "Scatter", "Segment", "Sparse", "Stitch", "Bincount", "Cholesky", "Matrix")
_GUARDS: dict[str, Callable[..., Any]] = {
    "Assert": lambda op, condition, *_: condition,
    "GatherV2": lambda op, values, indices, axis: _below(indices, tf.shape(values)[axis]),
    "ScatterNd": lambda op, indices, _, shape: _coordinates_fit(shape, indices),
    "SparseSoftmaxCrossEntropyWithLogits": lambda op, x, labels: _below(labels, tf.shape(x)[1]),
    "UnsortedSegmentSum": lambda op, _, ids, count: ids < tf.cast(count, ids.dtype),
    "Pow": lambda op, _, power: power >= 0 if power.dtype.is_integer else None,
    **dict.fromkeys(("Slice", "StridedSlice"), _slice_fits),
    **dict.fromkeys(
        ("GatherNd", "TensorScatterAdd", "TensorScatterSub", "TensorScatterUpdate"),
        lambda op, values, indices, *_: _coordinates_fit(tf.shape(values), indices),
    ),
    **dict.fromkeys(
        ("Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod"),
        lambda op, _, divisor: tf.not_equal(divisor, 0) if divisor.dtype.is_integer else None,
    ),
    **dict.fromkeys(
        ("ArgMax", "ArgMin", "ClipByValue", "Max", "MaxPool", "Maximum", "Min", "Minimum", "Relu"),
        _has_no_nan,
    ),
    **dict.fromkeys(("Relu6", "TopKV2"), _has_no_nan),
}
