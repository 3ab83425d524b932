import pytest

from regraft.ast import Literal
from regraft.rewrite import rules
from regraft.testing import assert_rewrites, assert_unchanged

select = rules.select_from_struct


def test_a_rule_is_applied_everywhere_and_compared_up_to_renaming():
    assert_rewrites(select, "(x:int32 -> <<1,x>[1]>)", "(y:int32 -> <y>)")


def test_another_result_is_shown():
    with pytest.raises(AssertionError, match=r"another result\n.*<1,2>\[1\]\n.*: 1\n +got: +2"):
        assert_rewrites(select, "<1,2>[1]", "1")


def test_a_rewrite_must_fire():
    with pytest.raises(AssertionError, match="select_from_struct did not fire"):
        assert_rewrites(select, "1", "1")


def test_a_firing_that_was_not_wanted_is_shown():
    assert_unchanged(select, "(p:<int32,int32> -> p[1])")
    with pytest.raises(AssertionError, match=r"should not have fired\n.*\n +after: +2"):
        assert_unchanged(select, "<1,2>[1]")


def test_a_callback_will_do():
    assert_rewrites(lambda comp: (Literal(2, "int32"), True), "1", "2")
