"""What `federated_computation` makes of intrinsics, selections, constants and nested functions."""

import inspect

import numpy as np
import pytest
import tensorflow as tf

import regraft as rg
from regraft import SERVER, federated_computation, tf_computation
from regraft.ast import FederatedType, FunctionType, SequenceType, free_names, validate
from regraft.errors import MissingFieldError, ScopeError, TypeMismatchError
from tests.terms import clients
from tests.tracing.programs import PROGRAMS

AT_SERVER = FederatedType(np.int32, SERVER)


def leaves(value):
    if isinstance(value, dict | tuple | list):
        parts = value.values() if isinstance(value, dict) else value
        return [leaf for part in parts for leaf in leaves(part)]
    return [value]


@pytest.mark.parametrize("function", PROGRAMS)
def test_programs(function):
    types, argument, expected = PROGRAMS[function]
    computation = federated_computation(function, *types)
    validate(computation.node)
    assert rg.from_proto(rg.to_proto(computation.node)) == computation.node
    assert leaves(computation(argument)) == expected


def test_the_remaining_intrinsics():
    @federated_computation(AT_SERVER, clients((np.int32, [1])))
    def program(x, keys):
        shared = rg.federated_map_all_equal(tf.negative, rg.federated_broadcast(x))
        ones = rg.federated_eval_at_clients(lambda: 1)
        at_server = rg.federated_eval_at_server(lambda: 2), rg.federated_value_at_server(3)
        return [
            shared,
            rg.federated_zip_at_clients([ones, rg.federated_value_at_clients("a")]),
            rg.federated_apply(tf.multiply, rg.federated_zip_at_server(at_server)),
            rg.federated_secure_select(keys, 9, x, tf.add),
            rg.sequence_sum(tf.data.Dataset.range(4)),
            rg.generic_multiply(2, rg.generic_plus(rg.generic_zero(np.float32), 4)),
            rg.generic_divide(7, 2),
        ]

    assert program(5, [[1]]) == [-5, [[1, b"a"]], 6, [[6]], 6, 8.0, 3.5]


def test_selections_from_an_unplaced_struct():
    @federated_computation({"a": int, "b": int, "node": int})
    def program(x):
        first, *_ = x
        return first, x.node, x["b"], x[-1], x[::-2], len(x)

    assert program(a=1, b=2, node=3) == (1, 3, 2, 3, {"node": 3, "a": 1}, 3)


def test_a_call_zips_and_gives_constants_their_types():
    mean = federated_computation(rg.federated_mean, clients({"b": float, "a": float}))
    dot = tf_computation(lambda x, y: tf.tensordot(x, y, 1), (float, [None]), (float, [2]))
    count = tf_computation(lambda data: data.reduce(0, lambda n, _: n + 1), SequenceType(float))

    @federated_computation(clients(float), clients(float))
    def program(a, b):
        return mean({"a": a, "b": b}), dot([1, 2], y=np.float32([3, 4])), count([1, 2, 3])

    assert program([1.0], [2.0]) == ({"b": 2.0, "a": 1.0}, 11.0, 3)


def test_a_mapped_function_takes_fields_by_name_and_keeps_its_defaults():
    minus = tf_computation(lambda a, b=10: a - b, int, int)

    @federated_computation(clients(int), clients(int))
    def program(x, y):
        return rg.federated_map(minus, {"b": x, "a": y}), rg.federated_map(minus, x)

    assert program([1], [5]) == ([4], [-9])


def test_a_call_is_made_once_and_two_calls_twice():
    draw = tf_computation(lambda: tf.random.uniform([], dtype=tf.float64))
    first, again, other = federated_computation(lambda: (*[draw()] * 2, draw()))()
    assert first == again != other


def test_nested_namesakes_do_not_capture():
    @federated_computation(int)
    def f(x):
        doubled = rg.generic_plus(x, x)

        @federated_computation(int)
        def f(y):
            return x, doubled, rg.generic_plus(y, 1)

        return federated_computation(lambda: f(10))()

    assert not free_names(f.node)
    assert f(1) == (1, 2, 11)


def test_functions_are_values():
    @federated_computation(FunctionType(int, int), int)
    def twice(function, x):
        return function(function(x))

    square = tf_computation(lambda x: x * x, int)
    assert federated_computation(lambda: twice(square, 3))() == 81


def test_decorating_does_not_lower():
    computation = federated_computation(lambda x: x, int)
    assert "tf_function" not in vars(computation)
    assert computation(1) == 1
    assert computation.tf_function.experimental_get_tracing_count() == 1


def test_a_type_error_points_at_the_line():
    with pytest.raises(TypeMismatchError) as caught:

        @federated_computation(clients(int))
        def program(x):
            total = rg.federated_sum(x)
            return rg.federated_mean(total)

    lines, start = inspect.getsourcelines(test_a_type_error_points_at_the_line)
    line = start + next(n for n, text in enumerate(lines) if "federated_mean" in text)
    assert str(caught.value).startswith(f"{__file__}:{line}: federated_mean")


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (lambda x: 1 if x.n else 2, TypeMismatchError, "cannot branch"),
        (lambda x: x.n == 1, TypeMismatchError, "not a tensor"),
        (lambda x: x.n + 1, TypeMismatchError, "not a tensor"),
        (lambda x: ~x.n, TypeMismatchError, "not a tensor"),
        (lambda x: x.n @ x.n, TypeMismatchError, "not a tensor"),
        (lambda x: tf.square(x.n), TypeMismatchError, "not a tensor"),
        (lambda x: x.missing, MissingFieldError, "no field named 'missing'"),
        (lambda x: x[3], MissingFieldError, "no field at index 3"),
        (lambda x: x[x.n], TypeMismatchError, "Python str, int or slice"),
        (lambda x: x.n[0], TypeMismatchError, "not a struct"),
        (lambda x: x.n(), TypeMismatchError, "not a function"),
        (lambda x: rg.federated_zip((x.c, x.s)), TypeMismatchError, "one placement"),
        (lambda x: rg.federated_sum(x.n), TypeMismatchError, "takes a placed value"),
        (lambda x: rg.federated_map(3, x.c), TypeMismatchError, "expected a function"),
        (lambda x: rg.federated_value(1, "server"), TypeMismatchError, "CLIENTS or SERVER"),
        (lambda x: rg.federated_secure_sum(x.c, (1, 2)), TypeMismatchError, "one integer"),
        (lambda x: rg.sequence_map(abs, x.n), TypeMismatchError, "takes a sequence"),
        (lambda x: tf_computation(abs, int)(x.c), TypeMismatchError, "federated_map"),
        (lambda x: tf_computation(abs)(x.c), TypeMismatchError, "federated_map"),
        (lambda x: tf_computation(lambda: x.n), TypeMismatchError, "TensorFlow code"),
        (lambda x: rg.federated_map(tf_computation(abs, float), x.c), TypeError, "expected float"),
    ],
)
def test_refusals(body, error, message):
    with pytest.raises(error, match=rf"(?s)test_federated_code.py:\d+: .*{message}"):
        federated_computation(body, {"n": int, "c": clients(int), "s": AT_SERVER})


def test_what_leaks_from_a_trace_is_refused():
    leaked = []

    def f(x):
        leaked.extend([x, federated_computation(lambda: x)])
        return x

    federated_computation(f, int)
    value, capturing = leaked

    def f(x):
        return capturing()

    for attempt in (lambda: federated_computation(f, int), lambda: rg.generic_plus(value, 1)):
        with pytest.raises(ScopeError, match="used outside `f`"):
            attempt()
    with pytest.raises(ScopeError, match="inside a federated_computation"):
        rg.federated_value(1, SERVER)


def test_a_plain_callable_may_use_intrinsics():
    @federated_computation(clients(SequenceType(int)))
    def program(data):
        totals = rg.federated_map(rg.sequence_sum, data)
        return rg.federated_map(lambda x: rg.generic_plus(x, x), totals)

    assert program([[1, 2], [5]]) == [6, 10]


def test_a_fold_is_declared_without_the_names_that_tff_refuses():
    program = federated_computation(lambda s: rg.sequence_reduce(s, 0, tf.add), SequenceType(int))
    ((_, call),) = program.node.result.locals
    assert str(call.function.type_signature) == "(<int32*,int32,(<int32,int32> -> int32)> -> int32)"


def test_a_modulus_may_be_too_large_for_the_values():
    program = federated_computation(
        lambda x: rg.federated_secure_modular_sum(x, 200), clients(np.int8)
    )
    assert program([-1, -100]) == 99
