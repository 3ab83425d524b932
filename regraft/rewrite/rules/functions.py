"""Rules about lambdas and calls."""

from regraft.ast import Block, Call, Lambda, Literal, Node, Struct
from regraft.rewrite.scope import Scope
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


@rule("switch")
def fold_switch(node: Call, scope: Scope) -> Node | None:
    """switch(<1,<f,g>,x>)  =>  g(x)

    An index that is out of range is left to fail when the program runs.
    """
    match node.argument:
        case Struct([index, branches, argument]):
            match scope.resolve(index), scope.resolve(branches):
                case Literal(chosen), Struct(functions) if 0 <= chosen < len(functions):
                    return Call(functions[chosen], argument)
    return None
