"""TensorFlow code as a `CompiledComputation`."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from regraft.ast import CompiledComputation, Type
from regraft.errors import InvalidValueError, TypeMismatchError
from regraft.lowering.compiling import compile_function
from regraft.lowering.conventions import Convention
from regraft.lowering.leaves import Value, require_data
from regraft.lowering.private import with_autograph
from regraft.lowering.symbolic import present_symbolic, read_symbolic, type_of


def trace_graph(function: Callable[..., Any], convention: Convention) -> CompiledComputation:
    parameter = convention.parameter
    if parameter is not None:
        if parameter.has_placement:
            raise TypeMismatchError(
                f"TensorFlow code cannot take the placed type {parameter}; "
                "use federated_computation, or federated_map"
            )
        require_data(parameter, "the parameter of TensorFlow code")

    def run(argument: Value) -> tuple[Value, Type]:
        fields = () if parameter is None else [argument] if convention.whole else argument
        call = convention.spread(list(map(present_symbolic, fields, convention.types().values())))
        with tf.variable_creator_scope(_local_variable):
            result = require_result(with_autograph(function)(*call.args, **call.kwargs))
        declared = type_of(result, "result")
        return read_symbolic(result, declared, "result"), declared

    return compile_function(run, parameter)


def require_result(result: Any) -> Any:
    if result is None:
        raise InvalidValueError("the function returned None; a computation must return a value")
    return result


def _local_variable(create: Callable[..., Any], **options: Any) -> Any:
    """A variable that is made in the graph belongs to it, and starts afresh at each call."""
    if not tf.executing_eagerly():
        options["experimental_enable_variable_lifting"] = False
    return create(**options)
