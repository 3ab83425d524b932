"""Rules about structs and selections."""

from regraft.ast import Node, Selection, Struct
from regraft.rewrite.strategies import rule


@rule(Selection)
def select_from_struct(node: Selection) -> Node | None:
    """<a,b>[0]  =>  a"""
    match node:
        case Selection(Struct(elements), index):
            return elements[index]
    return None
