"""Whether a tree mentions anything that draws random numbers."""

from typing import Final, final

from mypy_extensions import i64

from regraft.ast import kinds
from regraft.ast.nodes import CompiledComputation, Node
from regraft.ast.runtimes import find_runtime
from regraft.ast.walk import Walk

_UNKNOWN: Final[i64] = kinds.UNKNOWN_INTRINSIC | kinds.OPAQUE_FUNCTION | kinds.UNKNOWN_KIND


def holds_draw(node: Node) -> bool:
    """Whether `node` holds a function that may draw. What is not known counts as drawing.

    The functions that its free names stand for are not looked at; `Scope.draws` adds those.
    """
    if node._mask & _UNKNOWN:
        return True
    if node._mask & kinds.COMPILED_COMPUTATION == 0:
        return False
    if node._holds_draw is None:
        _FindDraws().run(node)
    return node._holds_draw is True


@final
class _FindDraws(Walk):
    def enter(self, node: Node) -> Node | None:
        if node._mask & kinds.COMPILED_COMPUTATION == 0 or node._holds_draw is not None:
            return self.skip(node)
        return node

    def leave(self, node: Node, entered: Node, results: list[Node] | None, mark: i64) -> Node:
        if isinstance(node, CompiledComputation):
            runtime = find_runtime(node.runtime)
            node._holds_draw = runtime is None or bool(runtime.draws(node.payload))
        else:
            node._holds_draw = any(holds_draw(child) for child in node._children)
        return node
