import pytest

from regraft import bottom_up, rule
from regraft.ast import Literal, alpha_equal
from regraft.rewrite import rules
from regraft.testing import Counterexample, NeverFired, check_commute


def test_the_smallest_program_on_which_order_matters_is_shown():
    a, b = rules.call_to_block, rules.drop_unused_locals
    with pytest.raises(Counterexample, match="call_to_block and drop_unused_locals") as caught:
        check_commute(a, b, seed=0)
    program, a, b = caught.value.before, bottom_up(a), bottom_up(b)
    assert program.size <= 5 and not alpha_equal((a >> b)(program), (b >> a)(program))


@rule(Literal)
def one_to_two(node):
    return Literal(2, "int32") if str(node.type_signature) == "int32" and node.value == 1 else None


@rule(Literal)
def up_to_three(node):
    if str(node.type_signature) == "int32" and node.value in (1, 2):
        return Literal(3, "int32")


def test_fusing_may_matter_where_order_does_not():
    with pytest.raises(Counterexample, match=r"bottom_up\(one_to_two \| up_to_three\)") as caught:
        check_commute(one_to_two, up_to_three, seed=0)
    program, a, b = caught.value.before, bottom_up(one_to_two), bottom_up(up_to_three)
    assert (a >> b)(program) == (b >> a)(program) != bottom_up(one_to_two | up_to_three)(program)


def test_strategies_that_commute_pass_having_both_fired():
    summary = check_commute(one_to_two, rules.call_to_block, max_examples=100, seed=0)
    assert summary.firings["one_to_two"] and summary.firings["call_to_block"]


def test_both_must_fire():
    @rule(Literal)
    def idle(node):
        return None

    with pytest.raises(NeverFired, match="idle never fired"):
        check_commute(rules.call_to_block, idle, max_examples=20, seed=0)
