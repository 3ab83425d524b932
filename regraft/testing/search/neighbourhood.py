"""The subterms around the place where a rule was tried, which is where mutations are aimed."""

import functools
from collections.abc import Callable

from regraft.ast import (
    Block,
    Call,
    Lambda,
    Node,
    Reference,
    Type,
    free_names,
)
from regraft.ast.names.binding import bound_names
from regraft.ast.runtimes.bodies import intrinsics_in
from regraft.ast.types import types_in
from regraft.caches import cache_graphs
from regraft.testing.generate.choices import Choices
from regraft.testing.generate.recipes import INT32
from regraft.testing.generate.subterms import Subterm, subterms
from regraft.testing.generate.terms import Hints, Terms


class Neighbourhood:
    def __init__(
        self, program: Node, place: tuple[int, ...], choices: Choices, hints: Hints
    ) -> None:
        self.program, self.choices = program, choices
        self.subterms = subterms(program)
        self.focus = self.subterms[0]
        for subterm in self.subterms:
            if subterm.parent is self.focus and subterm.path == place[: len(subterm.path)]:
                self.focus = subterm
        self.hints, self.words = hints, sorted(hints.words)
        self.inside = self.below(self.focus)
        casts = ("tf.Cast", *hints.words & {"generic_cast"})
        self.has_casts = any(each.uri in casts for each in intrinsics_in(self.focus.node))

    @functools.cached_property
    def terms(self) -> Terms:
        terms = Terms(self.choices, _palette(self.program), self.hints)
        terms.made = [(each.node, each.names) for each in self.subterms if each.node.size <= 12]
        return terms

    @functools.cached_property
    def definitions(self) -> list[Subterm]:
        used = free_names(self.focus.node)
        return [
            inner
            for subterm in (self.subterms if used else ())
            if subterm.parent
            and self.is_above(subterm.parent, self.focus)
            and _local_name(subterm) in used
            for inner in self.below(subterm)
        ]

    def is_above(self, outer: Subterm, inner: Subterm) -> bool:
        return inner.path[: len(outer.path)] == outer.path

    def below(self, top: Subterm) -> list[Subterm]:
        start = self.subterms.index(top)
        return list(self.subterms[start : start + top.node.size])

    def near(self, suits: Callable[[Node], bool] | None = None) -> Subterm:
        """Mostly within the focus, then in the definitions that it uses, then anywhere."""
        groups = [(6, self.inside[1:]), (3, self.definitions), (2, self.subterms[1:])]
        if suits is not None:
            groups = [(n, [each for each in group if suits(each.node)]) for n, group in groups]
        groups = [each for each in groups if each[1]]
        return self.choices.one_of(self.choices.weighted(groups)) if groups else self.focus

    def above(self, subterm: Subterm) -> Subterm:
        while (
            subterm.parent is not None
            and subterm.parent.parent is not None
            and self.choices.chance(60)
        ):
            subterm = subterm.parent
        return subterm

    def definition_of(self, use: Subterm) -> Subterm | None:
        """The local's value or the called lambda's argument that a reference stands for."""
        name, subterm = use.node.name if isinstance(use.node, Reference) else None, use
        while name is not None and (binder := subterm.parent) is not None:
            if isinstance(binder.node, Lambda) and binder.node.parameter_name == name:
                call = binder.parent
                is_called = call and isinstance(call.node, Call) and binder.path[-1] == 0
                return self._child(binder.path[:-1], 1) if is_called else None
            earlier = (
                binder.node.names[: subterm.path[-1]] if isinstance(binder.node, Block) else ()
            )
            if name in earlier:
                return self._child(binder.path, len(earlier) - 1 - earlier[::-1].index(name))
            subterm = binder
        return None

    def _child(self, path: tuple[int, ...], index: int) -> Subterm:
        return next(subterm for subterm in self.subterms if subterm.path == (*path, index))

    def new_term(self, declared: Type, subterm: Subterm) -> Node:
        word = self.choices.one_of(self.words) if self.words and self.choices.chance(50) else None
        return self.terms.term(declared, subterm.names, self.choices.one_of((1, 3, 5, 8)), word)

    def near_binder(self) -> Subterm:
        if bound_names(self.focus.node) and self.choices.chance(60):
            return self.focus
        return self.near(lambda node: bool(bound_names(node)))


@cache_graphs
def _palette(program: Node) -> list[Type]:
    return [each for each in types_in(program) if each.is_data and each.size <= 4] or [INT32]


def _local_name(subterm: Subterm) -> str | None:
    block = subterm.parent and subterm.parent.node
    return (*block.names, None)[subterm.path[-1]] if isinstance(block, Block) else None


def is_result(subterm: Subterm) -> bool:
    """Whether the node's value is the program's result, so that its type can be anything."""
    while subterm.parent is not None and subterm.parent.parent is not None:
        if not isinstance(subterm.parent.node, Block) or _local_name(subterm) is not None:
            return False
        subterm = subterm.parent
    return subterm.parent is not None and isinstance(subterm.parent.node, Lambda)
