"""The places in a program, each with the names that are in scope there."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from regraft.ast import (
    Call,
    Intrinsic,
    Node,
    Type,
    call_intrinsic,
    validate,
)
from regraft.ast.names.binding import TypingWalk
from regraft.ast.nodes import signature_of
from regraft.ast.term import brief
from regraft.caches import cache_graphs
from regraft.errors import LimitError, RegraftError
from regraft.testing.generate.ops.calls import edited_call
from regraft.testing.generate.ops.schemas import schema_of
from regraft.testing.generate.recipes import Names
from regraft.testing.generate.terms import bound

MOST_SITES = 20_000


@dataclass(eq=False, slots=True)
class Subterm:
    node: Node
    names: Names
    parent: "Subterm | None"
    path: tuple[int, ...]

    def replaced(self, node: Node, up_to: "Subterm | None" = None) -> Node:
        """The whole program, or the node at `up_to`, with `node` here. It may be ill typed."""
        subterm = self
        while subterm.parent is not None and subterm is not up_to:
            children = list(subterm.parent.node.children())
            children[subterm.path[-1]] = node
            node, subterm = with_refitted_children(subterm.parent.node, children), subterm.parent
        return node


def with_refitted_children(node: Node, children: Sequence[Node] | None) -> Node:
    """As `with_children`, but an intrinsic that cannot take its new argument gets another type."""
    if not children:
        return node
    function, argument = children[0], children[-1]
    if isinstance(node, Call) and isinstance(function, Intrinsic) and len(children) == 2:
        if schema_of(function.uri) and argument is not node.argument:
            return edited_call(function.uri, argument)
        parameter = signature_of(function).parameter
        if parameter is not None and not parameter.is_assignable_from(argument.type_signature):
            return call_intrinsic(function.uri, argument)
    return node.with_children(children)


@cache_graphs
def subterms(program: Node) -> Sequence[Subterm]:
    """Parents before children, from left to right."""
    if program.size > MOST_SITES:
        raise LimitError(f"{brief(program)} has over {MOST_SITES:,} nodes, too many to edit")
    finder = _Subterms()
    finder.run(program)
    return finder.found


class _Subterms(TypingWalk):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[Subterm] = []
        self.above: list[tuple[Subterm, Iterator[int]]] = []  # Each counts off its children.
        self.names: list[Names] = [{}]  # The names in scope, at each depth of binding.

    def meaning(self, name: str, binder: Node, index: int, value: Node | None) -> Type | None:
        declared, depth = super().meaning(name, binder, index, value), self.scope.depth()
        assert declared is not None
        self.names[depth + 1 :] = [bound(self.names[depth], name, declared)]
        return declared

    def visit(self, node: Node) -> Node | None:
        names = self.names[self.scope.depth()]
        if self.above:
            parent, indices = self.above[-1]
            subterm = Subterm(node, names, parent, (*parent.path, next(indices)))
        else:
            subterm = Subterm(node, names, None, ())
        self.found.append(subterm)
        if node.height == 1:
            return self.skip(node)
        self.above.append((subterm, itertools.count()))
        return node

    def finish(self, node: Node, entered: Node, results: list[Node] | None) -> Node:
        self.above.pop()
        return node


def is_program(node: Node) -> bool:
    """Whether it is closed and well typed, and takes and gives Python values."""
    try:
        validate(node)
    except RegraftError:
        return False
    return all(part.has_values for part in signature_of(node).children())
