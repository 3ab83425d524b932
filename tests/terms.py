"""Shorthands for building trees by hand, and a runtime whose payloads say whether they draw."""

from regraft.ast import (
    CLIENTS,
    SERVER,
    Block,
    Call,
    CompiledComputation,
    FederatedType,
    FunctionType,
    Lambda,
    Literal,
    Reference,
    Struct,
    TensorType,
    call_intrinsic,
    register_runtime,
)

INT = TensorType("int32")
FLOAT = TensorType("float32")
UNARY = FunctionType(INT, INT)


class _Marked:
    def draws(self, payload):
        return payload == b"draw"


register_runtime("marked", _Marked())
DRAW = CompiledComputation(b"draw", "draw", FunctionType(None, INT), runtime="marked")
PURE = CompiledComputation(b"pure", "pure", UNARY, runtime="marked")


def clients(member):
    return FederatedType(member, CLIENTS)


def server(member):
    return FederatedType(member, SERVER)


def lit(value):
    return Literal(value, INT)


def ref(name, declared=INT):
    return Reference(name, declared)


def fn(name, body, declared=INT):
    return Lambda(name, declared, body)


def let(*parts):
    """`let("a", x, "b", y, result)`"""
    return Block(list(zip(parts[:-1:2], parts[1::2], strict=True)), parts[-1])


def struct(*elements, **named):
    return Struct([*elements, *named.items()])


def plus(left, right):
    return call_intrinsic("generic_plus", left, right)


def chain(depth, leaf):
    node = leaf
    for _ in range(depth):
        node = Call(PURE, node)
    return node


def doubled(levels, leaf):
    """A tree with 2**levels paths to `leaf`."""
    node = leaf
    for _ in range(levels):
        node = plus(node, node)
    return node
