"""The sites around the place where a rule was tried, which is where mutations are aimed."""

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
from regraft.ast.bindings import bound_names
from regraft.ast.types import types_in
from regraft.testing.choices import Choices
from regraft.testing.recipes import INT32
from regraft.testing.sites import Site, sites
from regraft.testing.terms import Hints, Terms


class Neighbourhood:
    def __init__(
        self, program: Node, place: tuple[int, ...], choices: Choices, hints: Hints
    ) -> None:
        self.program, self.choices = program, choices
        self.sites = sites(program)
        self.focus = [site for site in self.sites if site.path == place[: len(site.path)]][-1]
        types = [each for each in types_in(program) if each.is_data and each.size <= 4]
        self.terms = Terms(choices, types or [INT32], hints)
        self.terms.made = [(site.node, site.names) for site in self.sites if site.node.size <= 12]
        self.words = sorted(hints.words)
        self.inside = self.below(self.focus)
        used = free_names(self.focus.node)
        self.definitions = [
            inner
            for site in self.sites
            if site.parent and self.is_above(site.parent, self.focus) and _local_name(site) in used
            for inner in self.below(site)
        ]

    def is_above(self, outer: Site, inner: Site) -> bool:
        return inner.path[: len(outer.path)] == outer.path

    def below(self, top: Site) -> list[Site]:
        return [site for site in self.sites if self.is_above(top, site)]

    def near(self, suits: Callable[[Node], bool] = lambda _: True) -> Site:
        """Mostly within the focus, then in the definitions that it uses, then anywhere."""
        groups = [(6, self.inside[1:]), (3, self.definitions), (2, self.sites[1:])]
        fitting = [(weight, [s for s in group if suits(s.node)]) for weight, group in groups]
        fitting = [(weight, group) for weight, group in fitting if group]
        return self.choices.one_of(self.choices.weighted(fitting)) if fitting else self.focus

    def above(self, site: Site) -> Site:
        while (
            site.parent is not None and site.parent.parent is not None and self.choices.chance(60)
        ):
            site = site.parent
        return site

    def definition_of(self, use: Site) -> Site | None:
        """The local's value or the called lambda's argument that a reference stands for."""
        name, site = use.node.name if isinstance(use.node, Reference) else None, use
        while name is not None and (binder := site.parent) is not None:
            if isinstance(binder.node, Lambda) and binder.node.parameter_name == name:
                call = binder.parent
                is_called = call and isinstance(call.node, Call) and binder.path[-1] == 0
                return self._child(binder.path[:-1], 1) if is_called else None
            earlier = binder.node.names[: site.path[-1]] if isinstance(binder.node, Block) else ()
            if name in earlier:
                return self._child(binder.path, len(earlier) - 1 - earlier[::-1].index(name))
            site = binder
        return None

    def _child(self, path: tuple[int, ...], index: int) -> Site:
        return next(site for site in self.sites if site.path == (*path, index))

    def new_term(self, declared: Type, site: Site) -> Node:
        word = self.choices.one_of(self.words) if self.words and self.choices.chance(50) else None
        return self.terms.term(declared, site.names, self.choices.one_of((1, 3, 5, 8)), word)

    def near_binder(self) -> Site:
        if bound_names(self.focus.node) and self.choices.chance(60):
            return self.focus
        return self.near(lambda node: bool(bound_names(node)))


def _local_name(site: Site) -> str | None:
    block = site.parent and site.parent.node
    return (*block.names, None)[site.path[-1]] if isinstance(block, Block) else None


def is_result(site: Site) -> bool:
    """Whether the node's value is the program's result, so that its type can be anything."""
    while site.parent is not None and site.parent.parent is not None:
        if not isinstance(site.parent.node, Block) or _local_name(site) is not None:
            return False
        site = site.parent
    return site.parent is not None and isinstance(site.parent.node, Lambda)
