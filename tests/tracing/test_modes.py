"""Both wrappers as a wrapper, a decorator and a polymorphic function."""

import collections
import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft import CLIENTS, federated_computation, tf_computation
from regraft.ast import CompiledComputation, FederatedType, Lambda

both = pytest.mark.parametrize("wrap", [tf_computation, federated_computation])


def test_tf_wrapper():
    foo = tf_computation(lambda x: x > 10, tf.int32)
    assert str(foo.type_signature) == "(int32 -> bool)"
    assert isinstance(foo, regraft.Computation)
    assert isinstance(foo.node, CompiledComputation)
    assert (foo(11), foo(10)) == (True, False)
    bar = tf_computation(lambda: tf.constant(10))
    assert str(bar.type_signature) == "( -> int32)"
    assert bar() == 10
    assert regraft.experimental_tf_fn_computation is tf_computation


def test_tf_decorator():
    @tf_computation(tf.int32)
    def foo(x):
        """Whether it is large."""
        return x > 10

    @tf_computation
    def bar():
        return tf.constant(10)

    assert (str(foo.type_signature), str(bar.type_signature)) == ("(int32 -> bool)", "( -> int32)")
    assert foo(11) and bar() == 10
    assert (foo.__name__, foo.__doc__) == ("foo", "Whether it is large.")


def test_tf_polymorphic():
    @tf_computation
    def foo(x, y):
        return x > y

    assert not foo(1, 2)
    assert foo(0.5, 0.3)


def test_federated_wrapper():
    foo = federated_computation(lambda x: tf_computation(lambda y: y > 10)(x), tf.int32)
    assert str(foo.type_signature) == "(int32 -> bool)"
    assert isinstance(foo.node, Lambda)
    assert (foo(11), foo(10)) == (True, False)
    bar = federated_computation(lambda: tf.constant(10))
    assert str(bar.type_signature) == "( -> int32)"
    assert bar() == 10


def test_federated_decorator():
    @federated_computation(FederatedType(tf.float32, CLIENTS))
    def mean(x):
        return regraft.federated_mean(x)

    @federated_computation
    def ten():
        return regraft.federated_value(10, regraft.SERVER)

    assert str(mean.node) == (
        "(mean_arg -> (let fc_mean_symbol_0=federated_mean(mean_arg) in fc_mean_symbol_0))"
    )
    assert mean([1.0, 2.0, 6.0]) == 3.0
    assert (str(ten.type_signature), ten()) == ("( -> int32@SERVER)", 10)


def test_federated_polymorphic():
    @federated_computation
    def foo(x, y):
        return regraft.generic_plus(x, y)

    assert foo(1, 2) == 3
    assert foo(0.5, 0.3) == pytest.approx(0.8)


@both
def test_a_wrapper_may_stand_above_other_decorators(wrap):
    def twice(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs), function(*args, **kwargs)

        return wrapper

    @wrap(tf.int32, tf.bool)
    @twice
    def second(x, y):
        return y

    assert str(second.type_signature) == "(<x=int32,y=bool> -> <bool,bool>)"
    assert second(y=True, x=1) == (True, True)


@both
def test_a_decorator_underneath_may_supply_an_argument(wrap):
    def with_ten(function):
        return functools.wraps(function)(lambda x: function(x, 10))

    pair = with_ten(lambda x, y: (x, y))
    assert wrap(pair, tf.int32)(1) == wrap(pair)(1) == (1, 10)


@both
def test_a_wrapper_may_stand_above_classmethod(wrap):
    class Base:
        size = 1

        @wrap(tf.int32)
        @classmethod
        def typed(cls, x):
            return x, cls.size

        @wrap
        @classmethod
        def bare(cls):
            return cls.size

    class Derived(Base):
        size = 2

    assert (Base.typed(0), Derived().typed(0), Derived.bare()) == ((0, 1), (0, 2), 2)
    assert Base.typed is Base().typed


@both
def test_a_polymorphic_function_is_traced_once_for_each_type(wrap):
    traces = []

    @wrap
    def foo(x, y):
        traces.append(1)
        return y, x

    assert [foo(1, 2), foo(3, y=4), foo(y=np.int32(6), x=tf.constant(5))] == [
        (2, 1),
        (4, 3),
        (6, 5),
    ]
    assert len(traces) == 1
    assert [foo(0.5, 0.25), foo(1.0, 2.0), foo(7, 8)] == [(0.25, 0.5), (2.0, 1.0), (8, 7)]
    assert len(traces) == 2
    assert foo.fn_for_argument_type(tf.int32, tf.int32)(1, 2) == (2, 1)
    assert len(traces) == 2


@both
def test_containers_tell_polymorphic_traces_apart(wrap):
    identity = wrap(lambda x: x)
    Point = collections.namedtuple("Point", "a")
    for value in ({"a": 1}, Point(1), collections.OrderedDict(a=1), [1], (1,)):
        assert type(identity(value)) is type(value)


@both
def test_threads_share_one_trace(wrap):
    traces = []

    @wrap
    def first(x, y):
        traces.append(1)
        return x

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(first, range(8), range(8))) == list(range(8))
    assert len(traces) == 1
