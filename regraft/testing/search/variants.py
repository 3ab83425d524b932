"""What is tried on purpose, and first, wherever a rule fires in a new way.

The firing is cut down to its core. That is run at the edges of its inputs' dtypes, and then with
each literal at its edges, with other dtypes and shapes, and with draws for operands.
"""

import contextlib
import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from regraft.ast import (
    Block,
    Call,
    CompiledComputation,
    FederatedType,
    FunctionType,
    Intrinsic,
    Lambda,
    Literal,
    Node,
    Reference,
    Selection,
    SequenceType,
    Struct,
    StructType,
    TensorType,
    Type,
    call_intrinsic,
)
from regraft.ast.intrinsics.definitions import Trait, signature_for, uri_at, uris_with
from regraft.ast.nodes import signature_of
from regraft.ast.types import types_in
from regraft.ast.values.dtypes import DTYPES, DType, array_dtype, kind_of
from regraft.ast.walking import kinds
from regraft.ast.walking.access import holds
from regraft.ast.walking.access import kind_of as kind_of_node
from regraft.caches import cache_facts
from regraft.errors import RegraftError
from regraft.rewrite import walk
from regraft.rewrite.engine.steps import called_uri
from regraft.rewrite.transforms.to_graph import has_ops
from regraft.testing.generate import graphs
from regraft.testing.generate.edges import MOST_EDGES, edges_of
from regraft.testing.generate.edits import (
    attempted,
    combined,
    failing_like,
    plain_terms,
    replaced_everywhere,
    with_names_used,
)
from regraft.testing.generate.ops.calls import settings_of
from regraft.testing.generate.recipes import INT32, RECIPES
from regraft.testing.generate.retyping import recast, resized, retyped, with_dtypes
from regraft.testing.generate.stand_ins import DRAW, RUNTIME, stand_in
from regraft.testing.generate.subterms import Subterm, subterms
from regraft.testing.generate.terms import Terms, paths_in
from regraft.testing.oracle.inputs import EDGES, ZIGZAG, Inputs, Pick, gentle, inputs_for, thorough
from regraft.testing.oracle.probes import Graphs, Probe, Trial

_DTYPES = ["float32", "int32", "int64", "uint8", "float64", "float16", "int8", "str", "bool"]
_DTYPES += ["uint64", "complex64", "bfloat16"]
_SHAPES = ((2,), (None,), (), (2, 2), (0,))
_LARGEST_TYPE = 12
_MOST_LITERALS = 3
_MOST_DRAWN = 10
# The operations that only move values about, or hand them to functions.
_MOVING = {"federated_broadcast", "federated_aggregate", "sequence_map", "sequence_reduce"}.union(
    *map(uris_with, (Trait.MAP, Trait.ZIP, Trait.VALUE, Trait.EVAL, Trait.SELECT))
)
_LARGEST_LITERAL = 64  # In items.
_ZEROS = (3, 4)  # Where -0.0 and 0.0 are among the edges of a float.
_LATER = 12  # How many variants of one core go before those of the next.


@dataclass(frozen=True)
class Variant:
    """If `is_core` and it fires, it has variants of its own. A repeat has been run before."""

    make: Callable[[], Node | None]
    pick: Pick
    is_core: bool = False
    is_repeat: bool = False


Ranked = tuple[int, Variant]  # The lower, the sooner.


def _plain(inputs: Inputs) -> Iterable[int]:
    return 0, ZIGZAG


def _some(inputs: Inputs) -> Iterable[int]:
    """One with no clients, and those that are plain, of mixed signs, negative, and at an edge."""
    return 0, 3, ZIGZAG, 14, *inputs.edges[1:2], *inputs.uneven


def _edges(inputs: Inputs) -> Iterable[int]:
    """Each edge in all the items, and among others in the first of every three."""
    edges = (n for n in inputs.edges if n < EDGES.start + 2 * MOST_EDGES)
    return 1, 7, 12, 15, *inputs.uneven, *edges


def _zeros(inputs: Inputs) -> Iterable[int]:
    return 0, 14, *(n for n in inputs.edges if (n - EDGES.start) % MOST_EDGES in _ZEROS)


class Variants:
    """A queue, in which the likeliest variants of every core come before the rest of any."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._heap: list[tuple[int, int, Variant]] = []
        self._outlines: set[object] = set()
        self._forms: set[object] = set()  # The outlines, without dtypes or shapes.
        self._served = 0  # The rank of the last one that was taken.
        self._order = itertools.count()

    def __bool__(self) -> bool:
        return bool(self._heap)

    def pop(self) -> Variant:
        self._served, _, variant = heapq.heappop(self._heap)
        return variant

    def add(self, core: Node, is_retyped: bool = False) -> bool:
        """Whether it is a new one, and runs. One that differs only in dtypes is as if retyped."""
        parts, outline = subterms(core), outline_of(core)
        if outline in self._outlines or not (is_retyped or _runs(core)):
            return False
        variants = list(_of_values(core, parts, is_first=not self._outlines))
        self._outlines.add(outline)
        start, form = self._served + _LATER, outline_of(core, with_dtypes=False)
        if not is_retyped and form not in self._forms:
            start = min(start, _LATER * len(self._forms))
            self._forms.add(form)
            variants += [*_of_operands(core, parts, self._terms), *_of_types(core, parts)]
            variants += _of_structure(core, parts)
        for rank, variant in variants:
            heapq.heappush(self._heap, (start + rank, next(self._order), variant))
        return True


def outline_of(term: Node, with_dtypes: bool = True) -> object:
    """Names and the values of literals are about to be varied, so they tell no two cores apart."""

    def label(declared: Type) -> object:
        is_told = with_dtypes and isinstance(declared, TensorType)
        inner = declared.children() if declared.size <= _LARGEST_TYPE else ()
        return declared if is_told else (type(declared), *map(label, inner))

    return tuple(
        (kind_of_node(node), getattr(node, "uri", None) or len(node.children()))
        + (() if node.children() else (label(node.type_signature),))
        for node in walk(term)
    )


def _runs(core: Node) -> bool:
    probes = (Probe(Trial(core, given, Graphs())) for given in inputs_for(core, gentle))
    return not all(isinstance(probe.result, Exception) for probe in probes)


def _computes(parts: Sequence[Subterm]) -> bool:
    """Whether the values that it is given can matter, beyond being told apart."""
    return any(
        isinstance(node, Literal)
        or (isinstance(node, Intrinsic) and node.uri not in _MOVING)
        or (isinstance(node, CompiledComputation) and node.runtime != RUNTIME)
        for node in (each.node for each in parts)
    )


def _of_values(core: Node, parts: Sequence[Subterm], is_first: bool) -> Iterator[Ranked]:
    if not _computes(parts):
        yield 0, Variant(lambda: core, _some, is_repeat=True)
        return
    yield 0, Variant(lambda: core, thorough if is_first else _edges, is_repeat=True)
    yield 1, Variant(partial(_reciprocal, core), _zeros)
    settings = {id(node) for each in parts for node in settings_of(each.node)}
    literals = [x for x in parts if _is_small_literal(x.node) and id(x.node) not in settings]
    del literals[_MOST_LITERALS:]
    if floats := [each for each in literals if kind_of(_dtype_of(each.node)) == "float"]:
        yield from ((3, Variant(partial(_with_zeros, core, floats, n), _plain)) for n in (0, 1))
    groups = [[each] for each in literals] + [literals] * (len(literals) > 1)
    for group in groups:
        count = max(len(edges_of(_dtype_of(each.node))) for each in group)
        for index in range(count):
            yield 2 + 2 * index, Variant(partial(_at_edge, core, group, index, True), _some)
            if any(np.size(getattr(each.node, "value", 0)) > 1 for each in group):
                yield 9 + 3 * index, Variant(partial(_at_edge, core, group, index, False), _some)


def _of_operands(core: Node, parts: Sequence[Subterm], terms: Terms) -> Iterator[Ranked]:
    for index, make in enumerate(_with_draws(parts, terms)):
        yield 1 + index, Variant(make, _plain)
        for use in range(2 if index < _MOST_LITERALS else 0):
            yield 2 + index + use, Variant(partial(_with_a_use_delayed, make, use), _plain)
    lively = attempted(partial(with_names_used, core))
    if lively is not None and lively != core:
        yield 1, Variant(lambda: lively, _plain)
        for index, make in enumerate(_with_draws(subterms(lively), terms)):
            yield 2 + index, Variant(make, _plain)
    for place in parts:
        if isinstance(place.node, Intrinsic):
            for uri in _relatives(place.node):
                other = Intrinsic(uri, place.node.type_signature)
                yield 4, Variant(partial(place.replaced, other), _some, is_core=True)
    for node in dict.fromkeys(each.node for each in parts):
        if isinstance(node, CompiledComputation) and graphs.is_generated(node):
            for index, name in enumerate(graphs.names_for(signature_of(node))):
                yield 2 + index, Variant(partial(_with_graph, core, node, name), _some)


def _of_types(core: Node, parts: Sequence[Subterm]) -> Iterator[Ranked]:
    tensors = [each for each in types_in(core) if isinstance(each, TensorType)]
    tensors = tensors if _computes(parts) else []
    for dtype in [*dict.fromkeys(each.dtype for each in tensors)][:_MOST_LITERALS]:
        for index, name in enumerate(_DTYPES):
            if DTYPES[name] != dtype:
                yield 2 * index, Variant(partial(recast, core, dtype, DTYPES[name]), _some, True)
    for old in tensors[:_MOST_LITERALS]:
        others: list[tuple[int, Type]] = [
            (5 + 5 * n, TensorType(old.dtype, shape)) for n, shape in enumerate(_SHAPES)
        ]
        others += [(12, StructType([old, old]))]
        for rank, new in others:
            if new != old:
                yield rank, Variant(partial(retyped, core, old, new, plain_terms()), _some, True)
    # Some operands, as those of a cast or the weights of a mean, need not match any other.
    for group in _operand_groups(parts):
        other = "int32" if _dtype_of(group[0]).name == "int64" else "int64"
        if attempted(partial(_in_dtype, core, group, other)) is not None:
            for index, name in enumerate(_DTYPES):
                yield 3 + index, Variant(partial(_in_dtype, core, group, name), _some, True)


def _operand_groups(parts: Sequence[Subterm]) -> list[tuple[Node, ...]]:
    """Each tensor that is a leaf and an operand, and those that have one role in several calls."""
    roles: dict[object, dict[Node, None]] = {}
    for place in parts:
        node, call = place.node, place.parent and place.parent.parent
        uri = None if call is None else called_uri(call.node)
        if uri and node.height == 1 and isinstance(node.type_signature, TensorType):
            for role in (node, (uri, place.path[-1], node.type_signature)):
                roles.setdefault(role, {})[node] = None
    return list(dict.fromkeys(map(tuple, roles.values())))


def _in_dtype(core: Node, operands: tuple[Node, ...], dtype: str) -> Node:
    return with_dtypes(core, dict.fromkeys(operands, DTYPES[dtype]))


def _of_structure(core: Node, parts: Sequence[Subterm]) -> Iterator[Ranked]:
    """Fields and axes that are easy to mistake for each other, and a branch that would fail."""
    tensors = [each for each in types_in(core) if isinstance(each, TensorType)]
    if len(tensors) > 1:
        yield 2, Variant(partial(_of_one_type, core, tensors), _plain)
    sizes = sorted({size for each in tensors for size in each.shape or () if size is not None})
    if has_ops(core) and sizes != [2]:
        yield 1, Variant(partial(_of_one_size, core, sizes), _plain, is_core=True)
    structs = [each for each in parts if isinstance(each.node, Struct) and each.node.size > 2]
    for place in structs[:_MOST_LITERALS]:
        yield 4, Variant(partial(_named_backwards, place), _plain)
    for place in parts:
        call = place.parent and place.parent.parent and place.parent.parent.parent
        if call and called_uri(call.node) == "switch" and place.path[-2] == 1:
            yield 3, Variant(partial(_failing_at, place), _edges)


def _of_one_type(core: Node, tensors: list[TensorType]) -> Node:
    for old in tensors:
        core = retyped(core, old, INT32, plain_terms())
    return core


def _of_one_size(core: Node, sizes: list[int]) -> Node:
    return reduce(lambda program, size: resized(program, size, 2), sizes, core)


def _named_backwards(place: Subterm) -> Node:
    fields = place.node.children()
    return place.replaced(Struct(fields, names=[f"n{n}" for n in range(len(fields), 0, -1)]))


def _failing_at(place: Subterm) -> Node | None:
    failing = failing_like(place.node)
    return failing and place.replaced(failing)


@cache_facts
def _relatives(intrinsic: Intrinsic) -> list[str]:
    """The other operations that have this very type."""
    found = []
    for uri in RECIPES:
        with contextlib.suppress(RegraftError):
            if signature_for(uri, signature_of(intrinsic).parameter) == intrinsic.type_signature:
                found.append(uri)
    return [uri for uri in found if uri != intrinsic.uri]


def _with_graph(core: Node, old: Node, name: str) -> Node:
    return replaced_everywhere(core, old, graphs.graph(name, signature_of(old)))


def _is_small_literal(node: Node) -> bool:
    return isinstance(node, Literal) and 0 < np.size(node.value) <= _LARGEST_LITERAL


def _dtype_of(literal: Node) -> DType:
    assert isinstance(literal.type_signature, TensorType)
    return literal.type_signature.dtype


def _at_edge(core: Node, literals: list[Subterm], index: int, is_everywhere: bool) -> Node:
    """The core with the edge in all the items of these literals, or else in the last of each."""
    for path in [each.path for each in literals]:
        place = next(each for each in subterms(core) if each.path == path)
        assert isinstance(place.node, Literal)
        dtype = _dtype_of(place.node)
        items, edges = np.array(place.node.value, array_dtype(dtype)), edges_of(dtype)
        items.reshape(-1)[0 if is_everywhere else -1 :] = np.array(
            edges[index % len(edges)], items.dtype
        )
        core = place.replaced(Literal(items[()], place.node.type_signature))
    return core


def _with_zeros(core: Node, literals: list[Subterm], first: int) -> Node | None:
    """The core with zeros of alternating signs, which are equal, but not as divisors."""
    for index, literal in enumerate(literals, first):
        core = _at_edge(core, [literal], _ZEROS[index % 2], True)
    return _reciprocal(core)


def _reciprocal(core: Node) -> Node | None:
    """One over the result, which turns the sign of a zero into that of an infinity."""
    if not isinstance(core, Lambda):
        return None
    result = Reference("result", core.result.type_signature)
    paths = paths_in({result.name: result.type_signature})
    inverses = [each for each in map(_one_over, paths) if each is not None]
    body = Block([(result.name, core.result)], Struct(inverses))
    return core.with_children([body]) if inverses else None


def _one_over(value: Node) -> Node | None:
    declared = value.type_signature
    leaf = declared.member if isinstance(declared, FederatedType) else declared
    if not isinstance(leaf, TensorType) or kind_of(leaf.dtype) != "float":
        return None
    one = Literal(np.ones([1 if n is None else n for n in leaf.shape or ()], leaf.dtype)[()], leaf)
    if not isinstance(declared, FederatedType):
        return call_intrinsic("generic_divide", one, value)
    invert = Lambda("x", leaf, call_intrinsic("generic_divide", one, Reference("x", leaf)))
    return call_intrinsic(uri_at(Trait.MAP, declared.placement), invert, value)


def _with_draws(parts: Sequence[Subterm], terms: Terms) -> Iterator[Callable[[], Node]]:
    """The core with a draw for an operand or a function, wherever that stands."""
    core = parts[0].node
    leaves = {each.node: each for each in reversed(parts[1:]) if not each.node.children()}
    operands = [each for each in leaves.values() if not _is_selected_from(each)]
    for place in operands[::-1][:_MOST_DRAWN]:
        declared = place.node.type_signature
        if isinstance(place.node, Reference) and isinstance(declared, SequenceType):
            yield partial(_drawing_when_read, parts, place.node)
        if isinstance(place.node, Reference | Literal) and declared.is_data:
            draw = terms.draw(declared)
        elif isinstance(declared, FederatedType) and not declared.all_equal:
            thunk = stand_in(DRAW, FunctionType(None, declared.member))
            draw = call_intrinsic("federated_eval_at_clients", thunk)
        elif isinstance(declared, FunctionType) and all(t.is_data for t in declared.children()):
            if holds(place.node, kinds.INTRINSIC):
                continue
            draw = stand_in(DRAW, declared)
        else:
            continue
        yield partial(replaced_everywhere, core, place.node, draw)


def _with_a_use_delayed(make: Callable[[], Node], from_the_end: int) -> Node | None:
    """One use of a name goes under a lambda that is called twice, and is still one use."""
    uses = [each for each in subterms(make()) if isinstance(each.node, Reference)]
    uses = [each for each in uses if each.node.type_signature.is_data]
    if len(uses) <= from_the_end:
        return None
    use = uses[-1 - from_the_end]
    thunk = Lambda(None, None, use.node)
    call = Call(Reference("later", thunk.type_signature))
    both = combined(call, call)
    return both and use.replaced(Block([("later", thunk)], both))


def _is_selected_from(place: Subterm) -> bool:
    """As the parameter of a core is, to give each of its inputs a name."""
    selection = place.parent
    block = selection and selection.parent
    is_local = block is not None and isinstance(block.node, Block) and len(block.path) == 1
    return is_local and selection is not None and isinstance(selection.node, Selection)


def _drawing_when_read(parts: Sequence[Subterm], sequence: Reference) -> Node:
    """The core with the name bound again, to a sequence that draws at each reading."""
    (element,) = sequence.type_signature.children()
    lazy = call_intrinsic("sequence_map", stand_in(DRAW, FunctionType(element, element)), sequence)
    place = next(each for each in parts if sequence.name in each.names)
    return place.replaced(Block([(sequence.name, lazy)], place.node))
