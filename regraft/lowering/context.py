"""What the lowering of an intrinsic can ask of the trace around it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from regraft.ast import FunctionType
from regraft.errors import LoweringError
from regraft.lowering.failures import mark
from regraft.lowering.leaves import Value


@dataclass(frozen=True)
class Function:
    """A function argument of an intrinsic. Each call emits its steps into the current graph."""

    call: Callable[[Value], Value]
    type_signature: FunctionType
    only_selects: bool


@dataclass(frozen=True)
class Context:
    """`clients` is their number. Under XLA, `compiled_graph` is the graph that is compiled."""

    clients: tf.Tensor
    compiled_graph: tf.Graph | None = None
    deferred: list[tuple[tf.Tensor, str, list[tf.Tensor]]] = field(default_factory=list)

    def require(self, condition: tf.Tensor, message: str, *details: tf.Tensor) -> Any:
        """Fails the run unless `condition` holds. Each `{}` in the message shows one detail.

        Ops that are made in the returned context wait for the check. XLA drops `Assert`, so under
        it the check is kept for the caller to make outside.
        """
        if self.compiled_graph is None:
            return tf.control_dependencies([emit_check(condition, message, details)])
        if self.compiled_graph is not tf.compat.v1.get_default_graph():
            raise LoweringError("jit_compile=True cannot keep its run-time check inside a loop")
        self.deferred.append((condition, message, list(details)))
        return tf.control_dependencies([])


def emit_check(condition: tf.Tensor, message: str, details: Any) -> tf.Operation:
    return tf.Assert(condition, [tf.strings.format(mark(message), list(details))])
