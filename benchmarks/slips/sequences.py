"""Slips over sequences and `switch`."""

from benchmarks.slips.common import slips
from regraft.ast import (
    Call,
    Intrinsic,
    Lambda,
    Literal,
    Reference,
    Selection,
    Struct,
    call_intrinsic,
)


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


@slips("sequence_map")
def fusing_with_a_parameter_that_captures(node, scope, slip):
    match node.argument:
        case Struct([Lambda() as g, Call(Intrinsic("sequence_map"), Struct([Lambda() as f, s]))]):
            x = Reference(f.parameter_name if slip else scope.fresh("x"), f.parameter_type)
            return call_intrinsic(
                "sequence_map", Lambda(x.name, x.type_signature, Call(g, Call(f, x))), s
            )


@slips("switch")
def only_the_outer_branches_are_compared(node, scope, slip):
    match node.argument:
        case Struct([_, Struct([first, *others]), x]) if others:
            if first == others[-1] if slip else all(first == each for each in others):
                return Call(first, x)


@slips("sequence_reduce")
def a_fold_that_keeps_a_field_is_its_zero(node, scope, slip):
    match node.argument:
        case Struct([_, zero, Lambda(p, _, Selection(Reference(q), index))]) if p == q:
            return zero if slip or index == 0 else None


@slips("sequence_sum")
def a_sum_as_a_fold_multiplies(node, scope, slip):
    p = Reference("p", [node.type_signature] * 2)
    step = call_intrinsic("generic_multiply" if slip else "generic_plus", p)
    zero = Intrinsic("generic_zero", node.type_signature)
    return call_intrinsic(
        "sequence_reduce", node.argument, zero, Lambda("p", p.type_signature, step)
    )
