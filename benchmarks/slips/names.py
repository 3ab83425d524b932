"""Slips over scope: capture, shadowing, and locals that are still alive."""

from benchmarks.slips.common import fits, slips
from regraft.ast import (
    Block,
    Call,
    Lambda,
    Literal,
    Reference,
    Struct,
    free_names,
    substitute,
)


def naive_substitute(node, name, value, *, minds_shadowing=True):
    """Substitution that renames nothing."""
    match node:
        case Reference(used):
            return value if used == name else node
        case Lambda(bound) if bound == name and minds_shadowing:
            return node
        case Block(locals_, result) if name in node.names and minds_shadowing:
            last = node.names.index(name)
            seen = [(n, naive_substitute(v, name, value)) for n, v in locals_[: last + 1]]
            return Block([*seen, *locals_[last + 1 :]], result)
    children = node.children()
    return node.with_children(
        [naive_substitute(each, name, value, minds_shadowing=minds_shadowing) for each in children]
    )


@slips(Call)
def beta_captures(node, scope, slip):
    match node:
        case Call(Lambda(str() as name, _, body), argument) if not scope.draws(argument):
            return (
                naive_substitute(body, name, argument)
                if slip
                else substitute(body, {name: argument})
            )


@slips(Block)
def inlining_past_a_later_local(node, scope, slip):
    match node:
        case Block([(name, Lambda() as value), *rest], result):
            if slip:
                return naive_substitute(Block(rest, result), name, value)
            return substitute(Block(rest, result), {name: value})


@slips(Block)
def a_namesake_keeps_a_local_alive(node, scope, slip):
    needed, kept = set(free_names(node.result)), []
    for name, value in reversed(node.locals):
        if name in needed:
            kept.insert(0, (name, value))
            needed = (
                (needed | free_names(value)) - {name}
                if slip
                else (needed - {name}) | free_names(value)
            )
    return Block(kept, node.result)


@slips(Block)
def replacing_under_a_shadow(node, scope, slip):
    match node:
        case Block([(name, Literal() as value)], result):
            if slip and all(fits(value, each) for each in references(result, name)):
                return naive_substitute(result, name, value, minds_shadowing=False)
            return naive_substitute(result, name, value)


def references(node, name):
    if isinstance(node, Reference):
        return [node] if node.name == name else []
    return [found for child in node.children() for found in references(child, name)]


@slips(Block)
def an_alias_is_captured(node, scope, slip):
    match node:
        case Block([(name, Reference() as other)], result):
            return (
                naive_substitute(result, name, other) if slip else substitute(result, {name: other})
            )


@slips(Block)
def a_local_that_only_a_local_uses_is_dropped(node, scope, slip):
    match node:
        case Block([(name, _), *rest], result):
            if name not in free_names(result if slip else Block(rest, result)):
                return Block(rest, result)


@slips(Block)
def merging_blocks_in_the_wrong_order(node, scope, slip):
    match node:
        case Block(outer, Block(inner, result)):
            return Block(inner + outer if slip else outer + inner, result)


@slips(Block)
def lifting_locals_that_hide_a_name(node, scope, slip):
    match node:
        case Block([(name, Block(inner, value) as block), *rest], result):
            if slip or not set(block.names) & free_names(Block(rest, result)):
                return Block([*inner, (name, value), *rest], result)


@slips(Struct)
def lifting_a_block_out_of_a_struct(node, scope, slip):
    match node:
        case Struct([Block(locals_, first) as block, *rest]):
            if slip or not set(block.names) & free_names(Struct(rest)):
                return Block(locals_, Struct([first, *rest], names=node.names))


@slips(Call)
def lifting_a_block_out_of_a_callee(node, scope, slip):
    match node:
        case Call(Block(locals_, function) as block, argument) if argument is not None:
            if slip or not set(block.names) & free_names(argument):
                return Block(locals_, Call(function, argument))


@slips(Lambda)
def eta_when_the_callee_uses_the_parameter(node, scope, slip):
    match node:
        case Lambda(name, _, Call(function, Reference(used))) if used == name:
            if not scope.draws(function) and (slip or name not in free_names(function)):
                return function


@slips(Block)
def swapping_locals_of_one_name(node, scope, slip):
    match node:
        case Block([(a, x), (b, y), *rest], result) if a not in free_names(y):
            if b not in free_names(x) and (slip or a != b):
                return Block([(b, y), (a, x), *rest], result)


@slips(Reference)
def inlining_a_definition_that_is_shadowed(node, scope, slip):
    value = scope.definition(node.name) if slip else scope.resolve(node)
    if value is not None and not scope.draws(value):
        return value


@slips(Block)
def a_repeated_value_that_now_means_another(node, scope, slip):
    match node:
        case Block([(a, x), (b, y), *rest], result) if x == y and not scope.draws(x):
            if slip or a not in free_names(x):
                return Block([(a, x), (b, Reference(a, x.type_signature)), *rest], result)


@slips(Block)
def the_result_is_an_earlier_local(node, scope, slip):
    match node:
        case Block([*earlier, (name, value)], Reference(used)) if fits(value, node):
            if used in node.names if slip else used == name:
                return Block(earlier, value)


@slips(Block)
def a_local_that_is_used_once_counts_as_unused(node, scope, slip):
    match node:
        case Block([(name, _)], result) if scope.uses(name) <= (1 if slip else 0):
            return result


@slips(Call)
def naming_an_argument_with_a_name_that_is_not_fresh(node, scope, slip):
    match node:
        case Call(function, Call() as argument):
            local = Reference("tmp" if slip else scope.fresh("tmp"), argument.type_signature)
            return Block([(local.name, argument)], Call(function, local))


@slips(Call)
def unpacking_arguments_one_after_another(node, scope, slip):
    match node:
        case Call(Lambda(p, _, body), Struct([first, second])) if not isinstance(first, Reference):
            a, b = (p, scope.fresh("b")) if slip else (scope.fresh("a"), scope.fresh("b"))
            pair = Struct([Reference(a, first.type_signature), Reference(b, second.type_signature)])
            return Block([(a, first), (b, second), (p, pair)], body)
