"""The binders just inside a node.

A rule may take a reference from under one of them, as in `scope.resolve(function.result)`. The
scope must not answer for it as if it stood at the rule's own node.
"""

from typing import Final, final

from mypy_extensions import i64

from regraft.ast import kinds
from regraft.ast.bindings import bound_names
from regraft.ast.nodes import Block, Lambda, Node, Reference
from regraft.ast.occurrences import local_uses, sorted_free_names, tally_of
from regraft.ast.tally import count_of, size_of

LEVELS: Final[i64] = 6  # How far below a node is looked. Looking further would cost every rule.
_BINDERS: Final[i64] = kinds.LAMBDA | kinds.BLOCK


@final
class Crossing:
    """One step under a binder, into its child at `index`, after the steps `outer`."""

    def __init__(self, inner: "InnerBinder", index: i64, outer: "Crossing | None") -> None:
        self.inner: Final = inner
        self.index: Final[i64] = index
        self.outer: Final = outer

    def binds(self, name: str) -> bool:
        position = self.inner.first.get(name)
        return position is not None and (self.inner.is_lambda or position < self.index)

    def hides_any(self, value: Node) -> bool:
        tally = tally_of(value)
        if len(self.inner.first) < size_of(tally):
            return any(self.binds(name) and count_of(tally, name) > 0 for name in self.inner.first)
        return any(self.binds(name) for name in sorted_free_names(value))


@final
class InnerBinder:
    def __init__(self, node: Node) -> None:
        self.node: Final = node
        self.is_lambda: Final = isinstance(node, Lambda)
        self.first: Final[dict[str, int]] = {}  # Where each name is first bound.
        for position, name in enumerate(bound_names(node)):
            self.first.setdefault(name, position)
        self._uses: dict[str, int] | None = None

    def uses(self, name: str) -> int:
        """Of the most used binding with that name."""
        node = self.node
        if isinstance(node, Lambda):
            return count_of(tally_of(node.result), name)
        assert isinstance(node, Block)
        if self._uses is None:
            self._uses = {}
            for local, count in zip(node.names, local_uses(node), strict=True):
                self._uses[local] = max(self._uses.get(local, 0), count)
        return self._uses[name]


@final
class Nearby:
    def __init__(self, node: Node) -> None:
        self.binders: Final[dict[str, list[InnerBinder]]] = {}  # By the names that they bind.
        self._ways: Final[dict[int, list[Crossing]]] = {}  # To each reference that is under one.
        self._search(node, None, LEVELS, set())

    def crossings(self, reference: Node) -> list[Crossing]:
        """Every step under a binder on the ways to this very object."""
        found: list[Crossing] = []
        for last in self._ways.get(id(reference), []):
            crossing: Crossing | None = last
            while crossing is not None:
                found.append(crossing)
                crossing = crossing.outer
        return found

    def _search(self, node: Node, way: Crossing | None, levels: i64, seen: set[object]) -> None:
        if isinstance(node, Reference):
            if way is not None:
                self._ways.setdefault(id(node), []).append(way)
            return
        wanted = _BINDERS if way is None else _BINDERS | kinds.REFERENCE
        if levels == 0 or node._mask & wanted == 0 or (id(node), way, levels) in seen:
            return
        seen.add((id(node), way, levels))
        inner = InnerBinder(node) if node._kind() & _BINDERS else None
        if inner is not None:
            for name in inner.first:
                self.binders.setdefault(name, []).append(inner)
        for index, child in enumerate(node._children):
            self._search(
                child, way if inner is None else Crossing(inner, index, way), levels - 1, seen
            )
