"""Building, walking and rewriting trees of several shapes and sizes, beside federated-language."""

import collections
import functools
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import federated_language
import numpy as np

import regraft
import regraft.ast
from benchmarks.measure import OURS, Row, local

PEER = "federated-language"
_CHAIN = 200  # The peer recurses, and fails at a few hundred levels.
_SLOW_FOR_THE_PEER = 50_000  # Nodes.


@dataclass(frozen=True)
class Library:
    """The two libraries spell these alike, so both run the very same benchmark code."""

    nodes: Any
    traversals: Any
    int32: Any


LIBRARIES = {
    OURS: Library(regraft.ast, regraft, regraft.ast.TensorType(np.int32)),
    PEER: Library(
        federated_language.framework,
        federated_language.framework,
        federated_language.TensorType(np.int32),
    ),
}


def balanced(library: Library, size: int) -> Any:
    """Three-field structs, over literals and references in turn; none shared."""
    literal, reference = library.nodes.Literal, library.nodes.Reference
    struct, int32 = library.nodes.Struct, library.int32
    leaves = 2 * (size // 3) + 1
    queue = collections.deque(
        reference("x", int32) if index % 2 else literal(index, int32) for index in range(leaves)
    )
    take = queue.popleft
    while len(queue) > 1:
        queue.append(struct([take(), take(), take()]))
    return take()


def wide_block(library: Library, size: int) -> Any:
    """`let v0=<0,x>,v1=<1,x>,... in x`"""
    nodes, int32 = library.nodes, library.int32
    locals_ = [
        (f"v{index}", nodes.Struct([nodes.Literal(index, int32), nodes.Reference("x", int32)]))
        for index in range(size // 3)
    ]
    return nodes.Block(locals_, nodes.Reference("x", int32))


def deep_chains(library: Library, size: int) -> Any:
    """`<f(f(...f(0))),f(f(...f(1))),...>`"""
    nodes, int32 = library.nodes, library.int32
    function = nodes.Lambda("x", int32, nodes.Reference("x", int32))
    chains = []
    for index in range(max(1, size // (2 * _CHAIN))):
        chain = nodes.Literal(index, int32)
        for _ in range(_CHAIN):
            chain = nodes.Call(nodes.Reference("f", function.type_signature), chain)
        chains.append(chain)
    return nodes.Struct(chains)


def shared(library: Library, size: int) -> Any:
    """`e = let a=e in e`, again and again. `size` counts occurrences."""
    node = library.nodes.Literal(0, library.int32)
    for _ in range(size.bit_length() - 1):
        node = library.nodes.Block([("a", node)], node)
    return node


def _identity(node: Any) -> tuple[Any, bool]:
    return node, False


def _change_leaves(library: Library) -> Callable[[Any], tuple[Any, bool]]:
    literal, reference, int32 = library.nodes.Literal, library.nodes.Reference, library.int32

    def change(node: Any) -> tuple[Any, bool]:
        if isinstance(node, literal):
            return literal(node.value + 1, int32), True
        if isinstance(node, reference):
            return reference("y", node.type_signature), True
        return node, False

    return change


def outline(root: Any) -> int:
    """A hash of the classes, names and values in a tree of either library."""
    found, pending = [], [root]
    while pending:
        node = pending.pop()
        kind = type(node).__name__
        label = node.name if kind == "Reference" else int(node.value) if kind == "Literal" else 0
        found.append((kind, label))
        pending += node.children()
    return hash(tuple(found))


def rows(size: int) -> Generator[Row, None, None]:
    for shape in (balanced, wide_block, deep_chains):
        yield from shape_rows(shape, size)
    yield _shared_row(size)


def size_rows(size: int) -> Generator[Row, None, None]:
    for other in (size // 100, size // 10, size * 10):
        yield from shape_rows(balanced, max(1, other), with_memory=other < size)


def shape_rows(
    shape: Callable[[Library, int], Any], size: int, with_memory: bool = True
) -> Generator[Row, None, None]:
    trees = {name: shape(library, size) for name, library in LIBRARIES.items()}
    about = f"{shape.__name__.replace('_', ' ')}, {trees[OURS].size:,} nodes"
    peer_runs = None if size < _SLOW_FOR_THE_PEER else 3 if with_memory else 1

    def row(title: str, work: Callable[[str], Any], summarize: Any, builds: bool) -> Row:
        contenders = {
            name: local(
                work(name),
                summarize,
                most_runs=peer_runs if name == PEER and builds else None,
                with_memory=with_memory and builds,
            )
            for name in LIBRARIES
        }
        return Row(f"{title}, {about}", contenders)

    yield row("build", lambda name: functools.partial(shape, LIBRARIES[name], size), outline, True)
    for title, traversal, callback in (
        ("walk in postorder", "transform_postorder", lambda _: _identity),
        ("walk in preorder", "transform_preorder", lambda _: _identity),
        ("rewrite every leaf", "transform_postorder", _change_leaves),
    ):
        works = {
            name: functools.partial(
                getattr(each.traversals, traversal), trees[name], callback(each)
            )
            for name, each in LIBRARIES.items()
        }
        yield row(title, works.get, lambda out: (outline(out[0]), out[1]), "leaf" in title)


def _shared_row(size: int) -> Row:
    """The peer's only traversal visits each occurrence, where a rule meets each node once."""
    ours, peer = LIBRARIES[OURS], LIBRARIES[PEER]
    change = regraft.bottom_up(regraft.rewrite.from_callback(_change_leaves(ours)))
    theirs, callback = shared(peer, size), _change_leaves(peer)
    return Row(
        f"rewrite every leaf, shared, {shared(ours, size).size:,} occurrences",
        {
            OURS: local(change, outline, lambda: shared(ours, size)),
            PEER: local(
                lambda: peer.traversals.transform_postorder(theirs, callback)[0],
                outline,
                most_runs=3,
            ),
        },
    )
