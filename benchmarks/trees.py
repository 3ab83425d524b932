"""Building, walking and rewriting a large tree, beside federated-language."""

import collections
import functools
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import federated_language
import numpy as np

import regraft
import regraft.ast
from benchmarks.measure import OURS, Contender, Row, timed


@dataclass(frozen=True)
class Library:
    """The two libraries spell these alike, so both run the very same benchmark code."""

    nodes: Any
    traversals: Any
    int32: Any


LIBRARIES = {
    OURS: Library(regraft.ast, regraft, regraft.ast.TensorType(np.int32)),
    "federated-language": Library(
        federated_language.framework,
        federated_language.framework,
        federated_language.TensorType(np.int32),
    ),
}


def build(library: Library, size: int) -> Any:
    """A balanced tree of three-field structs, over literals and references in turn; none shared."""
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


def _identity(node: Any) -> tuple[Any, bool]:
    return node, False


def _change_leaves(library: Library) -> Callable[[Any], tuple[Any, bool]]:
    literal, reference, int32 = library.nodes.Literal, library.nodes.Reference, library.int32

    def change(node: Any) -> tuple[Any, bool]:
        if isinstance(node, literal):
            return literal(node.value + 1, int32), True
        if isinstance(node, reference):
            return reference("y", int32), True
        return node, False

    return change


def rows(size: int) -> Generator[Row, None, None]:
    trees = {name: build(library, size) for name, library in LIBRARIES.items()}
    nodes = f"{trees[OURS].size:,} nodes"
    yield Row(
        f"build, {nodes}",
        {
            name: Contender(timed(functools.partial(build, library, size)), str)
            for name, library in LIBRARIES.items()
        },
    )
    for title, traversal, callback in (
        ("walk in postorder", "transform_postorder", lambda _: _identity),
        ("walk in preorder", "transform_preorder", lambda _: _identity),
        ("rewrite every leaf", "transform_postorder", _change_leaves),
    ):
        contenders = {}
        for name, library in LIBRARIES.items():
            transform = getattr(library.traversals, traversal)
            work = functools.partial(transform, trees[name], callback(library))
            contenders[name] = Contender(timed(work), lambda output: (str(output[0]), output[1]))
        yield Row(f"{title}, {nodes}", contenders)
