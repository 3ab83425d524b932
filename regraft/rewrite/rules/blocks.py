"""Rules about blocks and their locals."""

from collections import Counter
from dataclasses import dataclass

from regraft.ast import Block, Node
from regraft.ast.bindings import Environment
from regraft.ast.occurrences import is_free, live_locals
from regraft.ast.substitution import Replacement, replace_free
from regraft.ast.term import Term, distinct
from regraft.rewrite.scope import Scope
from regraft.rewrite.strategies import rule


@rule(Block)
def drop_unused_locals(node: Block) -> Node | None:
    """let a=x,b=y in f(b)  =>  let b=y in f(b)

    A local that only unused ones use goes too, and so does a block with no locals left.
    """
    live = live_locals(node)
    if not live:
        return node.result
    return Block(live, node.result) if len(live) < len(node.names) else None


@rule(Block)
def flatten_blocks(node: Block, scope: Scope) -> Node | None:
    """let a=(let b=x in y) in (let c=z in w)  =>  let b=x,a=y,c=z in w

    A lifted local is renamed if it would hide another name. One firing flattens all the way down,
    so apply it with `top_down`: `bottom_up` would copy the inner locals again at every level.
    """
    if not _inner_blocks(node):
        return None
    stays = _widely_shared(node)
    flat: list[tuple[str, Node]] = []
    bound: set[str] = set()
    renames: Environment[Replacement] = Environment()
    frames = [_Open(node, is_last=True)]
    while True:
        frame = frames[-1]
        child = frame.block.children()[frame.index]
        if isinstance(child, Block) and id(child) not in stays:
            frames.append(_Open(child, frame.is_last and frame.at_result))
            continue
        value = replace_free(child, renames.visible) if renames.visible else child
        while frames and frames[-1].at_result:
            renames.unbind(frames.pop().index)
        if not frames:
            return Block(flat, value)
        frame = frames[-1]
        name = new_name = frame.block.names[frame.index]
        if not frame.is_last and (name in bound or is_free(name, node)):
            new_name = scope.fresh(name)
        renames.bind(name, None if new_name == name else new_name)
        bound.add(new_name)
        flat.append((new_name, value))
        frame.index += 1


@dataclass(slots=True)
class _Open:
    """A block that is being flattened. If it `is_last`, nothing follows that it could capture."""

    block: Block
    is_last: bool
    index: int = 0

    @property
    def at_result(self) -> bool:
        return self.index == len(self.block.names)


def _inner_blocks(block: Term) -> tuple[Block, ...]:
    return tuple(child for child in block._parts() if isinstance(child, Block))


_LARGEST_COPIED = 2_000


def _widely_shared(block: Block) -> set[int]:
    """The large blocks that occur twice. Lifting each occurrence could take exponential space."""
    if block.size <= _LARGEST_COPIED:
        return set()
    inner = (child for outer in distinct(block, _inner_blocks) for child in _inner_blocks(outer))
    counts = Counter(id(child) for child in inner if child.size > _LARGEST_COPIED)
    return {identity for identity, count in counts.items() if count > 1}
