"""Plausible wrong rules, each one line away from a right one.

Each function makes a rule: the right one, or with `slip` the wrong one. They use only the public
API, as a user's rules would.
"""

import numpy as np

from regraft import rule
from regraft.ast import (
    Block,
    Call,
    Intrinsic,
    Lambda,
    Literal,
    Reference,
    Selection,
    Struct,
    TensorType,
    call_intrinsic,
    free_names,
    substitute,
)

SLIPS = {}


def slips(*targets):
    """Registers `function(node, scope, slip)` as a pair of rules."""

    def register(function):
        def make(slip):
            def twin(node, scope):
                return function(node, scope, slip)

            twin.__name__ = function.__name__
            return rule(*targets)(twin)

        SLIPS[function.__name__] = make
        return function

    return register


def is_scalar(node, kinds):
    declared = node.type_signature
    return (
        isinstance(declared, TensorType) and declared.shape == () and declared.dtype.kind in kinds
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


def fits(replacement, node):
    return node.type_signature.is_assignable_from(replacement.type_signature)


# Names


@slips(Call)
def trap_1_beta_captures(node, scope, slip):
    match node:
        case Call(Lambda(str() as name, _, body), argument) if not scope.draws(argument):
            return (
                naive_substitute(body, name, argument)
                if slip
                else substitute(body, {name: argument})
            )


@slips(Block)
def trap_2_inlining_past_a_later_local(node, scope, slip):
    match node:
        case Block([(name, Lambda() as value), *rest], result):
            if slip:
                return naive_substitute(Block(rest, result), name, value)
            return substitute(Block(rest, result), {name: value})


@slips(Block)
def trap_5_a_namesake_keeps_a_local_alive(node, scope, slip):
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
def trap_8_replacing_under_a_shadow(node, scope, slip):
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
def trap_9_an_alias_is_captured(node, scope, slip):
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


# Structs


@slips(Selection)
def selecting_from_the_wrong_end(node, scope, slip):
    match node:
        case Selection(Struct(elements), index):
            chosen = elements[-1 - index if slip else index]
            return chosen if fits(chosen, node) else None


@slips(Selection)
def selecting_through_let_the_first_field(node, scope, slip):
    match node.source, scope.resolve(node.source):
        case Reference(), Struct(elements) if not scope.draws(Struct(elements)):
            chosen = elements[0 if slip else node.index]
            return chosen if fits(chosen, node) else None


@slips(Struct)
def a_struct_of_its_own_fields_in_any_order(node, scope, slip):
    match node:
        case Struct([Selection(Reference() as s, i), Selection(t, j)]) if s == t and fits(s, node):
            if {i, j} == {0, 1} if slip else (i, j) == (0, 1):
                return s


@slips(Struct)
def a_struct_of_the_fields_of_two(node, scope, slip):
    match node:
        case Struct([Selection(Reference() as s, 0), Selection(t, 1)]) if fits(s, node):
            return s if slip or s == t else None


# Draws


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


# Placements


def composed(outer, inner, scope):
    f, g = (Reference(scope.fresh("f"), each.type_signature) for each in (outer, inner))
    x = Reference(scope.fresh("x"), inner.type_signature.parameter)
    return Block(
        [(f.name, outer), (g.name, inner)], Lambda(x.name, x.type_signature, Call(f, Call(g, x)))
    )


@slips("federated_map")
def maps_fused_in_the_wrong_order(node, scope, slip):
    match node.argument:
        case Struct([g, inner]):
            match scope.resolve(inner):
                case Call(Intrinsic("federated_map"), Struct([f, x])):
                    pair = (f, g) if slip and f.type_signature == g.type_signature else (g, f)
                    return call_intrinsic("federated_map", composed(*pair, scope), x)


@slips("sequence_map")
def fusing_with_a_parameter_that_captures(node, scope, slip):
    match node.argument:
        case Struct([Lambda() as g, Call(Intrinsic("sequence_map"), Struct([Lambda() as f, s]))]):
            x = Reference(f.parameter_name if slip else scope.fresh("x"), f.parameter_type)
            return call_intrinsic(
                "sequence_map", Lambda(x.name, x.type_signature, Call(g, Call(f, x))), s
            )


@slips("federated_map", "federated_apply")
def any_name_is_taken_for_the_identity(node, scope, slip):
    match node.argument:
        case Struct([Lambda(name, _, Reference(used)), value]) if slip or used == name:
            return value if fits(value, node) else None


@slips("federated_sum", "federated_max", "federated_mean")
def reducing_a_broadcast_value(node, scope, slip):
    match node.argument:
        case Call(Intrinsic("federated_broadcast"), x):
            return x if slip else Call(node.function, Block([], node.argument))


@slips("federated_sum")
def summing_before_the_map(node, scope, slip):
    match node.argument:
        case Call(Intrinsic("federated_map"), Struct([f, x])) if fits(x, node.argument):
            is_identity = isinstance(f, Lambda) and f.result == Reference(
                f.parameter_name, f.parameter_type
            )
            if slip or is_identity:
                return call_intrinsic("federated_apply", f, Call(node.function, x))


@slips("federated_map")
def a_field_of_a_zip_is_the_wrong_one(node, scope, slip):
    match node.argument:
        case Struct(
            [Lambda(x, _, Selection(Reference(y), i)), Call(Intrinsic(uri), Struct(parts))]
        ):
            if x == y and uri == "federated_zip_at_clients":
                chosen = parts[0 if slip else i]
                return chosen if fits(chosen, node) else None


@slips("federated_weighted_mean")
def constant_weights_may_be_zero(node, scope, slip):
    match node.argument:
        case Struct([x, Call(Intrinsic("federated_value_at_clients"), Literal(weight))]):
            return call_intrinsic("federated_mean", x) if slip or weight == 1 else None


@slips("federated_sum")
def a_sum_whose_merge_drops_a_side(node, scope, slip):
    member = node.type_signature.member
    pair = Reference("p", [member, member])
    add = Lambda("p", pair.type_signature, call_intrinsic("generic_plus", pair))
    merge = Lambda("p", pair.type_signature, Selection(pair, 0)) if slip else add
    report = Lambda("s", member, Reference("s", member))
    zero = Intrinsic("generic_zero", member)
    return call_intrinsic("federated_aggregate", node.argument, zero, add, merge, report)


@slips("federated_mean")
def a_mean_that_counts_at_the_server(node, scope, slip):
    member = node.type_signature.member
    if isinstance(member, TensorType) and member.shape == ():
        one = Literal(1.0, member)
        count = call_intrinsic("federated_sum", call_intrinsic("federated_value_at_clients", one))
        count = call_intrinsic("federated_value_at_server", one) if slip else count
        return call_intrinsic(
            "generic_divide", call_intrinsic("federated_sum", node.argument), count
        )


@slips("federated_secure_modular_sum")
def a_modular_sum_that_forgets_its_modulus(node, scope, slip):
    match node.argument:
        case Struct([x, modulus]):
            return (
                call_intrinsic("federated_sum", x)
                if slip
                else Call(node.function, Struct([x, Block([], modulus)]))
            )


# Arithmetic


@slips("generic_multiply")
def times_zero_forgets_nan(node, scope, slip):
    match node.argument:
        case Struct([_, Literal(value) as zero]) if is_scalar(zero, "if" if slip else "i"):
            return zero if value == 0 else None


@slips("generic_plus")
def strings_do_not_commute(node, scope, slip):
    match node.argument:
        case Struct([a, b]) if is_scalar(a, "ifU" if slip else "if"):
            return Call(node.function, Struct([b, a]))


@slips("generic_plus", "generic_divide")
def division_does_not_associate(node, scope, slip):
    match node:
        case Call(Intrinsic(uri) as op, Struct([Call(inner, Struct([a, b])), c])) if inner == op:
            if is_scalar(a, "if") and (slip or uri == "generic_plus"):
                return Call(op, Struct([a, Call(op, Struct([b, c]))]))


@slips("generic_plus")
def folding_forgets_that_integers_wrap(node, scope, slip):
    match node.argument:
        case Struct([Literal(a) as left, Literal(b)]) if is_scalar(left, "i"):
            return Literal(int(a) + int(b) if slip else np.add(a, b), node.type_signature)


@slips("generic_divide")
def a_value_over_itself_may_be_zero(node, scope, slip):
    match node.argument:
        case Struct([Reference() | Literal() as a, b]) if a == b and is_scalar(a, "f"):
            if slip or (isinstance(a, Literal) and a.value in (1, 2, 3)):
                return Literal(1.0, node.type_signature)


@slips("switch")
def switch_is_off_by_one(node, scope, slip):
    match node.argument:
        case Struct([Literal(index), Struct(branches), x]) if 0 <= index < len(branches):
            return Call(branches[index - 1 if slip else index], x)


@slips("sequence_reduce")
def a_map_is_fused_into_the_wrong_side_of_a_fold(node, scope, slip):
    match node.argument:
        case Struct([Call(Intrinsic("sequence_map"), Struct([f, s])), zero, step]):
            if (
                not scope.draws(node.argument)
                and f.type_signature.parameter
                == zero.type_signature
                == f.type_signature.result
                == node.type_signature
            ):
                p = Reference(scope.fresh("p"), [zero.type_signature] * 2)
                state, item = Selection(p, 0), Selection(p, 1)
                fields = [Call(f, state), item] if slip else [state, Call(f, item)]
                fused = Lambda(p.name, p.type_signature, Call(step, Struct(fields)))
                return call_intrinsic("sequence_reduce", s, zero, fused)
