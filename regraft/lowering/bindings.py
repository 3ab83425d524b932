"""The tensors that a `TensorFlow` message binds to its parameter or its result."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from regraft.ast.wire import computation_pb2
from regraft.errors import LoweringError


class Leaf(NamedTuple):
    """A tensor of the graph. A sequence is a dataset variant, or a dataset's serialized graph."""

    kind: Literal["tensor", "variant", "graph_def"]
    name: str


def bound_leaves(binding: computation_pb2.TensorFlow.Binding) -> Iterator[Leaf]:
    match binding.WhichOneof("binding"):
        case "struct":
            for element in binding.struct.element:
                yield from bound_leaves(element)
        case "tensor":
            yield Leaf("tensor", binding.tensor.tensor_name)
        case "sequence" if binding.sequence.HasField("graph_def_tensor_name"):
            yield Leaf("graph_def", binding.sequence.graph_def_tensor_name)
        case "sequence":
            yield Leaf("variant", binding.sequence.variant_tensor_name)
        case _:
            raise LoweringError("a binding of the TensorFlow graph is empty")
