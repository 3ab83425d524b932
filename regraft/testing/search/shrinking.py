"""Making a program as small as it can be while it still shows a fault."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from regraft.ast import (
    Block,
    Call,
    FunctionType,
    Lambda,
    Literal,
    Node,
    Reference,
    Selection,
    Struct,
    StructType,
    TensorType,
    substitute,
)
from regraft.ast.names.fresh import FreshNames
from regraft.ast.term import distinct
from regraft.ast.types import types_in
from regraft.rewrite.transforms.to_graph import has_ops
from regraft.testing.generate.derived_recipes import has_runnable_operations
from regraft.testing.generate.edits import attempted, closed, plain_terms, replaced_everywhere
from regraft.testing.generate.recipes import INT32
from regraft.testing.generate.retyping import resized, retyped, with_fields, without_axis
from regraft.testing.generate.stand_ins import DRAW, stand_in
from regraft.testing.generate.subterms import MOST_SITES, Subterm, subterms
from regraft.testing.generate.terms import Terms, paths_in
from regraft.testing.oracle.inputs import simpler_tensors

Found = TypeVar("Found")
Edit = Callable[[], Node | None]

_MOST_TRIES = 3000
_MOST_PARTS = 12


def shrunk(program: Node, found: Found, examine: Callable[[Node, Found], Found | None]) -> Found:
    """What `examine(program, last found)` finds in the smallest program that can be reached."""
    if program.size > MOST_SITES:
        return found
    tried, best, is_smaller = {program}, _cost(program), True
    is_runnable = has_runnable_operations(program)
    while is_smaller:
        is_smaller = False
        for edit in _edits(program):
            candidate = attempted(edit)
            if candidate is None or candidate.size > program.size or candidate in tried:
                continue
            if (cost := _cost(candidate)) >= best:
                continue
            tried.add(candidate)
            if is_runnable and not has_runnable_operations(candidate):
                continue
            if len(tried) > _MOST_TRIES:
                return found
            if (smaller := examine(candidate, found)) is not None:
                program, found, best, is_smaller = candidate, smaller, cost, True
                break
    return found


def _cost(program: Node) -> tuple[int, ...]:
    types = types_in(program)
    oddness = sum(2 if isinstance(each, TensorType) and each != INT32 else 1 for each in types)
    literals = [subterm.node for subterm in subterms(program) if isinstance(subterm.node, Literal)]
    plainness = sum(len(list(simpler_tensors(literal.value))) for literal in literals)
    bulk = sum(3 if size is None else size + 1 for size in _sizes_for_ops(program))
    return program.size, oddness + program.type_signature.size, bulk, plainness


def _sizes_for_ops(program: Node) -> list[int | None]:
    """An op may need operands of some rank, which can then only be made smaller."""
    types = types_in(program) if has_ops(program) else ()
    return [x for each in types if isinstance(each, TensorType) for x in each.shape or ()]


def _edits(program: Node) -> Iterator[Edit]:
    """The boldest come first."""
    places = subterms(program)
    terms = plain_terms()
    for size in dict.fromkeys(_sizes_for_ops(program)):
        yield from (partial(resized, program, size, new) for new in (1, 2, 3))
        yield partial(without_axis, program, 0)
    for subterm in sorted(places[1:], key=lambda subterm: subterm.node.size):
        if subterm.node.height > 1:
            yield partial(closed, subterm.node)
    for subterm in places:
        yield from (partial(_placed, subterm, make) for make in _smaller(subterm, terms))
    counts = Counter(subterm.node for subterm in places)
    for subterm in {
        subterm.node: subterm for subterm in places if counts[subterm.node] > 1
    }.values():
        # Some rules need two subterms to be equal, so they must shrink together.
        for make in (*_parts(subterm.node), *_smaller(subterm, terms)):
            yield partial(_everywhere, program, subterm.node, make)
    if isinstance(program, Lambda):
        yield partial(closed, program.result)
        name = FreshNames(program).make("v")
        for node in dict.fromkeys(subterm.node for subterm in places[1:]):
            if node.height > 1 and node.type_signature.has_values:
                yield partial(_as_input, program.result, node, name)
    for declared in types_in(program):
        if declared.is_data and declared != INT32:
            for simpler in (INT32, TensorType("float32"), *declared.children()):
                yield partial(retyped, program, declared, simpler, terms)
        if isinstance(declared, StructType):
            for index in range(min(len(declared), _MOST_PARTS)):
                others = [*range(index), *range(index + 1, len(declared))]
                yield partial(with_fields, program, declared, others, terms)


def _placed(subterm: Subterm, make: Callable[[], Node]) -> Node:
    return subterm.replaced(make())


def _everywhere(program: Node, old: Node, make: Callable[[], Node]) -> Node:
    return replaced_everywhere(program, old, make())


def _as_input(body: Node, node: Node, name: str) -> Node:
    return closed(replaced_everywhere(body, node, Reference(name, node.type_signature)))


def _parts(node: Node) -> list[Callable[[], Node]]:
    """The innermost subterms, whatever their types."""
    parts = distinct(node, Node.children)
    chosen = [each for each in parts if each.type_signature.has_values][:_MOST_PARTS]
    return [partial(_same, each) for each in chosen]


def _smaller(subterm: Subterm, terms: Terms) -> Iterator[Callable[[], Node]]:
    node, declared = subterm.node, subterm.node.type_signature
    inner = [grandchild for child in node.children() for grandchild in (child, *child.children())]
    inner += [each for child in inner for each in child.children()]
    fitting = [
        each
        for each in (*(paths_in(subterm.names) if node.height > 1 else ()), *inner)
        if declared.is_assignable_from(each.type_signature) or each in node.children()
    ]
    if isinstance(declared, TensorType):
        tensor = node.value if isinstance(node, Literal) else terms.literal(declared).value
        fitting += [Literal(simple, declared) for simple in (*simpler_tensors(tensor), tensor)]
    if isinstance(declared, FunctionType) and all(part.is_data for part in declared.children()):
        fitting += [stand_in(name, declared) for name in ("f", "g", DRAW)]
    elif declared.is_data:
        fitting.append(Call(stand_in(DRAW, FunctionType(None, declared))))
    yield from (partial(_same, each) for each in sorted(fitting, key=lambda each: each.size))
    if declared.has_values and declared.size < 20 and node.size > 3:
        yield partial(terms.leaf, declared, subterm.names)
    match node:
        case Block(locals_, result):
            for index, (name, value) in enumerate(locals_):
                earlier, later = locals_[:index], locals_[index + 1 :]
                yield partial(Block, earlier + later, result)
                yield partial(Block, earlier, value)
                yield partial(_inlined, earlier, name, value, Block(later, result))
        case Call(Lambda(str() as name, _, body), Node() as argument):
            yield partial(substitute, body, {name: argument})
            yield partial(Block, [(name, argument)], body)
        case Selection(Struct(elements), chosen):
            for index in range(len(elements)):
                rest = Struct(elements[:index] + elements[index + 1 :])
                yield partial(Selection, rest, chosen - (index < chosen))
        case Struct(elements):
            fields = list(node.items())
            yield from (partial(Struct, fields[:i] + fields[i + 1 :]) for i in range(len(fields)))
            yield partial(Struct, elements)


def _same(node: Node) -> Node:
    return node


def _inlined(earlier: tuple[tuple[str, Node], ...], name: str, value: Node, rest: Block) -> Node:
    inlined = substitute(rest, {name: value})
    assert isinstance(inlined, Block)
    locals_ = earlier + inlined.locals
    return Block(locals_, inlined.result) if locals_ else inlined.result
