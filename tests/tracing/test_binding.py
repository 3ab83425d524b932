"""Calls bind by the function's signature, and `function_spec` says how."""

import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import regraft
from regraft import federated_computation, tf_computation
from regraft.errors import TypeMismatchError

both = pytest.mark.parametrize("wrap", [tf_computation, federated_computation])
decode = tf.__internal__.saved_model.decode_proto


@both
@pytest.mark.parametrize(
    ("function", "types", "parameter"),
    [
        (lambda x: x, (int, bool), "<int32,bool>"),
        (lambda y, x: x, (int, bool), "<y=int32,x=bool>"),
        (lambda y, x: x, ((int, bool),), "<y=int32,x=bool>"),
        (lambda y, x: x, ({"x": int, "y": bool},), "<x=int32,y=bool>"),
        (lambda x, y=1: x, (int,), "int32"),
        (lambda x, y=1: x, ({"a": int, "b": int},), "<a=int32,b=int32>"),
        (lambda x, /, *, y: x, (int, bool), "<x=int32,y=bool>"),
        (lambda x, y=1, *, z: x, (int, bool), "<x=int32,z=bool>"),
        (lambda x, *rest: rest, (int, bool, str), "<x=int32,bool,str>"),
        (lambda **named: named, ({"b": int, "a": bool},), "<b=int32,a=bool>"),
    ],
)
def test_the_parameter_type(wrap, function, types, parameter):
    assert str(wrap(function, *types).type_signature.parameter) == parameter


@both
def test_defaults_and_keyword_only_parameters(wrap):
    def function(a, b=2, *, c=3):
        return a, b, c

    for computation in (wrap(function, int, int, int), wrap(function)):
        assert computation(1) == (1, 2, 3)
        assert computation(1, c=5) == (1, 2, 5)
        assert computation(c=5, b=4, a=1) == (1, 4, 5)
        with pytest.raises(TypeMismatchError, match="too many"):
            computation(1, 2, 3)
        with pytest.raises(TypeMismatchError, match=r"missing.*'a'"):
            computation(b=1)
    assert wrap(function, int)(1) == (1, 2, 3)
    with pytest.raises(TypeMismatchError, match="'b' was given no type"):
        wrap(function, int)(1, 2)


@both
def test_one_argument_may_be_the_whole_parameter(wrap):
    pair = wrap(lambda b, a=0: (b, a), int, int)
    assert pair((5, 1)) == pair({"a": 1, "b": 5}) == pair(5, 1) == (5, 1)
    named = wrap(lambda y, x: (y, x), {"x": int, "y": int})
    assert named(1, 2) == named(x=2, y=1) == (1, 2)
    whole = wrap(lambda x: x[1], int, int)
    assert whole(1, 2) == whole((1, 2)) == whole(x=[1, 2]) == 2
    with pytest.raises(TypeMismatchError, match="a: expected int32"):
        pair(1, "one")


def test_the_spec_is_the_one_that_tensorflow_saves(tmp_path):
    def function(x, y=2.0, *, name="n"):
        return x["a"] * y

    specs = ({"a": tf.TensorSpec([None])}, tf.TensorSpec([]))
    module = tf.Module()
    module.function = tf.function(function, input_signature=specs, jit_compile=False)
    tf.saved_model.save(module, tmp_path)
    model = saved_model_pb2.SavedModel.FromString((tmp_path / "saved_model.pb").read_bytes())
    nodes = model.meta_graphs[0].object_graph_def.nodes
    (saved,) = [node.function.function_spec for node in nodes if node.HasField("function")]
    ours = tf_computation(module.function).function_spec
    assert type(ours) is type(saved)
    assert tuple(decode(ours.fullargspec)) == tuple(decode(saved.fullargspec))
    assert decode(ours.input_signature) == specs
    assert (ours.is_method, ours.jit_compile) == (saved.is_method, saved.jit_compile)


@pytest.mark.parametrize(
    ("text", "arguments", "signature"),
    [
        ("( -> 1)", {}, ()),
        ("(x:int32@SERVER -> x)", {"arg": 1}, (tf.TensorSpec([], tf.int32),)),
        ("(x:<bool,n=bool> -> x)", {"arg0": True, "n": False}, (tf.TensorSpec([], tf.bool),) * 2),
        ("(x:<a={int32}@CLIENTS> -> x)", {"a": [1]}, None),
    ],
)
def test_a_loaded_program_binds_as_its_spec_says(text, arguments, signature):
    computation = regraft.lower(regraft.parse(text))
    spec = computation.function_spec
    assert decode(spec.fullargspec).args == list(arguments)
    assert decode(spec.input_signature) == signature
    assert computation(**arguments) == computation(*arguments.values())


@both
def test_none_is_the_same_as_a_default_of_none(wrap):
    last = wrap(lambda x, y=None, z=0: (x if y is None else y, z))
    assert (last(1, None, 5), last(1, 2)) == ((1, 5), (2, 0))


def test_a_default_that_tensorflow_cannot_encode_is_shown():
    spec = tf_computation(lambda x, modulus=2**70: x, int).function_spec
    assert decode(spec.fullargspec).defaults == (str(2**70),)
