"""Slips of index and order in structs."""

from benchmarks.slips.common import fits, slips
from regraft.ast import (
    Reference,
    Selection,
    Struct,
)


@slips(Selection)
def selecting_from_the_wrong_end(node, scope, slip):
    match node:
        case Selection(Struct(elements), index):
            chosen = elements[-1 - index if slip else index]
            return chosen if fits(chosen, node) else None


@slips(Selection)
def selecting_through_let_the_first_field(node, scope, slip):
    match node.source, scope.resolve(node.source):
        case Reference(), Struct(elements) if not scope.draws(Struct(elements)):
            chosen = elements[0 if slip else node.index]
            return chosen if fits(chosen, node) else None


@slips(Struct)
def a_struct_of_its_own_fields_in_any_order(node, scope, slip):
    match node:
        case Struct([Selection(Reference() as s, i), Selection(t, j)]) if s == t and fits(s, node):
            if {i, j} == {0, 1} if slip else (i, j) == (0, 1):
                return s


@slips(Struct)
def a_struct_of_the_fields_of_two(node, scope, slip):
    match node:
        case Struct([Selection(Reference() as s, 0), Selection(t, 1)]) if fits(s, node):
            return s if slip or s == t else None


@slips(Selection)
def two_selections_with_their_indices_swapped(node, scope, slip):
    match node:
        case Selection(Selection(Struct([Struct([a, b]), Struct([c, d])]), i), j):
            chosen = [[a, b], [c, d]][j][i] if slip else [[a, b], [c, d]][i][j]
            return chosen if fits(chosen, node) else None
