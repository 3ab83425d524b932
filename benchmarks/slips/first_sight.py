"""Forty wrong rules, each with a right twin, written without sight of `check`.

A Python pair is one function of `careful`: the wrong rule without it, and the twin with it.
"""

from typing import NamedTuple

import numpy as np

from regraft import law, rule
from regraft.ast import (
    Block,
    Call,
    FederatedType,
    Intrinsic,
    Lambda,
    Literal,
    Reference,
    Selection,
    Struct,
    TensorType,
    alpha_equal,
    call_intrinsic,
    free_names,
    substitute,
)
from regraft.rewrite import Strategy, contains


class Pair(NamedTuple):
    wrong: Strategy
    right: Strategy
    witness: str
    argument: object
    why: str


PAIRS: dict[str, Pair] = {}
NAN, INF = float("nan"), float("inf")
DRAW = "tf.RandomUniform(<[]:int32[0], dtype='float32'>)"


def laws(name, text, *, where=None, twin=None, guard=None, witness, argument, why):
    """Adds a law, and a twin that has the text `twin` or the guard `guard` instead."""
    wrong, right = law(name, text, where=where), law(name, twin or text, where=guard or where)
    PAIRS[name] = Pair(wrong, right, witness, argument, why)


def functions(*, witness, argument, why):
    """Adds the two rules that the decorated function makes."""

    def add(make):
        PAIRS[make.__name__] = Pair(make(False), make(True), witness, argument, why)

    return add


def member(node):
    spec = node.type_signature
    return spec.member if isinstance(spec, FederatedType) else spec


def dtype(node):
    return np.dtype(member(node).dtype)


def tensor(node, kinds):
    """Whether `node` is a tensor, placed or not, of one of NumPy's kinds of dtype."""
    return isinstance(member(node), TensorType) and dtype(node).kind in kinds


def known(node, kinds="biufc"):
    """The same, and of a fully known shape."""
    return tensor(node, kinds) and member(node).shape is not None and None not in member(node).shape


def constant(node, kinds):
    return isinstance(node, Literal) and known(node, kinds)


def scalar(node, kinds):
    return constant(node, kinds) and np.ndim(node.value) == 0


def filled(value, like):
    return Literal(np.full(member(like).shape, value, dtype(like)), member(like))


# Arithmetic, folding and casts


def bounds(lo, hi):
    return constant(lo, "iu") and constant(hi, "iu") and member(lo) == member(hi)


laws(
    "times_zero",
    "generic_multiply(<x, 0.0>) => 0.0",
    twin="generic_multiply(<x, 0>) => 0",
    witness="(x:float32 -> generic_multiply(<x, 0.0>))",
    argument=INF,
    why="Zero times an infinity or a NaN is NaN.",
)
laws(
    "reorder_clamp",
    "generic_min(<generic_max(<x, lo>), hi>) => generic_max(<generic_min(<x, hi>), lo>)",
    where=bounds,
    guard=lambda lo, hi: bounds(lo, hi) and bool(np.all(lo.value <= hi.value)),
    witness="(x:int32 -> generic_min(<generic_max(<x, 5>), 2>))",
    argument=3,
    why="The two halves of a clamp commute only if its bounds are in order.",
)
laws(
    "factor_offset_from_max",
    "generic_max(<generic_plus(<a, c>), generic_plus(<b, c>)>)"
    " => generic_plus(<generic_max(<a, b>), c>)",
    where=lambda c: constant(c, "iuf") and bool(np.isfinite(c.value).all()),
    guard=lambda c: constant(c, "f") and bool(np.isfinite(c.value).all()),
    witness="(p:<int32,int32> -> generic_max(<generic_plus(<p[0], 1>), generic_plus(<p[1], 1>)>))",
    argument=(2**31 - 1, 0),
    why="Integer addition wraps, so it is not monotonic.",
)
laws(
    "move_constant_out",
    "generic_plus(<generic_plus(<a, c>), b>) => generic_plus(<generic_plus(<a, b>), c>)",
    where=lambda b, c: isinstance(c, Literal) and not isinstance(b, Literal),
    guard=lambda b, c: constant(c, "iu") and not isinstance(b, Literal),
    witness="(p:<str,str> -> generic_plus(<generic_plus(<p[0], '/'>), p[1]>))",
    argument=("a", "b"),
    why="Plus joins strings, and that does not commute.",
)


def lossless(x, via):
    return tensor(x, "iu") and tensor(via, "iuf") and np.can_cast(dtype(x), dtype(via))


laws(
    "skip_widening_cast",
    "generic_cast(<generic_cast(<x, via>), like>) => generic_cast(<x, like>)",
    where=lossless,
    guard=lambda x, via: lossless(x, via) and tensor(via, "iu"),
    witness="(x:int32 -> generic_cast(<generic_cast(<x, 0.0:float64>), 0:int8>))",
    argument=300,
    why="The inner cast loses nothing, but a cast from a float saturates where an integer wraps.",
)


@functions(
    witness="(n:uint8 -> generic_plus(<n, generic_cast(<-3.5, 0:uint8>)>))",
    argument=1,
    why="NumPy's astype does not stop at the limits of an integer dtype.",
)
def fold_cast(careful):
    @rule("generic_cast")
    def fold_cast(node):
        match node.argument:
            case Struct([x, _]) if constant(x, "iu" if careful else "iuf") and known(node, "iu"):
                with np.errstate(all="ignore"):
                    return Literal(np.asarray(x.value).astype(dtype(node)), node.type_signature)

    return fold_cast


@functions(
    witness="(x:float32 -> generic_plus(<x, generic_min(<nan, 1.0>)>))",
    argument=1.0,
    why="Folding a minimum with one comparison loses a NaN on the left.",
)
def fold_min(careful):
    @rule("generic_min")
    def fold_min(node):
        match node.argument:
            case Struct([a, b]) if constant(a, "iuf") and constant(b, "iuf") and known(node):
                if careful and not np.all((a.value < b.value) | (b.value < a.value)):
                    return None
                return Literal(np.where(a.value < b.value, a.value, b.value), node.type_signature)

    return fold_min


@functions(
    witness="(x:int32[?] -> generic_multiply(<x, [1, 1, 1]:int32[?]>))",
    argument=[7],
    why="At unknown sizes the array of ones may stretch the other operand.",
)
def times_ones(careful):
    @rule("generic_multiply")
    def times_ones(node):
        match node.argument:
            case Struct([x, Literal(value)]) if tensor(x, "iuf") and np.all(value == 1):
                return x if known(node) or not careful else None

    return times_ones


# Structs and selections


@functions(
    witness="(p:<int32,int32> -> <p[1], p[0]>)",
    argument=(1, 2),
    why="It checks that each field is selected once, but not that they come in order.",
)
def reuse_struct(careful):
    @rule(Struct)
    def reuse_struct(node):
        parts = node.children()
        if not parts or not all(isinstance(part, Selection) for part in parts):
            return None
        source, indexes = parts[0].source, [part.as_index() for part in parts]
        if (
            isinstance(source, Reference)
            and all(part.source == source for part in parts)
            and source.type_signature == node.type_signature
            and (indexes if careful else sorted(indexes)) == list(range(len(parts)))
        ):
            return source

    return reuse_struct


@functions(
    witness="(n:int32 -> <<n, 1>, <2, 3>>[0][1])",
    argument=9,
    why="The path is gathered from the outside in, and is followed without being reversed.",
)
def select_path(careful):
    @rule(Selection)
    def select_path(node):
        path, found = [], node
        while isinstance(found, Selection):
            path.append(found.as_index())
            found = found.source
        for index in reversed(path) if careful else path:
            if not isinstance(found, Struct) or index >= len(found.children()):
                return None
            found = found.children()[index]
        if isinstance(found, Literal | Reference) and found.type_signature == node.type_signature:
            return found

    return select_path


@functions(
    witness="(s:int32@SERVER -> let c = <5, 6> in"
    " federated_apply(<(x:<int32,int32> -> c[0]), federated_zip_at_server(<s, s>)>))",
    argument=1,
    why="It does not check that the lambda selects from its own parameter.",
)
def select_from_zip(careful):
    @rule("federated_apply")
    def select_from_zip(node):
        match node.argument:
            case Struct(
                [
                    Lambda(parameter, _, Selection(Reference(name)) as body),
                    Call(Intrinsic("federated_zip_at_server"), Struct(parts)),
                ]
            ) if body.as_index() < len(parts) and (name == parameter or not careful):
                part = parts[body.as_index()]
                return part if part.type_signature == node.type_signature else None

    return select_from_zip


# Names


@functions(
    witness="(n:int32 -> let a = generic_plus(<n, 1>), b = generic_plus(<a, a>) in b)",
    argument=1,
    why="It looks for uses in the result, but not in the later locals.",
)
def drop_dead_local(careful):
    @rule(Block)
    def drop_dead_local(node):
        bindings = list(node.locals)
        for i, (name, _) in enumerate(bindings):
            users = Block(bindings[i + 1 :], node.result) if careful else node.result
            if name not in free_names(users):
                return Block(bindings[:i] + bindings[i + 1 :], node.result)

    return drop_dead_local


@functions(
    witness="(a:int32 -> (y:int32 -> generic_plus(<a, y>))(let a = 5 in a))",
    argument=1,
    why="The lifted locals capture the free names of the function.",
)
def lift_argument_block(careful):
    @rule(Call)
    def lift_argument_block(node):
        match node:
            case Call(function, Block(bindings, result)):
                if careful and any(name in free_names(function) for name, _ in bindings):
                    return None
                return Block(bindings, Call(function, result))

    return lift_argument_block


@functions(
    witness="(x:int32 -> let old = x, x = generic_plus(<x, 1>) in <old, x>)",
    argument=1,
    why="The name that was copied may have been bound again since.",
)
def propagate_copy(careful):
    @rule(Reference)
    def propagate_copy(node, scope):
        source = scope.unfold(node) if careful else scope.definition(node.name)
        if isinstance(source, Reference) and source.type_signature == node.type_signature:
            return source

    return propagate_copy


@functions(
    witness="(x:int32 -> let x = generic_plus(<x, 1>), y = generic_plus(<x, 1>) in y)",
    argument=1,
    why="Equal text has another meaning once the first local has hidden a name in it.",
)
def share_neighbours(careful):
    @rule(Block)
    def share_neighbours(node, scope):
        bindings = list(node.locals)
        for i in range(1, len(bindings)):
            (first, value), (second, again) = bindings[i - 1 : i + 1]
            if careful and first in free_names(value):
                continue
            if isinstance(value, Call) and value == again and not scope.draws(value):
                bindings[i] = (second, Reference(first, value.type_signature))
                return Block(bindings, node.result)

    return share_neighbours


@functions(
    witness="(v:{int32}@CLIENTS -> let x = 10 in federated_map(<(a:int32 -> generic_plus(<a, x>)),"
    " federated_map(<(b:int32 -> generic_plus(<b, b>)), v>)>))",
    argument=[1, 2],
    why="The new parameter has a fixed name, which captures.",
)
def fuse_maps(careful):
    @rule("federated_map")
    def fuse_maps(node, scope):
        match node.argument:
            case Struct(
                [Lambda() as g, Call(Intrinsic("federated_map"), Struct([Lambda() as f, v]))]
            ):
                x = Reference(scope.fresh("x") if careful else "x", f.parameter_type)
                fused = Lambda(x.name, x.type_signature, Call(g, Call(f, x)))
                return call_intrinsic("federated_map", fused, v)

    return fuse_maps


# Draws


@functions(
    witness=f"(n:float32 -> (r:float32 -> <r, r>)({DRAW}))",
    argument=0.0,
    why="Substituting the argument copies its draw: two equal numbers become independent.",
)
def beta_reduce(careful):
    @rule(Call)
    def beta_reduce(node):
        match node:
            case Call(Lambda(name, spec, body), value) if name and value.type_signature == spec:
                if not (careful and contains(value, Call)):
                    return substitute(body, {name: value})

    return beta_reduce


@functions(
    witness=f"(v:{{float32}}@CLIENTS -> let r = {DRAW} in federated_map(<(x:float32 -> r), v>))",
    argument=[0.0, 0.0, 0.0],
    why="The one use may be under a lambda, so one shared draw becomes a draw for each client.",
)
def inline_single_use(careful):
    @rule(Block)
    def inline_single_use(node, scope):
        match node:
            case Block([(name, value)], result) if isinstance(value.type_signature, TensorType):
                if scope.uses(name) == 1 and not (careful and scope.draws(value)):
                    return substitute(result, {name: value})

    return inline_single_use


@functions(
    witness=f"(n:float32 -> generic_plus(<{DRAW}, {DRAW}>))",
    argument=0.0,
    why="Two equal calls that draw are merged: a sum of two draws becomes twice one.",
)
def double(careful):
    @rule("generic_plus")
    def double(node, scope):
        match node.argument:
            case Struct([a, b]) if isinstance(a.type_signature, TensorType) and known(node, "iuf"):
                if alpha_equal(a, b) and not (careful and scope.draws(a)):
                    return call_intrinsic("generic_multiply", a, filled(2, a))

    return double


@functions(
    witness="(s:float32@SERVER ->"
    f" federated_map(<(x:float32 -> generic_plus(<x, {DRAW}>)), federated_broadcast(s)>))",
    argument=0.0,
    why="Mapping before the broadcast gives all clients one draw, where each had its own.",
)
def map_before_broadcast(careful):
    @rule("federated_map")
    def map_before_broadcast(node):
        match node.argument:
            case Struct([Lambda() as f, Call(Intrinsic("federated_broadcast"), v)]):
                if careful and contains(f, Call):  # A call may draw, or fail with no clients.
                    return None
                applied = call_intrinsic("federated_apply", f, v)
                return call_intrinsic("federated_broadcast", applied)

    return map_before_broadcast


# Aggregations

laws(
    "aggregate_of_zeros",
    "federated_mean(federated_value_at_clients(0.0)) => federated_value_at_server(0.0)",
    twin="federated_sum(federated_value_at_clients(0.0)) => federated_value_at_server(0.0)",
    witness="(v:{int32}@CLIENTS -> federated_mean(federated_value_at_clients(0.0)))",
    argument=[],
    why="The mean of no clients is NaN.",
)


def integer_cast(v, like):
    return known(v, "iu") and constant(like, "iu")


laws(
    "cast_after_sum",
    "federated_sum(federated_map(<(x -> generic_cast(<x, like>)), v>))"
    " => federated_apply(<(t -> generic_cast(<t, like>)), federated_sum(v)>)",
    where=integer_cast,
    guard=lambda v, like: integer_cast(v, like) and dtype(like).itemsize <= dtype(v).itemsize,
    witness="(v:{int8}@CLIENTS ->"
    " federated_sum(federated_map(<(x:int8 -> generic_cast(<x, 0>)), v>)))",
    argument=[100, 100],
    why="The sum now wraps in the narrow dtype, before it is widened.",
)
laws(
    "scale_after_sum",
    "federated_sum(federated_map(<(x -> generic_multiply(<x, c>)), v>))"
    " => federated_apply(<(t -> generic_multiply(<t, c>)), federated_sum(v)>)",
    guard=lambda c: constant(c, "iu"),
    witness="(p:<float32,{float32}@CLIENTS> ->"
    " federated_sum(federated_map(<(x:float32 -> generic_multiply(<x, p[0]>)), p[1]>)))",
    argument=(INF, [2.0, -1.0]),
    why="An infinite factor does not distribute, and spoils the zero of an empty sum.",
)
laws(
    "uniform_weights",
    "federated_weighted_mean(<v, federated_value_at_clients(w)>) => federated_mean(v)",
    where=lambda v, w: known(v, "f") and scalar(w, "iuf"),
    guard=lambda v, w: known(v, "f") and scalar(w, "iuf") and bool(w.value == 1),
    witness="(v:{float32}@CLIENTS ->"
    " federated_weighted_mean(<v, federated_value_at_clients(0.0)>))",
    argument=[1.0, 3.0],
    why="Equal weights do not cancel if they are zero.",
)
laws(
    "fuse_into_report",
    "federated_apply(<g, federated_aggregate(<v, z, add, merge, r>)>)"
    " => federated_aggregate(<v, z, add, merge, (x -> r(g(x)))>)",
    twin="federated_apply(<g, federated_aggregate(<v, z, add, merge, r>)>)"
    " => federated_aggregate(<v, z, add, merge, (x -> g(r(x)))>)",
    witness="(v:{int32}@CLIENTS -> let add = (p:<int32,int32> -> generic_plus(p)) in"
    " federated_apply(<(t:int32 -> generic_plus(<t, 1>)),"
    " federated_aggregate(<v, 0, add, add, (t:int32 -> generic_multiply(<t, 2>))>)>))",
    argument=[1, 2],
    why="The two functions are composed in the wrong order.",
)

# Secure sums and selections

laws(
    "plain_sum",
    "federated_secure_sum(<v, bound>) => federated_sum(v)",
    guard=lambda v: (
        isinstance(v, Call)
        and isinstance(v.function, Intrinsic)
        and v.function.uri == "federated_value_at_clients"
        and isinstance(v.argument, Literal)
    ),
    witness="(v:{int32}@CLIENTS -> federated_secure_sum(<v, 100>))",
    argument=[1, 2],
    why="The total is the same, but the server sees each client's value. A literal is no secret.",
)
laws(
    "fuse_into_secure_select",
    "federated_secure_select(<keys, top, federated_apply(<g, v>), f>)"
    " => federated_select(<keys, top, v, (p -> f(<g(p[0]), p[1]>))>)",
    twin="federated_secure_select(<keys, top, federated_apply(<g, v>), f>)"
    " => federated_secure_select(<keys, top, v, (p -> f(<g(p[0]), p[1]>))>)",
    where=lambda g, scope: not scope.draws(g),
    witness="(p:<{int32[2]}@CLIENTS,int32@SERVER> -> federated_secure_select(<p[0],"
    " federated_value_at_server(9), federated_apply(<(t:int32 -> generic_plus(<t, t>)), p[1]>),"
    " (q:<int32,int32> -> generic_plus(q))>))",
    argument=([[0, 1], [1, 2]], 10),
    why="The right side was copied from the plain law, so the server sees the clients' keys.",
)


@functions(
    witness="(v:{int32}@CLIENTS -> federated_secure_sum_bitwidth(<v, 2>))",
    argument=[3, 3, 3],
    why="A bit width bounds each input. It does not make the total wrap.",
)
def lower_bitwidth(careful):
    @rule("federated_secure_sum_bitwidth")
    def lower_bitwidth(node):
        match node.argument:
            case Struct([v, bits]) if scalar(bits, "i") and 0 < bits.value < 31:
                if member(v) != TensorType("int32"):
                    return None
                size = 1 << int(bits.value)
                if careful:
                    return call_intrinsic("federated_secure_sum", v, filled(size - 1, v))
                return call_intrinsic("federated_secure_modular_sum", v, filled(size, v))

    return lower_bitwidth


@functions(
    witness="(keys:{int32[1]}@CLIENTS -> federated_map(<"
    f"(s:float32* -> sequence_map(<(x:float32 -> generic_plus(<x, {DRAW}>)), s>)),"
    " federated_select(<keys, federated_value_at_server(3), federated_value_at_server(1.0),"
    " (q:<float32,int32> -> q[0])>)>))",
    argument=[[0], [0]],
    why="A selection calls its function once for each key, so clients come to share a draw.",
)
def map_into_select(careful):
    @rule("federated_map")
    def map_into_select(node, scope):
        match node.argument:
            case Struct(
                [
                    Lambda(s, _, Call(Intrinsic("sequence_map"), Struct([g, Reference(read)]))),
                    Call(Intrinsic("federated_select"), Struct([keys, top, v, Lambda() as f])),
                ]
            ) if isinstance(g, Lambda) and read == s and s not in free_names(g):
                if careful and scope.draws(g):
                    return None
                p = Reference(scope.fresh("p"), f.parameter_type)
                fused = Lambda(p.name, p.type_signature, Call(g, Call(f, p)))
                return call_intrinsic("federated_select", keys, top, v, fused)

    return map_into_select


# Sequences and switch

laws(
    "reduce_to_sum",
    "sequence_reduce(<s, z, (p -> generic_plus(p))>) => sequence_sum(s)",
    twin="sequence_reduce(<s, 0, (p -> generic_plus(p))>) => sequence_sum(s)",
    where=lambda node: known(node, "iu"),
    witness="(s:int32* -> sequence_reduce(<s, 10, (p:<int32,int32> -> generic_plus(p))>))",
    argument=[1, 2],
    why="The starting value is called a zero, but need not be one.",
)
laws(
    "constant_reduce",
    "sequence_reduce(<s, z, (p -> c)>) => c",
    twin="sequence_reduce(<s, c, (p -> c)>) => c",
    witness="(s:int32* -> sequence_reduce(<s, False, (p:<bool,int32> -> True)>))",
    argument=[],
    why="An empty sequence gives the starting value.",
)
laws(
    "drop_index_clamp",
    "switch(<generic_min(<i, top>), <f, g>, x>) => switch(<i, <f, g>, x>)",
    where=lambda top: scalar(top, "iu") and bool(top.value >= 1),
    guard=lambda top: scalar(top, "iu") and bool(top.value > 1),
    witness="(i:int32 -> switch(<generic_min(<i, 1>), <(a:int32 -> a), (a:int32 -> 0)>, 7>))",
    argument=4,
    why="Unlike tf.switch_case, switch fails on an index past the last branch.",
)


@functions(
    witness="(i:int32 -> switch(<i, <(a:int32 -> a), (a:int32 -> 0), (b:int32 -> b)>, 7>))",
    argument=1,
    why="It takes one other branch that equals the first for all of them.",
)
def collapse_switch(careful):
    @rule("switch")
    def collapse_switch(node):
        match node.argument:
            case Struct([_, Struct([first, *rest]), x]):
                if (all if careful else any)(alpha_equal(first, other) for other in rest):
                    return Call(first, x)

    return collapse_switch


# TensorFlow ops


def permutations(p, q):
    return all(
        constant(each, "i") and sorted(each.value.tolist()) == list(range(each.value.size))
        for each in (p, q)
    ) and len(p.value) == len(q.value)


laws(
    "cancel_transposes",
    "tf.Transpose(<tf.Transpose(<x, p>), q>) => x",
    where=lambda p, q: permutations(p, q) and np.array_equal(p.value, q.value),
    guard=lambda p, q: permutations(p, q) and np.array_equal(np.argsort(p.value), q.value),
    witness="(x:int32[2,2,2] -> tf.Transpose(<tf.Transpose(<x, [1, 2, 0]>), [1, 2, 0]>))",
    argument=np.arange(8, dtype=np.int32).reshape(2, 2, 2),
    why="Above rank 2, a permutation need not be its own inverse.",
)
laws(
    "negate_less",
    "tf.LogicalNot(tf.Less(<a, b>)) => tf.GreaterEqual(<a, b>)",
    guard=lambda a: tensor(a, "iu"),
    witness="(x:float32 -> tf.LogicalNot(tf.Less(<x, 0.0>)))",
    argument=NAN,
    why="Both comparisons are false of a NaN.",
)
laws(
    "transpose_product",
    "tf.Transpose(<tf.MatMul(<a, b>), [1, 0]>)"
    " => tf.MatMul(<a, b, transpose_a=True, transpose_b=True>)",
    twin="tf.Transpose(<tf.MatMul(<a, b>), [1, 0]>)"
    " => tf.MatMul(<b, a, transpose_a=True, transpose_b=True>)",
    witness="(x:float32[2,2] -> tf.Transpose(<tf.MatMul(<x, [[0.0, 1.0], [0.0, 0.0]]>), [1, 0]>))",
    argument=[[1.0, 2.0], [3.0, 4.0]],
    why="The transpose of a product swaps its factors.",
)
laws(
    "scale_after_relu",
    "tf.Relu(tf.Mul(<x, c>)) => tf.Mul(<tf.Relu(x), c>)",
    where=lambda c: scalar(c, "f") and bool(0 <= c.value < INF),
    guard=lambda c: scalar(c, "f") and bool(np.finfo(dtype(c)).tiny <= c.value < INF),
    witness="(x:float32 -> tf.Relu(tf.Mul(<x, 0.0>)))",
    argument=-INF,
    why="The factor must be positive: with zero, the Relu hides an infinity that gave NaN.",
)


@functions(
    witness="(x:int32 -> tf.TruncateDiv(<x, 4>))",
    argument=-7,
    why="A shift rounds down, and TruncateDiv rounds towards zero.",
)
def divide_by_shift(careful):
    @rule("tf.FloorDiv" if careful else "tf.TruncateDiv")
    def divide_by_shift(node):
        match node.argument:
            case Struct([x, d]) if scalar(d, "iu") and d.value > 0:
                if int(d.value).bit_count() == 1:
                    shift = filled(int(d.value).bit_length() - 1, d)
                    return call_intrinsic("tf.RightShift", x, shift)

    return divide_by_shift


@functions(
    witness="(x:int32[2,2,2] -> tf.Sum(<tf.Sum(<x, 0>), 1>))",
    argument=np.arange(8, dtype=np.int32).reshape(2, 2, 2),
    why="The outer axis counts in a tensor from which the inner one has gone.",
)
def fuse_sums(careful):
    @rule("tf.Sum")
    def fuse_sums(node):
        match node.argument:
            case Struct([Call(Intrinsic("tf.Sum"), Struct([x, a])), b]) if known(x, "iu"):
                if not all(scalar(axis, "i") and axis.value >= 0 for axis in (a, b)):
                    return None
                inner, outer = int(a.value), int(b.value)
                if inner == outer or (careful and inner < outer):
                    outer += 1
                axes = Literal(np.int32([inner, outer]), TensorType("int32", [2]))
                fused = call_intrinsic("tf.Sum", x, axes)
                return fused if fused.type_signature == node.type_signature else None

    return fuse_sums


@functions(
    witness="(p:<int32[?,?],int32[2]> -> tf.Reshape(<p[0], p[1]>))",
    argument=([[1, 2, 3], [4, 5, 6]], [3, 2]),
    why="Equal types are not equal shapes where sizes are unknown.",
)
def drop_reshape(careful):
    @rule("tf.Reshape")
    def drop_reshape(node):
        match node.argument:
            case Struct([x, _]) if x.type_signature == node.type_signature:
                return x if known(x) or not careful else None

    return drop_reshape
