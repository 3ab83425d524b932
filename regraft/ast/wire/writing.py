"""From a tree to a `Computation` message."""

import zlib
from typing import Any, Final

import numpy as np
from google.protobuf.message import DecodeError

from regraft.ast.dtypes import NAMES
from regraft.ast.nodes import (
    Block,
    Call,
    CompiledComputation,
    Data,
    Intrinsic,
    Lambda,
    Literal,
    Node,
    Placement,
    Reference,
    Selection,
    Struct,
    as_node,
    unknown_node,
)
from regraft.ast.types import (
    AbstractType,
    FederatedType,
    FunctionType,
    SequenceType,
    StructType,
    TensorType,
    Type,
)
from regraft.ast.wire import computation_pb2 as pb
from regraft.ast.wire.arrays import CODES, write_array
from regraft.errors import FormatError, LimitError

# Protobuf reads messages up to these limits, and the format cannot share a subtree.
MAX_NESTING: Final = 100
MAX_BYTES: Final = 2**31 - 1
MAX_NODES: Final = 5_000_000

_RUNTIMES: Final = ("tensorflow", "xla")
FOREIGN_URL: Final = "regraft.runtime/"


def to_proto(node: object) -> pb.Computation:
    """The `Computation` message of a tree. Refuses one that could not be read back."""
    node = as_node(node, "the argument of to_proto")
    if node.size > MAX_NODES:
        raise _too_large(f"it has more than {MAX_NODES:,} nodes")
    writer = _Writer()
    if writer.weigh(node, 0) > MAX_BYTES:
        raise _too_large("it takes more than protobuf's 2 GiB")
    message = pb.Computation()
    try:
        writer.node(node, message)
        if writer.may_be_too_deep(node):  # Only protobuf knows exactly what it can read.
            pb.Computation.FromString(message.SerializeToString())
    except DecodeError:
        raise _too_deep() from None
    except UnicodeEncodeError as error:
        raise FormatError(f"the name {error.object!r} is not valid Unicode") from None
    return message


def to_bytes(node: Node) -> bytes:
    data: bytes = to_proto(node).SerializeToString()
    return data


def checksum(node: CompiledComputation) -> str:
    """TFF's name for a compiled computation; one that TFF cannot hold goes by its payload."""
    try:
        data = to_bytes(node)
    except (FormatError, LimitError):
        data = node.payload
    return f"{zlib.adler32(data):x}"


def _too_deep() -> LimitError:
    return LimitError(
        f"the tree is too deep for .pb: protobuf reads only {MAX_NESTING} nested messages, "
        "which is about 48 nested nodes and types; .rg has no such limit"
    )


def _too_large(reason: str) -> LimitError:
    return LimitError(
        f"the tree is too large for .pb: with each shared subtree written out, {reason}; "
        ".rg writes them once"
    )


class _Writer:
    """Nothing here is more than `MAX_NESTING` deep, so it can recurse."""

    def __init__(self) -> None:
        self.types: dict[Type, bytes] = {}
        self.heights: dict[Type, int] = {}
        self.weights: dict[int, int] = {}

    def may_be_too_deep(self, node: Node) -> bool:
        """A level of nodes, of types, or of a graph's bindings takes at most three messages."""
        return 3 * (node.height + max(self.heights.values()) + 2) > MAX_NESTING

    def weigh(self, node: Node, depth: int) -> int:
        """A lower bound of the size in bytes, found without writing anything twice."""
        if 2 * (depth + node.height - 1) > MAX_NESTING:
            raise _too_deep()
        weight = self.weights.get(id(node))
        if weight is None:
            weight = len(self.type(node.type_signature, 0))
            if isinstance(node, CompiledComputation):
                weight += len(node.payload)
            elif isinstance(node, Literal):
                weight += np.size(node.value)
            for child in node.children():
                weight += self.weigh(child, depth + 1)
            self.weights[id(node)] = weight
        return weight

    def node(self, node: Node, message: Any) -> None:
        message.type.MergeFromString(self.type(node.type_signature, 0))
        if isinstance(node, Reference):
            message.reference.name = node.name
        elif isinstance(node, Selection):
            message.selection.index = node.index
            self.node(node.source, message.selection.source)
        elif isinstance(node, Call):
            self.node(node.function, message.call.function)
            if node.argument is not None:
                self.node(node.argument, message.call.argument)
        elif isinstance(node, Struct):
            message.struct.SetInParent()
            for name, element in node.items():
                self.node(element, message.struct.element.add(name=name).value)
        elif isinstance(node, Intrinsic):
            message.intrinsic.uri = node.uri
        elif isinstance(node, Lambda):
            function = getattr(message, "lambda")
            function.parameter_name = node.parameter_name or ""
            self.node(node.result, function.result)
        elif isinstance(node, Block):
            for local, value in node.locals:
                self.node(value, message.block.local.add(name=local).value)
            self.node(node.result, message.block.result)
        elif isinstance(node, Literal):
            assert isinstance(node.type_signature, TensorType)
            write_array(node.value, node.type_signature.dtype, message.literal.value)
        elif isinstance(node, CompiledComputation):
            _write_payload(node, message)
        elif isinstance(node, Data):
            if isinstance(node.content, str):
                message.data.uri = node.content
            else:
                message.data.content.CopyFrom(node.content)
        elif isinstance(node, Placement):
            message.placement.uri = node.uri
        else:
            raise unknown_node(node)

    def type(self, declared: Type, depth: int) -> bytes:
        known = self.types.get(declared)
        if known is None:
            if 2 * depth > MAX_NESTING:
                raise _too_deep()
            if declared.size > MAX_NODES:
                raise _too_large(f"a type has more than {MAX_NODES:,} parts")
            parts = [self.type(child, depth + 1) for child in declared.children()]
            try:
                known = self.types[declared] = _type_bytes(declared, parts)
            except DecodeError:
                raise _too_deep() from None
            below = [self.heights[child] for child in declared.children()]
            self.heights[declared] = 1 + max(below, default=0)
        return known


def _write_payload(node: CompiledComputation, message: Any) -> None:
    """Another runtime's payload goes where a graph would, marked so that nothing mistakes it."""
    if node.runtime not in _RUNTIMES:
        message.tensorflow.graph_def.type_url = FOREIGN_URL + node.runtime
        message.tensorflow.graph_def.value = node.payload
        return
    body = getattr(message, node.runtime)
    body.SetInParent()
    try:
        body.MergeFromString(node.payload)
    except DecodeError:
        raise FormatError(f"the payload of a {node.runtime} computation is damaged") from None


def _type_bytes(declared: Type, parts: list[bytes]) -> bytes:
    message: Any = pb.Type()
    if isinstance(declared, TensorType):
        message.tensor.dtype = CODES[NAMES[declared.dtype]]
        message.tensor.unknown_rank = declared.shape is None
        message.tensor.dims.extend([-1 if size is None else size for size in declared.shape or ()])
    elif isinstance(declared, StructType):
        message.struct.SetInParent()
        for name, part in zip(declared.names, parts, strict=True):
            message.struct.element.add(name=name).value.MergeFromString(part)
    elif isinstance(declared, FunctionType):
        if declared.parameter is not None:
            message.function.parameter.MergeFromString(parts[0])
        message.function.result.MergeFromString(parts[-1])
    elif isinstance(declared, FederatedType):
        message.federated.placement.value.uri = declared.placement.uri
        message.federated.all_equal = declared.all_equal
        message.federated.member.MergeFromString(parts[0])
    elif isinstance(declared, SequenceType):
        message.sequence.element.MergeFromString(parts[0])
    elif isinstance(declared, AbstractType):
        message.abstract.label = declared.label
    else:
        message.placement.SetInParent()
    data: bytes = message.SerializeToString()
    return data
