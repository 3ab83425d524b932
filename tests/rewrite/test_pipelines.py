"""Pipelines and their properties, the verify switch, budgets and traces."""

import pytest

from regraft import Pipeline, bottom_up, fixpoint, parse, rule
from regraft.ast import Block, Call, Literal, Reference, Struct
from regraft.errors import (
    BrokenPromiseError,
    DivergenceError,
    PipelineError,
    RewriteError,
    TypeMismatchError,
    UnboundNameError,
)
from regraft.rewrite import Property, contains, passes, properties, rules
from tests.cases import case

no_calls = Property("no calls", lambda node: not contains(node, Call))
fold = Pipeline("fold", bottom_up(rules.fold_constants), ensures=no_calls)
needs_no_calls = Pipeline("emit", bottom_up(rules.select_from_struct), requires=no_calls)


def test_a_missing_property_is_supplied_and_one_that_holds_is_not():
    stage = Pipeline("stage", requires=properties.unique_names)
    trace = stage.trace(parse("(x:int32 -> (x:int32 -> x))"))
    assert str(trace.result) == "(x -> (x_1 -> x_1))"
    assert [firing.rule for firing in trace.firings] == ["rename_binders"]
    assert not any(record.tries for record in stage.trace(trace.result).rules)


def test_a_property_that_a_stage_undoes_is_supplied_again():
    @rule(Struct)
    def copy(node):
        return Struct([node[0], node[0]])

    stage = Pipeline("stage", requires=properties.unique_names)
    node = parse("<(x:int32 -> x),(x:int32 -> 1)>")
    assert properties.unique_names.holds(Pipeline("all", stage, copy, stage)(node))


def test_what_nothing_supplies_is_reported_when_the_pipeline_is_built():
    with pytest.raises(PipelineError, match="in pipeline all, stage emit requires `no calls`"):
        Pipeline("all", needs_no_calls, fold)
    assert str(Pipeline("all", fold, needs_no_calls)(parse("<generic_plus(<1,2>)>[0]"))) == "3"


def test_an_input_that_lacks_a_requirement_is_refused():
    with pytest.raises(BrokenPromiseError, match="requires `no placements`, which its input lacks"):
        Pipeline("local", requires=properties.no_placements)(case("two_trips").node)


def test_verify_holds_a_stage_to_its_promise():
    node = parse("generic_plus(<x:int32,1>)")
    assert fold(node) is node
    with pytest.raises(BrokenPromiseError, match="stage fold says that it ensures `no calls`"):
        fold(node, verify=True)


def test_verify_names_the_rule_that_left_a_name_unbound():
    @rule(Block)
    def drop_first(node):
        return Block(node.locals[1:], node.result)

    with pytest.raises(UnboundNameError) as caught:
        bottom_up(drop_first)(parse("let x=1,x=x in x"), verify=True)
    title, before, after, *_ = str(caught.value).splitlines()
    assert title.startswith("rule drop_first (rewrite/test_pipelines.py:")
    assert title.endswith("left `x` unbound")
    assert (before, after) == ("  before: (let x=1,x=x in x)", "  after:  (let x=x in x)")


def test_verify_names_the_rule_that_mistyped_a_reference():
    @rule(Block)
    def retype(node):
        return Block([("x", Literal(1.5, "float32"))], node.result)

    with pytest.raises(RewriteError, match=r"rule retype .* left a reference of the wrong type"):
        bottom_up(rules.fold_constants | retype)(
            parse("<generic_plus(<1,2>),let x=1 in x,generic_plus(<1,2>)>"), verify=True
        )


@pytest.mark.parametrize("each", [passes.simplify, passes.optimize], ids=repr)
def test_verifying_and_tracing_change_no_result(each):
    node = case("fedavg_secure").node
    assert each(node, verify=True) == each.trace(node).result == each(node) != node


def test_a_budget_can_be_set():
    @rule(Literal)
    def count_down(node):
        return Literal(int(node.value) - 1, "int32") if node.value else None

    assert str(fixpoint(count_down)(parse("50"), budget=50)) == "0"
    with pytest.raises(DivergenceError, match="50 firings of rule count_down"):
        fixpoint(count_down)(parse("50"), budget=49)


def test_a_trace_holds_each_firing_with_its_place():
    @rule(Reference)
    def idle(node):
        return None

    node = parse("<x:int32,<generic_plus(<1,2>)>[0]>")
    pipeline = Pipeline("all", fold, bottom_up(rules.select_from_struct | idle))
    trace = pipeline.trace(node)
    assert [(f.rule, f.place, str(f.before), str(f.after), f.stage[:2]) for f in trace.firings] == [
        ("fold_constants", (1, 0, 0), "generic_plus(<1,2>)", "3", ("all", "fold")),
        ("select_from_struct", (1,), "<3>[0]", "3", ("all", pipeline.stages[1].name)),
    ]
    counts = {record.name: (record.tries, record.firings) for record in trace.rules}
    assert counts == {"fold_constants": (1, 1), "select_from_struct": (1, 1), "idle": (1, 0)}
    assert str(trace).split()[:4] == ["rule", "tries", "firings", "ms"]
    assert (trace.stages[0].before, trace.stages[0].after) == (node, trace.result)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: Pipeline(passes.simplify),
        lambda: Pipeline("p", lambda node: node),
        lambda: Pipeline("p", requires="unique names"),
        lambda: Property("p", 3),
    ],
)
def test_misuse_is_a_type_error(misuse):
    with pytest.raises(TypeMismatchError):
        misuse()
