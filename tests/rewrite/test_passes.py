"""The composite passes where TFF goes wrong, on the corpus, and on large programs."""

import pytest

from regraft import parse, save
from regraft.ast import Block, Call, Lambda, Struct, StructType, alpha_equal, free_names
from regraft.errors import LimitError
from regraft.rewrite import count, passes, properties
from regraft.testing import assert_rewrites, assert_unchanged, evaluate
from tests.cases import NAMES, case
from tests.terms import DRAW, INT, PURE, chain, doubled, fn, let, lit, plus, ref, struct

NORMALISING = [passes.to_call_dominant, passes.eliminate_common_subexpressions, passes.optimize]
x = ref("x")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(x:int32 -> (let y=x in (x:int32 -> y))(0))", "(x:int32 -> x)"),
        ("(y:int32 -> let f=(z:int32 -> y),y=5 in f(0))", "(y:int32 -> y)"),
        (
            "(s:<int32,int32> -> "
            "(s:<(int32 -> int32),int32> -> s[0](s[1]))(<(z:int32 -> s[1]),5>))",
            "(s:<int32,int32> -> s[1])",
        ),
    ],
    ids=["by a parameter", "by a later local", "in a struct argument"],
)
def test_shadowed_names_keep_their_meaning(before, after):
    for each in [*NORMALISING, passes.resolve_higher_order_functions, passes.simplify]:
        assert_rewrites(each, before, after)


@pytest.mark.parametrize("text", ["(p:<a=int32> -> p)(<1>)", "(p:int32[?] -> p)([1,2])"])
@pytest.mark.parametrize("each", [*NORMALISING, passes.simplify], ids=repr)
def test_the_type_stays(each, text):
    result = each(parse(text))
    assert result.type_signature == parse(text).type_signature
    assert properties.call_dominant.holds(result)
    assert each(result) is result


def test_a_binder_is_not_named_like_a_free_name():
    node = parse("<x:int32,(x:int32 -> x)>")
    assert not properties.unique_names.holds(node)
    assert str(passes.uniquify_names(node)) == "<x,(x_1 -> x_1)>"


def test_a_new_name_captures_nothing():
    node = parse("<x:int32,(x:int32 -> x_1:int32),generic_plus(<_var1:int32,1>)>")
    for each in (passes.uniquify_names, passes.to_call_dominant):
        assert free_names(each(node)) == {"x", "x_1", "_var1"}
    assert alpha_equal(passes.uniquify_names(node), node)


@pytest.mark.parametrize("each", [*NORMALISING, passes.uniquify_names], ids=repr)
def test_containers_stay(each):
    node = fn("x", let("x", Call(PURE, x), Struct({"a": x}, dict)))
    assert each(node).type_signature.result.container_type is dict


def test_each_occurrence_of_a_shared_lambda_gets_its_own_name():
    identity = fn("x", x)
    assert str(passes.uniquify_names(struct(identity, identity))) == "<(x -> x),(x_1 -> x_1)>"


def test_equal_calls_are_shared_only_on_request_and_draws_never():
    pure, drawn = Call(PURE, x), Call(DRAW)
    node = struct(pure, pure, Call(PURE, x), drawn, drawn)
    assert count(passes.to_call_dominant(node), Call) == 5
    assert count(passes.eliminate_common_subexpressions(node), Call) == 3


def test_equal_maps_are_shared_whatever_their_parameters_are_called():
    mapped = "federated_map(<(x:int32 -> generic_plus(<x,1>)),v>)"
    node = parse(f"(v:{{int32}}@CLIENTS -> <{mapped},{mapped}>)")
    assert count(passes.eliminate_common_subexpressions(node), "federated_map") == 1


def test_functions_are_resolved_and_first_order_programs_left_alone():
    twice = "(f:(int32 -> int32) -> (x:int32 -> f(f(x))))"
    before = f"let twice={twice} in twice(g:(int32 -> int32))(1)"
    after = "let a=(g:(int32 -> int32))(1),b=g(a) in b"
    assert_rewrites(passes.resolve_higher_order_functions, before, after)
    assert_unchanged(passes.resolve_higher_order_functions, "(g:(int32 -> int32))(g(1))")


@pytest.mark.parametrize(
    "text",
    [
        "generic_plus(<1,2>)",
        "let a=1 in a",
        "let a=generic_plus(<1,2>) in 3",
        "let a=generic_plus(<generic_plus(<1,2>),2>) in a",
        "let a=(x:int32 -> x)(1) in a",
        "(x:int32 -> generic_plus(<x,x>))",
        "<let a=generic_plus(<1,2>) in a>",
        "<1,2>[0]",
        "<(x:int32 -> x),(x:int32 -> x)>",
    ],
)
def test_what_is_not_call_dominant(text):
    assert not properties.call_dominant.holds(parse(text))
    assert properties.call_dominant.holds(passes.to_call_dominant(parse(text)))


@pytest.mark.parametrize("name", [n for n in NAMES if case(n).facts.get("call_dominant_nodes")])
def test_call_dominant_form_is_no_larger_than_tffs(name):
    assert passes.to_call_dominant(case(name).node).size <= case(name).facts["call_dominant_nodes"]


@pytest.mark.parametrize("name", [n for n in NAMES if "fedavg" in n and "initialize" not in n])
def test_optimize_halves_the_maps_of_fedavg(name):
    def maps(node):
        return count(node, "federated_map") + count(node, "federated_apply")

    assert 2 * maps(passes.optimize(case(name).node)) <= maps(case(name).node)


@pytest.mark.parametrize("each", [*NORMALISING, passes.uniquify_names], ids=repr)
def test_depth_does_not_matter(each):
    node = chain(3_000, x)
    for _ in range(3_000):
        node = let("x", Call(PURE, x), node)
    assert count(each(node), Call) == 6_000


def test_a_tree_with_countless_paths_is_optimized_or_refused():
    node = doubled(200, x)
    assert len(passes.optimize(node).locals) == 200
    assert passes.uniquify_names(fn("x", fn("x", node))).size == fn("x", fn("x", node)).size
    with pytest.raises(LimitError, match="naming every call"):
        passes.to_call_dominant(node)


def test_a_long_chain_of_maps_becomes_one():
    values = parse("v:{int32}@CLIENTS")
    mapped = parse("federated_map(<(x:int32 -> generic_plus(<x,1>)),v:{int32}@CLIENTS>)")
    result = passes.optimize(Block([("v", mapped)] * 1_000, values))
    assert (count(result, "federated_map"), count(result, "generic_plus")) == (1, 1_000)


def test_maps_that_each_use_another_name_are_fused_a_hundred_at_a_time():
    step = "v=federated_map(<(x:int32 -> generic_plus(<x,c{}:int32>)),v>)"
    node = parse(f"(v:{{int32}}@CLIENTS -> let {','.join(map(step.format, range(300)))} in v)")
    result = passes.optimize(node)
    assert count(result, "federated_map") == 3
    assert passes.optimize(result) is result


def test_simplify_reaches_the_fields_of_a_struct_that_draws():
    pair = StructType([INT, INT])
    body = parse("generic_plus(<(p:<int32,int32>)[0],p[1]>)")
    node = Call(Lambda("p", pair, body), struct(Call(DRAW), lit(1)))
    assert alpha_equal(passes.simplify(node), let("a", Call(DRAW), plus(ref("a"), lit(1))))


def test_a_long_sum_at_the_clients_can_still_be_saved_once_optimized(tmp_path):
    step = (
        "a=federated_map(<(p:<int32,int32> -> generic_plus(p)),federated_zip_at_clients(<a,v>)>),"
    )
    program = parse(f"(v:{{int32}}@CLIENTS -> let a=v,{step * 60} in federated_sum(a))")
    result = passes.optimize(program)
    save(result, tmp_path / "sum.pb")
    assert count(result, "federated_map") <= 8
    assert evaluate(result, [1, 2]) == 183
    assert passes.optimize(result) is result
