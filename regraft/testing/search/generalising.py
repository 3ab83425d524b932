"""Cutting a program down to what makes a strategy fire, with all else as its input."""

import contextlib
from collections.abc import Callable
from functools import partial

from regraft.ast import (
    Block,
    Lambda,
    Literal,
    Node,
    Reference,
    Struct,
    StructType,
    Type,
    free_names,
)
from regraft.ast.names.fresh import FreshNames
from regraft.ast.types import types_in
from regraft.errors import RegraftError, RewriteError
from regraft.testing.generate.edits import attempted, closed, plain_terms, replaced_everywhere
from regraft.testing.generate.ops.calls import has_sound_ops
from regraft.testing.generate.recipes import INT32
from regraft.testing.generate.retyping import retyped
from regraft.testing.generate.subterms import subterms

_MOST_TRIES = 60  # In each of the two steps.


def generalised(
    program: Node, rewritten: Callable[[Node], Node], around: Node | None = None
) -> Node:
    """`x * 0` from `f(g(y) * 0)`, for a rule on products with zero. `around` is where it fired."""

    def fires(term: Node) -> bool:
        candidate = attempted(partial(closed, term))
        if candidate is None or not has_sound_ops(candidate):
            return False
        try:
            return rewritten(candidate) is not candidate
        except RewriteError:
            return False

    parts = dict.fromkeys(subterm.node for subterm in subterms(program)[1:])
    smallest = [*([] if around is None else [around]), *sorted(parts, key=lambda each: each.size)]
    whole = program.result if isinstance(program, Lambda) and not fires(program) else program
    term = next(filter(fires, smallest[:_MOST_TRIES]), whole)
    term = _plainer(term, fires)
    names, kept = FreshNames(term), set[Node]()
    for _ in range(_MOST_TRIES):
        part = next((each for each in _operands(term) if each not in kept), None)
        if part is None:
            break
        kept.add(part)
        variable = Reference(names.make("v"), part.type_signature)
        if fires(wider := replaced_everywhere(term, part, variable)):
            term = wider
    return attempted(partial(closed, term)) or program


def _plainer(term: Node, fires: Callable[[Node], bool]) -> Node:
    """Without idle locals, code that hides literal ones, or empty values, which show no fault."""
    for path in [each.path for each in subterms(term) if isinstance(each.node, Block)][::-1]:
        term = _without_idle_locals(term, path, fires)
    if isinstance(term, Block) and {type(value) for _, value in term.locals} == {Literal}:
        names = [Reference(name, value.type_signature) for name, value in dict(term.locals).items()]
        term = bare if fires(bare := Block(term.locals, Struct(names))) else term
    for empty in filter(_is_empty, types_in(term)):
        with contextlib.suppress(RegraftError):
            filled = retyped(term, empty, INT32, plain_terms())
            term = filled if fires(filled) else term
    return term


def _without_idle_locals(term: Node, path: tuple[int, ...], fires: Callable[[Node], bool]) -> Node:
    place = next(each for each in subterms(term) if each.path == path)
    block = place.node
    assert isinstance(block, Block)
    for index in reversed(range(len(block.locals[:_MOST_TRIES]))):
        fewer = Block(block.locals[:index] + block.locals[index + 1 :], block.result)
        with contextlib.suppress(RegraftError):
            if fires(smaller := place.replaced(fewer if fewer.locals else fewer.result)):
                term, block = smaller, fewer
    return term


def _is_empty(declared: Type) -> bool:
    return declared == StructType([]) or 0 in (getattr(declared, "shape", None) or ())


def _operands(term: Node) -> list[Node]:
    """The parts that could be inputs, the outermost first."""
    free = free_names(term)
    return [
        node
        for node in (subterm.node for subterm in subterms(term)[1:])
        if node.type_signature.has_values
        and not isinstance(node, Reference)
        and free_names(node) <= free
    ]
