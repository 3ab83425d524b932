"""The laws of `once`, `when` and `within`, and `used_once`, which rules need beside them."""

import pytest
from hypothesis import given

from regraft import bottom_up, fixpoint, parse, rule, top_down
from regraft.ast import Block, Lambda, Literal, Node, Reference, Struct
from regraft.errors import RewriteError
from regraft.rewrite import once, rules, when, within
from regraft.testing import programs


@rule(Literal)
def to_zero(node):
    return Literal(0, "int32") if str(node.type_signature) == "int32" else None


def test_once_rewrites_the_first_place_from_the_top():
    assert str(once(to_zero)(parse("<0,<1,2>,3>"))) == "<0,<0,2>,3>"
    assert str(once(rules.select_from_struct)(parse("<<1>[0]>[0]"))) == "<1>[0]"


def test_once_rewrites_one_occurrence_of_a_shared_node():
    shared = parse("<1>")
    assert str(once(to_zero)(Struct([shared, shared]))) == "<<0>,<1>>"


@pytest.mark.soak
@given(programs())
def test_the_laws(program):
    everywhere = bottom_up(to_zero)
    assert len(once(to_zero).trace(program).firings) == (everywhere(program) is not program)
    assert fixpoint(once(to_zero))(program) == everywhere(program)
    assert (
        when(Node, everywhere)(program) == within(Node, everywhere)(program) == everywhere(program)
    )
    assert when(lambda node: False, everywhere)(program) is program
    assert within(Block, everywhere)(program) == top_down(when(Block, everywhere))(program)


def test_within_stops_at_the_outermost_match():
    node = parse("<1,( -> <2,( -> 3)>),generic_plus(<4,5>)>")
    assert (
        str(within(Lambda, bottom_up(to_zero))(node)) == "<1,( -> <0,( -> 0)>),generic_plus(<4,5>)>"
    )
    assert str(within("generic_plus", once(to_zero))(node)).endswith("3)>),generic_plus(<0,5>)>")


def test_a_rule_within_a_part_sees_the_scope_around_it():
    node = parse("let a=1 in <a,( -> a)>")
    assert str(within(Lambda, bottom_up(rules.inline_values))(node)) == "(let a=1 in <a,( -> 1)>)"


def test_a_test_that_raises_is_named():
    with pytest.raises(RewriteError, match=r"the test <lambda> \(.*\) raised AttributeError"):
        when(lambda node: node.uri, to_zero)(parse("1"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("let a=<1>,b=a,x=b in x", "<1>"),
        ("let a=<1>,b=a,x=b in <x,b>", "b"),
        ("let a=<1>,x=a in <x,a>", "a"),
        ("let x=<1> in ( -> x)", "x"),
    ],
)
def test_used_once_goes_only_as_far_as_nothing_else_needs_the_value(text, expected):
    found = []

    @rule(Reference)
    def look(node, scope):
        if node.name == "x":
            found.append(str(scope.resolve(node, used_once=True)))

    bottom_up(look)(parse(text))
    assert found == [expected]
