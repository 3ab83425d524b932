"""False identities over placements and aggregations."""

from benchmarks.slips.common import composed, fits, is_identity, is_scalar, slips
from regraft.ast import (
    Call,
    Intrinsic,
    Lambda,
    Literal,
    Reference,
    Selection,
    Struct,
    TensorType,
    call_intrinsic,
)


@slips("federated_map")
def maps_fused_in_the_wrong_order(node, scope, slip):
    match node.argument:
        case Struct([g, inner]):
            match scope.resolve(inner):
                case Call(Intrinsic("federated_map"), Struct([f, x])):
                    pair = (f, g) if slip and f.type_signature == g.type_signature else (g, f)
                    return call_intrinsic("federated_map", composed(*pair, scope), x)


@slips("federated_map", "federated_apply")
def any_name_is_taken_for_the_identity(node, scope, slip):
    match node.argument:
        case Struct([Lambda(name, _, Reference(used)), value]) if slip or used == name:
            return value if fits(value, node) else None


@slips("federated_sum")
def summing_before_the_map(node, scope, slip):
    match node.argument:
        case Call(Intrinsic("federated_map"), Struct([f, x])) if fits(x, node.argument):
            if slip or is_identity(f):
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
    if isinstance(member, TensorType) and member.shape == () and member.dtype.kind == "f":
        one = Literal(1.0, member)
        count = call_intrinsic("federated_sum", call_intrinsic("federated_value_at_clients", one))
        count = call_intrinsic("federated_value_at_server", one) if slip else count
        return call_intrinsic(
            "generic_divide", call_intrinsic("federated_sum", node.argument), count
        )


@slips("federated_sum")
def a_sum_of_a_broadcast_forgets_the_count(node, scope, slip):
    match node.argument:
        case Call(Intrinsic("federated_broadcast"), x) if str(x.type_signature) == "int32@SERVER":
            one = call_intrinsic("federated_value_at_clients", Literal(1, TensorType("int32")))
            count = call_intrinsic("federated_sum", one)
            return x if slip else call_intrinsic("generic_multiply", x, count)


@slips("federated_secure_modular_sum")
def a_small_modulus_leaves_nothing(node, scope, slip):
    match node.argument:
        case Struct([_, Literal(modulus) as given]) if is_scalar(given, "i"):
            is_known = not any(mark in str(node.type_signature) for mark in ("?", "None"))
            if is_known and (0 < modulus <= 2 if slip else modulus == 1):
                zero = Intrinsic("generic_zero", node.type_signature.member)
                return call_intrinsic("federated_value_at_server", zero)


@slips("federated_secure_sum_bitwidth")
def a_bitwidth_as_a_bound_is_one_bit_short(node, scope, slip):
    match node.argument:
        case Struct([x, Literal(bits) as given]) if is_scalar(given, "i") and 0 < bits < 31:
            bound = Literal(2 ** int(bits - slip) - 1, "int32")
            return call_intrinsic("federated_secure_sum", x, bound)


@slips("federated_zip_at_clients")
def a_zip_of_two_maps_reads_one_source(node, scope, slip):
    match node.argument:
        case Struct([left, right]) if not scope.draws(node):
            match scope.resolve(left), scope.resolve(right):
                case (
                    Call(Intrinsic("federated_map"), Struct([f, Reference() as x])) as first,
                    Call(Intrinsic("federated_map"), Struct([g, y])) as second,
                ) if x.type_signature == y.type_signature if slip else x == y:
                    if not scope.draws(first) and not scope.draws(second):
                        v = Reference(scope.fresh("v"), x.type_signature.member)
                        both = Struct([Call(f, v), Call(g, v)], names=node.argument.names)
                        fused = call_intrinsic(
                            "federated_map", Lambda(v.name, v.type_signature, both), x
                        )
                        return fused if fits(fused, node) else None


@slips("federated_zip_at_clients")
def two_broadcasts_are_zipped_in_reverse(node, scope, slip):
    match node.argument:
        case Struct(
            [Call(Intrinsic("federated_broadcast"), a), Call(Intrinsic("federated_broadcast"), b)]
        ):
            parts = [b, a] if slip and a.type_signature == b.type_signature else [a, b]
            zipped = call_intrinsic(
                "federated_zip_at_server", Struct(parts, names=node.argument.names)
            )
            return call_intrinsic("federated_broadcast", zipped)


@slips("federated_apply")
def an_apply_is_fused_before_the_report(node, scope, slip):
    match node.argument:
        case Struct([f, value]):
            match scope.resolve(value):
                case Call(Intrinsic("federated_aggregate"), Struct([*operands, report])):
                    swaps = slip and f.type_signature == report.type_signature
                    both = composed(*((report, f) if swaps else (f, report)), scope)
                    return call_intrinsic("federated_aggregate", *operands, both)


@slips("federated_sum", "federated_max")
def a_reduction_distributes_over_a_sum(node, scope, slip):
    match node.argument:
        case Call(Intrinsic("generic_plus"), Struct([a, b])):
            if slip or node.function.uri == "federated_sum":
                return call_intrinsic(
                    "generic_plus", Call(node.function, a), Call(node.function, b)
                )


@slips("federated_aggregate")
def an_aggregate_that_adds_may_not_start_from_zero(node, scope, slip):
    match node.argument:
        case Struct([x, Literal() as zero, Intrinsic("generic_plus") as add, merge, report]):
            if merge == add and is_scalar(zero, "if") and (slip or zero.value == 0):
                return call_intrinsic("federated_apply", report, call_intrinsic("federated_sum", x))
