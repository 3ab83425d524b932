"""Edits of whole programs that both the search and the shrinker make."""

from collections.abc import Callable

from regraft.ast import (
    Block,
    Call,
    CompiledComputation,
    FunctionType,
    Intrinsic,
    Lambda,
    Literal,
    Node,
    Reference,
    Selection,
    StructType,
    TensorType,
    Type,
    free_names,
)
from regraft.ast.intrinsics import signature_for
from regraft.ast.names import FreshNames
from regraft.errors import RegraftError
from regraft.rewrite import transform_postorder
from regraft.testing import stand_ins
from regraft.testing.choices import Seeded
from regraft.testing.generators import shown
from regraft.testing.recipes import INT32
from regraft.testing.sites import is_program, sites
from regraft.testing.terms import Hints, Names, Terms

_PLAIN = ("0", "1", "2", "0.0", "1.0", "2.0")  # Literals that rules look for, and that stay.


def attempted(edit: Callable[[], Node | None]) -> Node | None:
    """The edited program, if it still is one. An edit need not foresee each way to be ill typed."""
    try:
        program = edit()
    except RegraftError:
        return None
    return program if program is not None and is_program(program) else None


def closed(term: Node) -> Node:
    """A program around any term: its free names become inputs, or else arbitrary functions."""
    if isinstance(term.type_signature, FunctionType) and is_program(term):
        return term
    terms = Terms(Seeded(0), [INT32], Hints())
    terms.draws = 0
    free, fresh = _free_types(term), FreshNames(term)
    signature = term.type_signature
    if (
        isinstance(signature, FunctionType)
        and signature.parameter
        and signature.parameter.has_values
    ):
        argument = Reference(fresh.make("v", term, {}), signature.parameter)
        free[argument.name] = signature.parameter
        term = Call(term, argument)
    if term.type_signature.has_function:
        term = shown(terms, term, {})
    inputs = {name: declared for name, declared in free.items() if declared.has_values}
    locals_ = [(name, terms.leaf(each, {})) for name, each in free.items() if each.has_function]
    name, parameter = next(iter(inputs.items()), (None, None))
    if len(inputs) > 1:
        name, parameter = fresh.make("p", term, {}), StructType(inputs)
        locals_ += [(field, Selection(Reference(name, parameter), field)) for field in inputs]
    return Lambda(name, parameter, Block(locals_, term) if locals_ else term)


def _free_types(term: Node) -> Names:
    """The narrowest type at which each free name is used."""
    found: Names = {}
    for site in sites(term) if free_names(term) else ():
        node = site.node
        if isinstance(node, Reference) and node.name not in site.names:
            known = found.setdefault(node.name, node.type_signature)
            if known.is_assignable_from(node.type_signature):
                found[node.name] = node.type_signature
    return found


def retyped(program: Node, old: Type, new: Type, terms: Terms) -> Node:
    """The program with `new` wherever it had the type `old`."""

    def changed(declared: Type) -> Type:
        if declared == old or not declared.children():
            return new if declared == old else declared
        return declared.with_children([changed(part) for part in declared.children()])

    def rebuilt(node: Node) -> Node:
        declared = changed(node.type_signature)
        match node:
            case Intrinsic("generic_divide"):  # A quotient of integers is no integer.
                return Intrinsic(node.uri, signature_for(node.uri, declared.children()[0]))
            case Reference(label) | Intrinsic(label):
                return type(node)(label, declared)
            case Lambda(name, Type() as parameter, _):
                return Lambda(name, changed(parameter), rebuilt(node.result))
            case CompiledComputation(stand_ins.RUNTIME) if isinstance(declared, FunctionType):
                return stand_ins.stand_in(node.name, declared)
            case Literal(value) if declared != node.type_signature:
                match declared:
                    case TensorType(dtype, ()) if dtype.kind in "iuf" and str(value) in _PLAIN:
                        return Literal(dtype.type(value), declared)
                return terms.leaf(declared, {})
        return node.with_children([rebuilt(child) for child in node.children()])

    return rebuilt(program)


def replaced_everywhere(program: Node, old: Node, new: Node) -> Node:
    result, _ = transform_postorder(program, lambda n: (new, True) if n == old else (n, False))
    return result
