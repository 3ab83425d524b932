"""Faults that need two things at once, and right rules that are easily taken for wrong ones."""

import gc

import numpy as np
import pytest

from benchmarks.slips import SLIPS
from regraft import law, parse, rule
from regraft.ast import (
    Block,
    Call,
    Intrinsic,
    Lambda,
    Literal,
    Reference,
    Struct,
    TensorType,
    call_intrinsic,
    substitute,
)
from regraft.lowering.transformations import inside_graphs
from regraft.rewrite import walk
from regraft.rewrite.engine.run import Instrument
from regraft.testing import Counterexample, assert_equivalent, check, check_commute, evaluate
from regraft.testing.checking import observed_check
from regraft.testing.generate.choices import Seeded, Varied
from regraft.testing.oracle.closeness import stated_tolerance
from regraft.testing.oracle.judging import Judge
from regraft.testing.oracle.probes import Inconclusive
from regraft.testing.search.claims import KeepsMeaning
from regraft.testing.search.fuzzer import examined
from regraft.testing.search.variants import outline_of


def caught(strategy):
    with pytest.raises(Counterexample) as error:
        check(strategy, seed=0)
    return error.value


def are_integers(*nodes):
    return all(getattr(each.type_signature, "dtype", np.dtype(bool)).kind in "iu" for each in nodes)


def test_two_operands_get_another_dtype_together():
    left = "generic_plus(<generic_cast(<a, t>), generic_cast(<b, t>)>)"
    text = f"{left} => generic_cast(<generic_plus(<a, b>), t>)"
    found = caught(law("add_first", text, where=lambda a, b, t: are_integers(a, b, t)))
    assert "changed the result" in str(found)


def test_a_dtype_is_changed_in_attributes_too():
    text = "tf.Mul(<x, tf.Cast(<m, DstT=t>)>) => tf.SelectV2(<m, x, tf.ZerosLike(x)>)"
    example = "(p:<int32[2],bool[2]> -> tf.Mul(<p[0], tf.Cast(<p[1], DstT='int32'>)>))"
    with pytest.raises(Counterexample, match="nan"):
        check(law("mask", text), examples=[example], seed=0, max_examples=100)


def test_equal_types_hide_unequal_shapes():
    def has_its_type(node, x):
        return node.type_signature == x.type_signature

    assert "?" in str(caught(law("no_reshape", "tf.Reshape(<x, s>) => x", where=has_its_type)))


def test_a_rule_that_refuses_opaque_functions_meets_a_drawing_op():
    def is_plain(call):
        uris = ("generic_plus", "tf.RandomUniform")
        return isinstance(call.function, Intrinsic) and call.function.uri in uris

    @rule("federated_map")
    def map_at_the_server(node):
        match node.argument:
            case Struct([Lambda() as f, Call(Intrinsic("federated_broadcast"), value)]):
                if all(is_plain(each) for each in walk(f) if isinstance(each, Call)):
                    applied = call_intrinsic("federated_apply", f, value)
                    return call_intrinsic("federated_broadcast", applied)

    found = caught(map_at_the_server)
    assert "tf.RandomUniform" in str(found.before) and "random draw" in str(found)


def test_a_branch_that_is_not_taken_may_fail():
    @rule("switch")
    def speculate(node, scope):
        match node.argument:
            case Struct([index, Struct([Lambda() as f, Lambda() as g]), Reference() as x]):
                if str(node.type_signature) == "int32" and not scope.draws(node):
                    is_first = call_intrinsic("tf.Equal", index, Literal(0, "int32"))
                    return call_intrinsic("tf.SelectV2", is_first, Call(f, x), Call(g, x))

    assert "made the program fail" in str(caught(speculate))


def test_two_readings_of_a_sequence_do_not_pass_for_one():
    @rule(Struct)
    def sum_once(node, scope):
        match node:
            case Struct([Call(Intrinsic("sequence_sum"), Reference()) as first, second]):
                if first == second:
                    total = Reference(scope.fresh("total"), first.type_signature)
                    return Block([(total.name, first)], node.with_children([total, total]))

    lazy = "let y=sequence_map(<comp#draw,y>) in <sequence_sum(y),sequence_sum(y)>"
    program = parse(f"(y:int32* -> {lazy}) where comp#draw = testing 'draw':(int32 -> int32)")
    claim = KeepsMeaning(sum_once)
    assert "random draw" in claim.examine(program, Instrument(), lambda _: [0]).problem


def test_one_use_of_a_draw_is_put_under_a_lambda_at_once():
    @rule(Block)
    def inline_once(node, scope):
        *others, (name, value) = node.locals or [("", None)]
        if name and scope.uses(name) == 1:
            return Block(others, substitute(node.result, {name: value}))

    for seed in range(3):
        with pytest.raises(Counterexample, match="random draw"):
            check(inline_once, seed=seed, max_examples=100)


def test_an_infinite_factor_meets_terms_of_both_signs():
    left = "sequence_sum(sequence_map(<(x -> generic_multiply(<x, c>)), s>))"
    found = caught(law("scale_last", f"{left} => generic_multiply(<sequence_sum(s), c>)"))
    assert "nan" in str(found)


# Right rules.


def test_what_the_server_broadcast_is_no_secret():
    sent = "federated_broadcast(v)"
    in_clear = law("in_clear", f"federated_secure_sum(<{sent}, m>) => federated_sum({sent})")
    shared = "federated_broadcast(federated_min(v))"
    program = parse(f"(v:{{uint8}}@CLIENTS -> federated_secure_sum(<{shared},255:uint8>))")
    assert KeepsMeaning(in_clear).rewritten(program) != program
    assert examined(KeepsMeaning(in_clear), program) is None


def test_a_complex_infinity_may_be_multiplied_out_in_any_order():
    swapped = "tf.MatMul(<b, a, transpose_a=True, transpose_b=True>)"
    flip = law("flip", f"tf.Transpose(<tf.MatMul(<a, b>), [1, 0]>) => {swapped}")
    a, b = np.ones((5, 4), np.complex64), np.full((4, 2), 1 + 2j, np.complex64)
    a[4, 0] = np.inf
    product = call_intrinsic(
        "tf.MatMul", *(Literal(x, TensorType(x.dtype, x.shape)) for x in (a, b))
    )
    program = call_intrinsic("tf.Transpose", product, Literal([1, 0], TensorType("int32", [2])))
    assert KeepsMeaning(flip).rewritten(program) != program
    assert examined(KeepsMeaning(flip), program) is None


def test_a_complex_infinity_times_one_is_not_itself():
    assert "inf" in str(caught(law("times_one", "generic_multiply(<x:complex128, 1+0j>) => x")))


def test_a_rule_may_choke_on_an_op_that_no_kernel_would_run():
    @rule("tf.Transpose")
    def as_a_reshape(node):
        x, _ = node.argument.elements
        return call_intrinsic(
            "tf.Reshape", x, Literal(node.type_signature.shape, TensorType("int32", [2]))
        )

    program = parse("(x:int32[2,1] -> tf.Transpose(<x,[0,0]>))")
    with pytest.raises(Inconclusive, match="do not suit it"):
        KeepsMeaning(as_a_reshape).examine(program, Instrument(), lambda _: [0])


def test_a_total_of_no_clients_may_get_a_known_shape():
    left = "federated_secure_sum(<v, m>)"
    again = law("again", f"{left} => federated_apply(<(x -> x), {left}>)")
    total = "federated_secure_sum:(<{int32[?]}@CLIENTS,int32> -> int32[?]@SERVER)"
    program = parse(f"(v:{{int32[2]}}@CLIENTS -> {total}(<v,2147483647>))")
    after = program.with_children([again(program.result)])
    assert evaluate(program, []).shape != evaluate(after, []).shape
    assert_equivalent(program, after)


def test_work_that_always_fails_is_not_hidden_by_a_lack_of_clients():
    @rule("federated_eval_at_clients")
    def once(node):
        return call_intrinsic("federated_value_at_clients", Call(node.argument))

    program = parse("federated_eval_at_clients(( -> switch(<1,<(x:int32 -> x)>,0>)))")
    assert KeepsMeaning(once).rewritten(program) != program
    assert examined(KeepsMeaning(once), program) is None


def test_a_stated_error_may_meet_a_pole():
    near = law("near", "generic_plus(<x:float32, 0.001>) => x")
    program = parse("(t:float32 -> generic_divide(<0.0, generic_plus(<t, 0.001>)>))")
    judge = Judge(stated_tolerance(None, 0.002, is_local=True))
    assert examined(KeepsMeaning(near), program) is not None
    assert examined(KeepsMeaning(near, judge), program) is None


# The search itself.


def test_strategies_inside_graphs_can_be_commuted():
    a, b = law("a", "tf.Neg(tf.Neg(x)) => x"), law("b", "tf.Greater(<x, y>) => tf.Less(<y, x>)")
    summary = check_commute(inside_graphs(a), inside_graphs(b), max_examples=20, seed=0)
    assert summary.firings["a"] and summary.firings["b"]


def test_a_seed_gives_the_same_programs_however_warm_python_is():
    twin = SLIPS["fields_are_taken_to_be_in_alphabetical_order"](False)

    def programs():
        seen = []
        observed_check(twin, (), 200, 0, [lambda _, x, __: seen.append(x)])
        return seen

    assert programs() == programs()


def test_the_collector_is_left_as_it_was():
    before = gc.get_threshold()
    caught(law("second", "<a, b>[0] => b"))
    assert gc.get_threshold() == before


def test_varied_choices_repeat_much_of_their_tape_but_not_all():
    source, tape = Seeded(0), [(1000, n) for n in range(40)]
    kept = []
    for _ in range(50):
        varied = Varied(source, tape)
        kept.append(sum(varied.below(1000) == n for n in range(40)))
        assert len(varied.made) == 40
    assert 15 < np.mean(kept) < 38


def test_an_outline_tells_forms_and_dtypes_apart_but_not_names_or_values():
    texts = [("x:int32", "x,1"), ("y:int32", "y,2"), ("y:float32", "y,2.0"), ("y:int32", "y,y")]
    first, renamed, retyped, other = (parse(f"({x} -> generic_plus(<{y}>))") for x, y in texts)
    assert outline_of(first) == outline_of(renamed) != outline_of(retyped)
    forms = [outline_of(each, with_dtypes=False) for each in (first, retyped, other)]
    assert forms[0] == forms[1] != forms[2]
