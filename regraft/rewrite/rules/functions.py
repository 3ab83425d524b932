"""Rules about lambdas and calls."""

from regraft.ast import Block, Call, Lambda, Node
from regraft.rewrite.strategies import rule


@rule(Call)
def call_to_block(node: Call) -> Node | None:
    """(x -> body)(argument)  =>  let x=argument in body"""
    match node:
        case Call(Lambda(None, _, body)):
            return body
        case Call(Lambda(name, _, body), argument):
            # Binding, unlike substituting, evaluates the argument exactly once.
            return Block([(name, argument)], body)
    return None
