"""Edits of whole programs that both the search and the shrinker make."""

from collections.abc import Callable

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
    call_intrinsic,
    free_names,
)
from regraft.ast.names.fresh import FreshNames
from regraft.ast.runtimes.draws import holds_draw
from regraft.errors import RegraftError
from regraft.rewrite import transform_postorder
from regraft.testing.generate import stand_ins
from regraft.testing.generate.choices import Seeded
from regraft.testing.generate.generators import called_twice, shown
from regraft.testing.generate.recipes import INT32, Names
from regraft.testing.generate.subterms import is_program, subterms
from regraft.testing.generate.terms import Hints, Terms


def attempted(edit: Callable[[], Node | None]) -> Node | None:
    """The edited program, if it still is one. An edit need not foresee each way to be ill typed."""
    try:
        program = edit()
    except RegraftError:
        return None
    return program if program is not None and is_program(program) else None


def plain_terms() -> Terms:
    """Makes the same terms each time, and none that draws."""
    terms = Terms(Seeded(0), [INT32], Hints())
    terms.draws = 0
    return terms


def closed(term: Node) -> Node:
    """A program around any term: its free names become inputs, or else arbitrary functions."""
    if isinstance(term.type_signature, FunctionType) and is_program(term):
        return term
    terms = plain_terms()
    free, fresh = _free_types(term), FreshNames(term)
    signature = term.type_signature
    if (
        isinstance(signature, FunctionType)
        and signature.parameter
        and signature.parameter.has_values
    ):
        argument = Reference(fresh.make("v"), signature.parameter)
        free[argument.name] = signature.parameter
        term = Call(term, argument)
    if term.type_signature.has_function:
        term = shown(terms, term, {})
    inputs = {name: declared for name, declared in free.items() if declared.has_values}
    locals_ = [(name, terms.leaf(each, {})) for name, each in free.items() if each.has_function]
    name, parameter = next(iter(inputs.items()), (None, None))
    if len(inputs) > 1:
        name, parameter = fresh.make("p"), StructType(inputs)
        locals_ += [(field, Selection(Reference(name, parameter), field)) for field in inputs]
    return Lambda(name, parameter, Block(locals_, term) if locals_ else term)


def exposed(term: Node) -> Node:
    """A program that shows more than the term's value: its locals, or two calls of it."""
    match term:
        case Lambda(name, parameter, Block() as body) if not holds_draw(body):
            return closed(Lambda(name, parameter, _with_locals(body)))
        case Block() if not term.type_signature.has_function:
            return closed(_with_locals(term))
    if isinstance(term.type_signature, FunctionType):
        return closed(called_twice(plain_terms(), term, {}))
    return closed(term)


def _with_locals(block: Block) -> Node:
    locals_ = (Reference(name, value.type_signature) for name, value in dict(block.locals).items())
    parts = (part for part in (block.result, *locals_) if part.type_signature.has_values)
    return Block(block.locals, Struct(list(parts)))


def combined(node: Node, other: Node) -> Node | None:
    """A term of the type of `node` whose value depends on both."""
    pair = Struct([node, other])
    if not pair.type_signature.is_data:
        return None
    return Call(
        stand_ins.stand_in("h", FunctionType(pair.type_signature, node.type_signature)), pair
    )


def with_names_used(program: Node) -> Node:
    """The program with the body of each binder made to depend on the names that it ignored."""

    def used(node: Node) -> tuple[Node, bool]:
        if isinstance(node, Block):
            names = {name: value.type_signature for name, value in node.locals}
        elif isinstance(node, Lambda) and node.parameter_name and node.parameter_type:
            names = {node.parameter_name: node.parameter_type}
        else:
            return node, False
        *values, body = node.children()
        seen = free_names(body)
        idle = [Reference(name, t) for name, t in names.items() if t.is_data and name not in seen]
        both = combined(body, Struct(idle)) if idle else None
        return (node, False) if both is None else (node.with_children([*values, both]), True)

    return transform_postorder(program, used)[0]


def failing_like(node: Node) -> Node | None:
    """A term of the same type that fails when it is run, or a function that does when called."""
    declared = node.type_signature
    if isinstance(declared, FunctionType):
        name = FreshNames(node).make("v") if declared.parameter else None
        body = failing_like(Call(node, name and Reference(name, declared.parameter)))
        return body and Lambda(name, declared.parameter, body)
    if not declared.is_data:
        return None
    branches = Struct([stand_ins.stand_in("f", FunctionType(declared, declared))])
    return call_intrinsic("switch", Literal(1, INT32), branches, node)


def _free_types(term: Node) -> Names:
    """The narrowest type at which each free name is used."""
    found: Names = {}
    for subterm in subterms(term) if free_names(term) else ():
        node = subterm.node
        if isinstance(node, Reference) and node.name not in subterm.names:
            known = found.setdefault(node.name, node.type_signature)
            if known.is_assignable_from(node.type_signature):
                found[node.name] = node.type_signature
    return found


def conflated(term: Node, old: str, new: str) -> Node:
    """The term with `new` wherever it binds or uses the name `old`, whatever that captures."""

    def renamed(node: Node) -> Node:
        match node:
            case Reference(name) if name == old:
                return Reference(new, node.type_signature)
            case Lambda(name, parameter, body) if name == old:
                return Lambda(new, parameter, body)
            case Block(locals_, result):
                return Block([(new if n == old else n, value) for n, value in locals_], result)
        return node

    return transform_postorder(term, lambda node: (renamed(node), True))[0]


def replaced_everywhere(program: Node, old: Node, new: Node) -> Node:
    result, _ = transform_postorder(program, lambda n: (new, True) if n == old else (n, False))
    return result
