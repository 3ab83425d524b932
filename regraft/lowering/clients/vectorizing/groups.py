"""Parting clients into groups, and putting what the groups computed back in the clients' order.

Every tensor here has a row for each client. When all clients agree, no row is moved.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import tensorflow as tf

from regraft.lowering.clients.operations import Edge, select

Tensors: TypeAlias = list[tf.Tensor]


def by_groups(
    keys: Tensors,
    operands: Tensors,
    compute: Callable[[Tensors, Tensors, tf.Tensor], Tensors],
    results: Sequence[Edge],
) -> Tensors:
    """`compute(the group's keys, its rows of operands, its size)` for each distinct key."""
    count = tf.shape(keys[0])[0]
    clients = tf.range(count)
    flat = [key if key.shape.rank == 1 else tf.reshape(key, [count, -1]) for key in keys]

    def agreeing(leader: tf.Tensor) -> tf.Tensor:
        same = [tf.equal(key, tf.gather(key, leader)) for key in flat]
        rows = [each if each.shape.rank == 1 else tf.reduce_all(each, 1) for each in same]
        # The leader is in its own group even if its key is NaN.
        return tf.reduce_all(rows, 0) | tf.equal(clients, leader)

    first = agreeing(tf.constant(0))
    together = tf.reduce_all(first)

    def step(left: tf.Tensor, joined: Tensors) -> tuple[tf.Tensor, Tensors]:
        leader = tf.argmax(tf.cast(left, tf.int32), output_type=tf.int32)

        def part() -> Tensors:
            inside = agreeing(leader)
            members = tf.where(inside)
            return [inside, members, *(tf.gather(each, members[:, 0]) for each in operands)]

        whole = [first, tf.zeros([0, 1], tf.int64), *operands]
        inside, members, *rows = select(together, [part, lambda: whole])
        size = tf.where(together, count, tf.shape(members)[0])
        computed = compute([tf.gather(key, leader) for key in keys], rows, size)
        joined = select(together, [lambda: _put(joined, members, computed), lambda: computed])
        return left & ~inside, _shaped(joined, results)

    rows = tf.where(together, 0, count)
    empty = _shaped([tf.zeros([rows, *edge.shape], edge.dtype) for edge in results], results)
    start = tf.ones_like(first), empty
    _, joined = tf.while_loop(
        lambda left, _: tf.reduce_any(left),
        step,
        start,
        shape_invariants=(tf.TensorShape([None]), list(map(rows_shape, results))),
    )
    return list(joined)


def until_all_leave(
    going: tf.Tensor,
    state: Tensors,
    varies: Sequence[bool],
    step: Callable[[Tensors, tf.Tensor], tuple[tf.Tensor, Tensors]],
    shapes: Sequence[tf.TensorShape],
    results: int,
) -> Tensors:
    """A loop that each client leaves when its item of `going` is false.

    `step(state, number of clients)` gives the next `going` and state. Those who have left are
    taken out of the state. Gives the first `results` tensors of it as each client left them.
    """
    count = tf.shape(going)[0]
    vector = tf.TensorShape([None])

    def rows(state: Tensors, count: tf.Tensor) -> Tensors:
        pairs = zip(state[:results], varies, strict=False)
        return [each if varied else repeat(each, count) for each, varied in pairs]

    def stretch(clients: tf.Tensor, going: tf.Tensor, state: Tensors, final: Tensors) -> object:
        size = tf.size(clients)
        going, state = tf.while_loop(
            lambda going, _: tf.reduce_all(going),
            lambda _, state: step(state, size),
            (going, state),
            shape_invariants=(vector, list(shapes)),
        )

        def some_leave() -> Tensors:
            stay, leave = tf.where(going)[:, 0], tf.where(~going)[:, 0]
            left = rows(_take(state[:results], varies, leave), tf.size(leave))
            places = tf.gather(clients, leave)[:, None]
            kept = _take([clients, going, *state], [True, True, *varies], stay)
            return [*kept, *_put(final, places, left)]

        def all_leave() -> Tensors:
            return [clients[:0], going, *state, *rows(state, size)]

        at_once = tf.equal(size, count) & ~tf.reduce_any(going)
        clients, going, *rest = select(at_once, [some_leave, all_leave])
        return clients, going, rest[: len(state)], rest[len(state) :]

    final = rows(state, count)
    final_shapes = [vector.concatenate(each.shape[1:]) for each in final]
    *_, final = tf.while_loop(
        lambda clients, *_: tf.size(clients) > 0,
        stretch,
        (tf.range(count), going, state, final),
        shape_invariants=(vector, vector, list(shapes), final_shapes),
    )
    return list(final)


def repeat(tensor: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """A tensor that all clients share, with a row for each."""
    known = tensor.shape.is_fully_defined()
    shape = tensor.shape.as_list() if known else tf.shape(tensor)
    rows = tf.broadcast_to(tensor, tf.concat([[count], tf.cast(shape, tf.int32)], 0))
    rows.set_shape(tf.TensorShape([None]).concatenate(tensor.shape))
    return rows


def rows_shape(edge: Edge) -> tf.TensorShape:
    return tf.TensorShape([None]).concatenate(edge.shape)


def _shaped(tensors: Tensors, edges: Sequence[Edge]) -> Tensors:
    for tensor, edge in zip(tensors, edges, strict=True):
        tensor.set_shape(rows_shape(edge))
    return tensors


def _take(tensors: Tensors, varies: Sequence[bool], members: tf.Tensor) -> Tensors:
    pairs = zip(tensors, varies, strict=False)
    return [tf.gather(each, members) if varied else each for each, varied in pairs]


def _put(wholes: Tensors, places: tf.Tensor, parts: Tensors) -> Tensors:
    pairs = zip(wholes, parts, strict=True)
    return [
        whole if 0 in whole.shape[1:] else tf.tensor_scatter_nd_update(whole, places, part)
        for whole, part in pairs
    ]
