"""Finding the ops through which a graph could reach beyond its argument: files, sockets, Python.

It goes by what is known to be harmless, so an op that a later TensorFlow adds counts as reaching.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf

from regraft.ast import Node
from regraft.lowering.bindings import bound_leaves
from regraft.lowering.draws import draw_free_ops
from regraft.lowering.graphs.nodes import producer, registered
from regraft.lowering.transformations.payloads import Message, is_graph, parse
from regraft.rewrite import walk

# These are not draw-free, but all that they use is chance, the clock, or state in memory.
_HARMLESS = re.compile(
    r"""
      Random.* | (Parameterized)?TruncatedNormal | Multinomial | NonDeterministicInts | Timestamp
    | (All|LearnedUnigram|LogUniform|ThreadUnsafeUnigram|Uniform)CandidateSampler
    | ComputeAccidentalHits | Fractional(Avg|Max)Pool | SampleDistortedBoundingBox(V2)?
    | KMC2ChainInitialization | KmeansPlusPlusInitialization | CudnnRNN.* | DeviceIndex
    | (Global)?Shuffle(AndRepeat)?Dataset(V\d)? | SamplingDataset | DummyIterationCounter
    | (Anonymous|Delete|Dummy)(Random)?SeedGenerator | (FIFO|PaddingFIFO|Priority)?Queue.*
    | (Temporary)?Variable(V2)? | OneShotIterator | _Arg | _Retval
    """,
    re.VERBOSE,
)
_DEEPEST_GRAPH = 8  # Datasets are stored as graphs inside graphs.


def reaching_ops(program: Node) -> list[str]:
    """The ops in a program's graphs and their functions that may do so, whether or not they run."""
    found: set[str] = set()
    for payload in {part.payload for part in walk(program) if is_graph(part)}:
        message = parse(Message, payload)
        given, returned = (
            [leaf.name for leaf in bound_leaves(binding) if leaf.kind == "graph_def"]
            if binding.ByteSize()
            else []
            for binding in (message.parameter, message.result)
        )
        found.update(_in_graph(message.graph_def.value, given, returned, _DEEPEST_GRAPH))
    return sorted(found)


def _in_graph(data: bytes, given: list[str], returned: list[str], levels: int) -> Iterator[str]:
    """`given` and `returned` are tensors that hold the graph of a dataset."""
    graph = parse(tf.compat.v1.GraphDef, data)
    yield from _in_body(graph.node, set(map(producer, given)), returned, levels)
    for function in graph.library.function:
        yield from _in_body(function.node_def, set(), [], levels)


def _in_body(
    body: Iterable[Any], given: set[str], returned: list[str], levels: int
) -> Iterator[str]:
    nodes = {node.name: node for node in body}
    for node in body:
        if node.op == "DatasetFromGraph":
            returned = [*returned, *node.input[:1]]
        elif registered(node.op) is not None and not _stays_inside(node, nodes):
            yield node.op  # What is not registered is a function of the library, or cannot run.
    for edge in returned:
        source = _source(edge, nodes)
        if source is not None and (source.name in given or source.op.startswith("DatasetToGraph")):
            continue
        if (text := _text(source)) is not None and levels:
            yield from _in_graph(text, [], [], levels - 1)
        else:
            yield "DatasetFromGraph"


def _stays_inside(node: Any, nodes: dict[str, Any]) -> bool:
    if node.op.startswith("CacheDataset"):  # It caches in memory if its file has no name.
        return len(node.input) > 1 and _text(_source(node.input[1], nodes)) == b""
    if node.op == "PrintV2":
        return not node.attr["output_stream"].s.startswith(b"file://")
    return node.op in draw_free_ops() or _HARMLESS.fullmatch(node.op) is not None


def _source(edge: str, nodes: dict[str, Any]) -> Any:
    node = nodes.get(producer(edge))
    if node is not None and node.op in ("Identity", "GuaranteeConst") and node.input:
        return nodes.get(producer(node.input[0]))
    return node


def _text(node: Any) -> bytes | None:
    """The value of a constant that is one string."""
    if node is None or node.op != "Const":
        return None
    tensor = node.attr["value"].tensor
    is_one = len(tensor.string_val) == 1 and not tensor.tensor_content
    return bytes(tensor.string_val[0]) if is_one else None
