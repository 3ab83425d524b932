import pytest

from regraft import bottom_up, parse
from regraft.ast import Block, Call, Lambda, Selection, free_names
from regraft.rewrite import contains, passes
from regraft.rewrite.passes import simplify
from regraft.rewrite.rules import drop_unused_locals, flatten_blocks, fold_constants
from tests.terms import DRAW, PURE, fn, let, lit, plus, ref, struct

a, b, x, y = map(ref, "abxy")


def test_a_local_that_a_namesake_uses_is_kept():
    node = let("x", lit(1), "x", x, x)
    assert drop_unused_locals(node) is node


def test_unused_locals_go_with_what_only_they_use():
    assert drop_unused_locals(let("a", x, "b", a, "y", x, y)) == let("y", x, y)
    assert drop_unused_locals(let("x", lit(1), "x", lit(2), x)) == let("x", lit(2), x)
    assert drop_unused_locals(let("a", Call(DRAW), x)) == x


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        (let("a", let("b", x, b), let("a", a, a)), "(let b=x,a=b,a=a in a)"),
        (let("a", let("x", lit(1), x), struct(a, x)), "(let x_1=1,a=x_1 in <a,x>)"),
        (let("x", y, "a", let("x", x, let("x", x, x)), x), "(let x=y,x_1=x,x_2=x_1,a=x_2 in x)"),
        (
            let("a", let("x", y, x), "b", let("x", y, fn("x", x)), a),
            "(let x=y,a=x,x_1=y,b=(x -> x) in a)",
        ),
        (let("a", Block([], x), Block([], a)), "(let a=x in a)"),
    ],
)
def test_flattening_renames_only_what_would_capture(node, expected):
    assert str(flatten_blocks(node)) == expected


def test_simplify():
    body = Selection(struct(Call(PURE, x), y), 0)
    node = Call(Lambda(None, None, Call(fn("x", let("y", x, body)), let("a", lit(1), a))))
    assert str(simplify(node)) == "comp#pure(1)"


@pytest.mark.parametrize(
    "nest",
    [
        lambda inner: let("x", Call(PURE, x), inner),
        lambda inner: let("x", inner, Call(PURE, x)),
        lambda inner: Call(fn("x", inner), Call(PURE, x)),
    ],
)
def test_deeply_nested_blocks_become_one(nest):
    node = x
    for _ in range(30_000):
        node = nest(node)
    result = simplify(node)
    assert (len(result.locals), result.height, free_names(result)) == (29_999, 3, {"x"})


def test_shared_blocks_are_not_multiplied():
    node = Selection(struct(x), 0)
    for _ in range(200):
        node = let("a", node, "b", node, "y", x, plus(a, b))
    result = simplify(node)
    assert result.names == ("a", "b")
    assert result.locals[0][1] is result.locals[1][1]
    assert simplify(result) is result


def test_a_wide_inner_struct_is_not_copied_for_each_of_its_fields():
    fields = struct(*(ref(f"w{index}") for index in range(300)))
    outer = struct(fields, x)
    inner = Selection(ref("s", outer.type_signature), 0)
    uses = struct(*(Selection(inner, index) for index in range(300)))
    trace = simplify.trace(let("s", outer, uses))
    assert trace.result == fields
    assert sum(firing.after.size for firing in trace.firings) < 10 * fields.size


def test_branches_with_many_users_are_not_multiplied():
    twice = "b=<(y:int32 -> switch(<0,b,switch(<0,b,y>)>))>,"
    node = parse(f"let b=<g:(int32 -> int32)>,{twice * 40} in switch(<0,b,x:int32>)")
    result = simplify(node)
    assert not contains(result, "switch")
    assert result.size < 4 * node.size


def test_a_constant_at_the_end_of_a_long_chain_is_left_for_inlining_to_bring_near():
    node = parse(f"let s=<1>,{'s=<s[0]>,' * 200} in generic_plus(<s[0],1>)")
    node = passes.uniquify_names(node)
    assert bottom_up(fold_constants)(node) is node
    assert simplify(node) == lit(2)
