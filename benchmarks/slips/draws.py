"""Slips that merge, copy or move a random draw."""

from benchmarks.slips.common import is_scalar, slips
from regraft.ast import (
    Block,
    Call,
    Intrinsic,
    Lambda,
    Literal,
    Reference,
    Struct,
    call_intrinsic,
    free_names,
    substitute,
)


@slips(Call)
def beta_copies_a_draw(node, scope, slip):
    match node:
        case Call(Lambda(str() as name, _, body), argument) if slip or not scope.draws(argument):
            return substitute(body, {name: argument})


@slips(Struct)
def equal_elements_merge_two_draws(node, scope, slip):
    match node:
        case Struct([Call() as left, right]) if left == right and (slip or not scope.draws(left)):
            shared = Reference(scope.fresh("t"), left.type_signature)
            return Block([(shared.name, left)], Struct([shared, shared], names=node.names))


@slips(Block)
def a_draw_used_once_moves_into_a_lambda(node, scope, slip):
    match node:
        case Block([(name, value)], result) if scope.uses(name) == 1:
            return substitute(result, {name: value}) if slip or not scope.draws(value) else None


@slips(Lambda)
def a_draw_is_hoisted_out_of_a_lambda(node, scope, slip):
    match node:
        case Lambda(str() as name, declared, Block([(local, value)], body)) if local != name:
            if name not in free_names(value) and (slip or not scope.draws(value)):
                return Block([(local, value)], Lambda(name, declared, body))


@slips("generic_multiply")
def doubling_copies_a_draw(node, scope, slip):
    match node.argument:
        case Struct([x, Literal(two) as c]) if is_scalar(c, "if") and two == 2:
            return call_intrinsic("generic_plus", x, x) if slip or not scope.draws(x) else None


@slips("federated_eval_at_clients")
def one_draw_for_all_clients(node, scope, slip):
    if slip or not scope.draws(node.argument):
        return call_intrinsic("federated_value_at_clients", Call(node.argument))


@slips("federated_map")
def mapping_before_the_broadcast(node, scope, slip):
    match node.argument:
        case Struct([f, Call(Intrinsic("federated_broadcast"), x)]) if slip or not scope.draws(f):
            return call_intrinsic("federated_broadcast", call_intrinsic("federated_apply", f, x))


@slips("federated_apply")
def a_function_is_inlined_at_each_of_two_fields(node, scope, slip):
    match node.argument:
        case Struct([Lambda(x, declared, Struct([a, b]) as body), value]):
            if slip or not scope.draws(value):
                parts = [
                    call_intrinsic("federated_apply", Lambda(x, declared, each), value)
                    for each in (a, b)
                ]
                return call_intrinsic("federated_zip_at_server", Struct(parts, names=body.names))
