"""Every op that a payload holds, read without TensorFlow: in functions and stored datasets too."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from regraft.ast.wire import computation_pb2
from regraft.lowering import graph_pb2
from regraft.lowering.bindings import bound_leaves, parse, producer

_DEEPEST_GRAPH = 8  # Datasets are stored as graphs inside graphs.


class Body(NamedTuple):
    """The nodes of a graph or of a function."""

    nodes: Sequence[Any]
    by_name: dict[str, Any]
    functions: frozenset[str]  # Those of its library, which can be called as if they were ops.
    hides_a_graph: bool  # Whether it makes a dataset from a graph that is known only as it runs.

    def source(self, edge: str) -> Any:
        node = self.by_name.get(producer(edge))
        if node is not None and node.op in ("Identity", "GuaranteeConst") and node.input:
            return self.by_name.get(producer(node.input[0]))
        return node

    def text(self, edge: str) -> bytes | None:
        """The value of an edge, if that is one constant string."""
        node = self.source(edge)
        if node is None or node.op != "Const":
            return None
        tensor = node.attr["value"].tensor
        is_one = len(tensor.string_val) == 1 and not tensor.tensor_content
        return bytes(tensor.string_val[0]) if is_one else None


def bodies(payload: bytes) -> Iterator[Body]:
    message = parse(computation_pb2.TensorFlow, payload)
    given, returned = (
        [leaf.name for leaf in bound_leaves(binding) if leaf.kind == "graph_def"]
        if binding.ByteSize()
        else []
        for binding in (message.parameter, message.result)
    )
    return _of_graph(message.graph_def.value, given, returned, _DEEPEST_GRAPH)


def _of_graph(data: bytes, given: list[str], returned: list[str], levels: int) -> Iterator[Body]:
    """`given` and `returned` are tensors that hold the graph of a dataset."""
    graph = parse(graph_pb2.Graph, data)
    functions = frozenset(each.signature.name for each in graph.library.function)
    yield from _of_nodes(graph.node, functions, set(map(producer, given)), returned, levels)
    for function in graph.library.function:
        yield from _of_nodes(function.node_def, functions, set(), [], levels)


def _of_nodes(
    nodes: Sequence[Any],
    functions: frozenset[str],
    given: set[str],
    returned: list[str],
    levels: int,
) -> Iterator[Body]:
    body = Body(nodes, {node.name: node for node in nodes}, functions, False)
    opened = [edge for node in nodes if node.op == "DatasetFromGraph" for edge in node.input[:1]]
    texts: dict[bytes | None, None] = {}
    for edge in (*returned, *opened):
        source = body.source(edge)
        if source is None or not (source.name in given or source.op.startswith("DatasetToGraph")):
            texts[body.text(edge) if levels else None] = None
    yield body._replace(hides_a_graph=None in texts)
    for text in filter(None, texts):
        yield from _of_graph(text, [], [], levels - 1)
