"""Which ops the graphs of a program hold. This never imports TensorFlow."""

from collections.abc import Iterable

from regraft.ast import CompiledComputation, Node
from regraft.ast.nodes import as_node
from regraft.errors import InvalidValueError, TypeMismatchError
from regraft.lowering import graph_pb2
from regraft.lowering.transformations.payloads import Message, every_node, is_graph, parse
from regraft.rewrite import Strategy, bottom_up, rule, walk


def graph_ops(node: Node) -> frozenset[str]:
    """The ops of all the graphs in a program and of their functions, whether or not they run."""
    found: set[str] = set()
    for part in walk(as_node(node, "the argument of graph_ops")):
        if is_graph(part):
            graph = parse(graph_pb2.Graph, parse(Message, part.payload).graph_def.value)
            ops = {each.op for each in every_node(graph)}
            # A function can be called as if it were an op.
            found |= ops - {function.signature.name for function in graph.library.function}
    return frozenset(found)


def check_ops(
    *, allowed: Iterable[str] | None = None, forbidden: Iterable[str] | None = None
) -> Strategy:
    """A strategy that changes nothing, but fails on a graph with an op that is not permitted.

    A dataset that a graph stores as text shows only as the op `DatasetFromGraph`.
    """
    if allowed is None and forbidden is None:
        raise InvalidValueError("check_ops needs the ops that are `allowed`, or `forbidden`")
    only = None if allowed is None else _names(allowed, "allowed")
    never = frozenset() if forbidden is None else _names(forbidden, "forbidden")

    @rule(CompiledComputation)
    def check_ops(node: CompiledComputation) -> None:
        ops = graph_ops(node)
        if refused := (ops & never) | (frozenset() if only is None else ops - only):
            raise InvalidValueError(
                f"{node} has ops that are not permitted: {', '.join(sorted(refused))}"
            )

    return bottom_up(check_ops)


def _names(given: Iterable[str], role: str) -> frozenset[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [None]
    if not all(isinstance(name, str) for name in names):
        raise TypeMismatchError(f"`{role}` is a list of the names of ops, got {given!r}")
    return frozenset(map(str, names))
