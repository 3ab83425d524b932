"""`check` and `blame` for rules on TensorFlow's ops."""

import re

import numpy as np
import pytest
import tensorflow as tf

import regraft
from benchmarks.slips.on_ops import FALSE, POOL, TRUE
from regraft import bottom_up, law, parse, rule
from regraft.ast import Call, Intrinsic, Literal, Selection, Struct, TensorType
from regraft.ast.intrinsics.graph_ops import is_op
from regraft.ast.types import types_in
from regraft.errors import TypeMismatchError
from regraft.lowering.transformations import inside_graphs, simplify_ops
from regraft.rewrite import find, walk
from regraft.testing import (
    Counterexample,
    NeverFired,
    assert_equivalent,
    blame,
    check,
    check_commute,
)
from regraft.testing.generate.choices import Seeded
from regraft.testing.generate.generators import program_matching
from regraft.testing.generate.goals import step_with_pattern
from regraft.testing.generate.ops.calls import has_sound_ops, op_call
from regraft.testing.generate.ops.schemas import why_not_generated
from regraft.testing.generate.subterms import subterms
from tests.cases import TEST_ALL, case

# One of each kind. `make test-all` takes the rest.
SOME_FALSE = ["not_less", "greater_or_equal", "halve_the_double", "sum_of_sum", "wrong_transpose"]
SOME_TRUE = ["fold_transpose", "times_one"]
EXAMPLES = 300 if TEST_ALL else 30


def named(name):
    return law(name, (FALSE | TRUE)[name])


def ops_in(program):
    return [each.uri for each in walk(program) if isinstance(each, Intrinsic) and is_op(each.uri)]


def sample(pattern, count):
    step = step_with_pattern(pattern)
    programs = (program_matching(step, 4, Seeded(seed)) for seed in range(count))
    return [find(each, pattern)[0] for each in programs]


@pytest.mark.parametrize("name", FALSE if TEST_ALL else SOME_FALSE)
def test_a_false_law_is_caught(name, monkeypatch):
    monkeypatch.setattr("regraft.testing.checking.shrunk", lambda _, fault, examine: fault)
    with pytest.raises(Counterexample, match=r"changed the result|made the program fail"):
        check(named(name), seed=0)


@pytest.mark.parametrize("name", TRUE if TEST_ALL else SOME_TRUE)
def test_a_true_law_passes(name):
    assert check(named(name), max_examples=EXAMPLES, seed=0).rewritten == EXAMPLES


@pytest.mark.filterwarnings("ignore::regraft.testing.PartlyChecked")
def test_the_catalogue_passes():
    summary = check(simplify_ops, max_examples=2 * EXAMPLES, seed=0)
    assert all(summary.firings[name] for name in ("drop_idle_ops", "fuse_reshapes", "fold_ops"))


def test_a_law_that_is_false_only_for_nan_passes_without_it():
    made = law("m", f"tf.MaxPool(<tf.Relu(x), {POOL}>) => tf.Relu(tf.MaxPool(<x, {POOL}>))")
    assert check(made, assume=np.isfinite, max_examples=20, seed=0).rewritten == 20


@pytest.mark.parametrize(
    "pattern",
    [
        "tf.BiasAdd(<tf.Conv2D(<x, w, strides=s, padding='VALID'>), b>)",
        "tf.Reshape(<tf.Reshape(<x, _>), tf.Shape(x)>)",
        "tf.Unpack(<tf.Pack(<a, b>), num=2>)[1]",
        "tf.AddN(list)",
        "tf.Sum(inputs)",
        "tf.Range(<0, n, 1>)",
        "tf.RandomUniform(<s, dtype=t>)",
        "federated_map(<(x -> tf.Neg(x)), v>)",
    ],
)
def test_a_program_is_built_for_a_pattern_with_ops(pattern):
    assert len(sample(pattern, 3)) == 3


def test_operands_vary_in_dtype_and_shape():
    pairs = [
        [found.variables[name].type_signature for name in "ab"]
        for found in sample("tf.AddV2(<a, b>)", 80)
    ]
    assert {a.dtype.name for a, _ in pairs} >= {"float32", "int32", "float64", "uint8"}
    assert {len(a.shape) for a, _ in pairs} >= {0, 1, 2, 3, 4}
    assert {size for a, _ in pairs for size in a.shape} >= {None, 0, 1, 2, 3}
    assert any(len(a.shape) > len(b.shape) > 0 for a, b in pairs)


@pytest.mark.parametrize(
    ("text", "is_sound"),
    [
        ("tf.Tile(<x:int32[?], [2]>)", True),
        ("tf.Reshape(<x:int32[?], tf.Shape(y:int32[?,2])>)", True),
        ("tf.Fill(<sizes:int32[2], 0>)", False),
        ("tf.Fill(<[60000, 60000], 0>)", False),
        ("tf.Tile(<x:int32[?,?], [60000, 60000]>)", False),
        ("tf.Range(<0.0, x:float32, 1.0>)", False),
        ("intrinsic#`tf.Neg`:(int32[?] -> int32[2])(x:int32[?])", False),
    ],
)
def test_no_generated_call_is_huge_or_has_a_false_type(text, is_sound):
    assert has_sound_ops(parse(text)) == is_sound


def test_an_edit_cannot_make_a_result_huge():
    (sizes,) = (x for x in subterms(parse("tf.Fill(<[2], 0>)")) if x.node == parse("[2]"))
    assert str(sizes.replaced(parse("[3]")).type_signature) == "int32[3]"
    with pytest.raises(TypeMismatchError, match="would give over"):
        sizes.replaced(parse("[2147483647]"))


def test_a_kernel_is_not_run_on_shapes_that_its_op_refuses():
    text = "(x:float32[1,?,?,1] -> tf.Conv2D(<{}, strides=[1,1,1,1], padding='VALID'>))"
    weights = np.ones((3, 3, 1, 1)).tolist()
    operands = f"x, tf.Neg({weights})", f"tf.Neg(x), {weights}"
    assert_equivalent(*map(text.format, operands), seed=0)


def test_a_cast_out_of_range_is_no_fault_of_a_law():
    example = "(x:bfloat16[5,4] -> tf.Transpose(<tf.Cast(<x, DstT='uint8'>), [1, 0]>))"
    assert check(named("cast_after_transpose"), examples=example, max_examples=1).rewritten == 1


def test_a_match_rule_meets_the_attributes_that_it_forgets():
    @rule("tf.MatMul")
    def forgetful(node):
        match node.argument:
            case Struct([Call(Intrinsic("tf.Transpose"), Struct([a, Literal(order)])), b, *_]):
                if list(order) == [1, 0]:
                    return op_call("tf.MatMul", Struct([a, b, ("transpose_a", parse("True"))]))

    with pytest.raises(Counterexample, match="changed the result") as caught:
        check(forgetful, seed=0)
    assert re.search("transpose_[ab]=True", str(caught.value.before))


@rule("tf.Sqrt")
def distance_is_a_sum(node):
    match node.argument:
        case Call(
            Intrinsic("tf.Sum"),
            Struct([Call(Intrinsic("tf.Square"), Call(Intrinsic("tf.Sub")) as gap), axes]),
        ):
            return op_call("tf.Sum", Struct([op_call("tf.Abs", gap), axes]))


@rule("tf.Relu")
def dense_layer_is_positive(node):
    match node.argument:
        case Call(
            Intrinsic("tf.BiasAdd"),
            Struct([Call(Intrinsic("tf.MatMul"), Struct([Call(Intrinsic("tf.Transpose")), _])), _]),
        ):
            return node.argument


@pytest.mark.parametrize("slip", [distance_is_a_sum, dense_layer_is_positive])
def test_a_match_rule_four_ops_deep_needs_no_example(slip, monkeypatch):
    monkeypatch.setattr("regraft.testing.checking.shrunk", lambda _, fault, examine: fault)
    with pytest.raises(Counterexample, match="changed the result"):
        check(slip, seed=0)


def test_a_law_whose_right_side_is_seldom_well_typed_is_not_given_up(monkeypatch):
    monkeypatch.setattr("regraft.testing.checking.shrunk", lambda _, fault, examine: fault)
    with pytest.raises(Counterexample):
        check(law("l", "tf.Reshape(<x, s>) => tf.SpaceToDepth(<x, block_size=2>)"), seed=1)


def test_a_match_rule_meets_an_op_with_several_outputs():
    @rule("tf.ConcatV2")
    def rejoin(node):
        match node.argument:
            case Struct([Call(Intrinsic("tf.Split"), Struct([a, x, *_])), b]) if a == b:
                return x

    @rule("tf.Neg")
    def first_half(node):
        match node.argument:
            case Selection(Call(Intrinsic("tf.Split"))):
                return node.argument

    assert check(rejoin, max_examples=5, seed=0).rewritten == 5
    with pytest.raises(Counterexample, match="changed the result"):
        check(first_half, seed=0)


def test_a_later_output_is_selected_too():
    @rule("tf.Neg")
    def third_part(node):
        match node.argument:
            case Selection(Call(Intrinsic("tf.Split"))) as part if part.index == 2:
                return part

    with pytest.raises(Counterexample, match="changed the result"):
        check(third_part, seed=0)


def test_a_scalar_is_spread_to_the_shape_of_another_tensor():
    @rule("tf.Mul")
    def unfill(node):
        match node.argument:
            case Struct([x, Call(Intrinsic("tf.Fill"), Struct([Call(Intrinsic("tf.Shape")), c]))]):
                product = op_call("tf.Mul", Struct([x, c]))
                return product if product.type_signature == node.type_signature else None

    with pytest.raises(Counterexample, match="changed the result"):
        check(unfill, seed=3)


def test_no_call_is_generated_that_has_no_output():
    assert has_sound_ops(parse("(x:float32[1,2] -> tf.Unpack(<x, num=1>))"))
    assert not has_sound_ops(parse("(x:float32[0,2] -> tf.Unpack(<x, num=0>))"))


def test_a_list_of_lists_is_no_operand(monkeypatch):
    monkeypatch.setattr("regraft.testing.search.fuzzer._TRIES_TO_FIRE", 20)
    with pytest.raises(NeverFired, match="No program could be built"):
        check(law("l", "tf.Pack(<tf.Unpack(<x, num=3>)>) => x"), max_examples=5, seed=0)


def test_a_right_match_rule_passes():
    @rule("tf.Neg")
    def twice(node):
        match node.argument:
            case Call(Intrinsic("tf.Neg"), x):
                return x

    assert check(twice, max_examples=EXAMPLES, seed=0).rewritten == EXAMPLES


def test_inside_graphs_only_the_rules_inside_count(monkeypatch):
    gram = regraft.tf_computation(lambda x: tf.transpose(x) @ x, tf.TensorSpec([2, 3])).node
    summary = check(inside_graphs(named("fold_transpose")), examples=gram, max_examples=10, seed=0)
    assert list(summary.firings) == ["fold_transpose"] and summary.rewritten == 10
    monkeypatch.setattr("regraft.testing.search.fuzzer._TRIES_TO_FIRE", 20)
    with pytest.raises(NeverFired, match="the guard said no"):
        check(inside_graphs(law("idle", TRUE["square"], where=lambda: False)), max_examples=10)


def test_the_test_to_paste_is_short_and_fails():
    strategy = inside_graphs(bottom_up(named("relu6_is_relu")))
    with pytest.raises(Counterexample) as caught:
        check(strategy, seed=0)
    (example,) = re.findall(r"examples=\['(.*)'\]", str(caught.value))
    assert re.fullmatch(r"\(\w+:\w+ -> tf.Relu6\(\w+\)\)", example)
    with pytest.raises(Counterexample):
        check(strategy, examples=[example], max_examples=1)


@pytest.mark.parametrize(
    ("uri", "reason"),
    [
        ("tf.Matmul", "did you mean tf.MatMul"),
        ("tf.PrintV2", "no call of it is generated"),
        ("tf.IRFFT", "a bad input can crash"),
    ],
)
def test_a_rule_on_an_op_that_is_not_generated_is_told_so(uri, reason, monkeypatch):
    monkeypatch.setattr("regraft.testing.search.fuzzer._TRIES_TO_FIRE", 20)
    with pytest.raises(NeverFired, match=reason):
        check(rule(uri)(lambda node: node.argument), max_examples=10, seed=0)


@pytest.mark.parametrize(
    "op", ["SplitV", "SobolSample", "SparseCrossV2", "StatelessRandomGetAlg", "Unpack"]
)
def test_a_rule_on_an_awkward_op_gets_a_verdict(op, monkeypatch):
    monkeypatch.setattr("regraft.testing.search.fuzzer._TRIES_TO_FIRE", 80)
    with pytest.raises(NeverFired):
        check(rule(f"tf.{op}")(lambda node: None), max_examples=1, seed=0)


def test_no_call_is_generated_of_an_op_that_reaches_files_or_python():
    for op in ("ReadFile", "MatchingFiles", "ImmutableConst", "PyFuncStateless", "DebugIdentity"):
        assert "no call of it is generated" in why_not_generated(f"tf.{op}")[0]
    assert why_not_generated("tf.RandomUniform") == []


def test_order_matters_where_two_laws_on_ops_overlap():
    with pytest.raises(Counterexample) as caught:
        check_commute(named("double_negation"), named("plus_negation"), seed=0)
    assert find(caught.value.before, "tf.AddV2(<a, tf.Neg(tf.Neg(b))>)")


def test_blame_cuts_a_model_down_to_the_op_that_made_its_answer_wrong():
    weights = np.random.default_rng(0).normal(size=(3, 3, 2, 8)).astype(np.float32)

    def forward(x):
        hidden = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, weights, 1, "SAME"), tf.ones(8)))
        return tf.reduce_sum(tf.nn.max_pool2d(hidden - hidden + hidden, 2, 2, "VALID"), (1, 2))

    model = regraft.tf_computation(forward, tf.TensorSpec([None, 12, 12, 2])).node
    images = np.random.default_rng(1).normal(size=(4, 12, 12, 2)).astype(np.float32)
    harmless = named("bias_is_a_sum") | named("minus_itself")  # The second is false, but not here.
    assert blame(inside_graphs(harmless), model, images) is None
    average = law("average", f"tf.MaxPool(<x, {POOL}>) => tf.AvgPool(<x, {POOL}>)")
    found = blame(inside_graphs(harmless | average), model, images)
    assert found.rule == "average" and ops_in(found.before) == ["tf.MaxPool"]
    assert np.size(found.argument) <= 4 and np.isfinite(found.argument).all()


def test_blame_judges_the_firings_one_by_one_in_a_model_that_draws():
    model = regraft.tf_computation(lambda x: tf.nn.relu6(tf.nn.dropout(x, 0.5)), tf.TensorSpec([9]))
    strategy = inside_graphs(named("product_commutes") | named("relu6_is_relu"))
    found = blame(strategy, model.node, np.full(9, 7, np.float32))
    assert found.rule == "relu6_is_relu" and ops_in(found.before) == ["tf.Relu6"]


def test_blame_reaches_into_a_training_loop():
    recorded = case("fedavg_functional")
    slip = law(
        "slip",
        "tf.MatMul(<a, b, transpose_a=True>)"
        " => tf.MatMul(<tf.Reshape(<a, tf.ReverseV2(<tf.Shape(a), [0]>)>), b>)",
    )
    strategy, (argument,) = inside_graphs(named("bias_is_a_sum") | slip), recorded.runs[0].arguments
    found = blame(strategy, recorded.node, argument, num_clients=recorded.num_clients)
    assert found.rule == "slip" and ops_in(found.before) == ["tf.MatMul"]
    shapes = [each.shape for each in types_in(found.before) if isinstance(each, TensorType)]
    assert all(size in (None, 1, 2) for shape in shapes for size in shape)
