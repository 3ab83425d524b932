import pytest

from regraft import Pipeline, bottom_up, parse, rule
from regraft.ast import Selection, Struct, call_intrinsic
from regraft.errors import ExecutionError
from regraft.rewrite import passes, rules
from regraft.testing import blame
from tests.cases import case

FEDAVG = case("fedavg_adam_momentum")


@rule("federated_weighted_mean")
def forget_the_weights(node):
    return call_intrinsic("federated_mean", Selection(node.argument, 0))


@rule("federated_sum")
def sum_to_max(node):
    return call_intrinsic("federated_max", node.argument)


def test_a_rule_planted_in_a_pipeline_over_fedavg_is_named():
    planted = bottom_up(sum_to_max)
    pipeline = Pipeline("prepare", passes.simplify, planted, bottom_up(rules.sum_to_aggregate))
    error = blame(pipeline, FEDAVG.node, *FEDAVG.runs[0].arguments)
    assert error.rule == "sum_to_max" and error.before.size <= 12
    assert error.after == planted(error.before)


def test_a_sound_pipeline_is_not_blamed():
    pipeline = passes.simplify >> passes.expand_intrinsics
    assert blame(pipeline, FEDAVG.node, *FEDAVG.runs[0].arguments) is None


def test_the_first_firing_that_changes_this_answer_is_blamed():
    program = parse("(v:{float32}@CLIENTS -> <federated_sum(v),federated_weighted_mean(<v,v>)>)")
    pipeline = bottom_up(sum_to_max) >> bottom_up(forget_the_weights)
    assert blame(pipeline, program, [1.0, 2.0]).rule == "sum_to_max"
    assert blame(pipeline, program, [0.0, 2.0]).rule == "forget_the_weights"
    assert blame(pipeline, program, [2.0]) is None


def test_a_rule_that_raises_is_blamed():
    @rule(Struct)
    def third(node):
        return node.elements[2] and None

    error = blame(third, parse("(x:int32 -> <x,x,<x>>)"), 1)
    assert error.rule == "third" and isinstance(error.__cause__, IndexError)


def test_a_program_that_fails_by_itself_says_why():
    program = parse("(v:{int32}@CLIENTS -> <federated_sum(v),federated_secure_sum(<v,1>)>)")
    with pytest.raises(ExecutionError, match="above the bound"):
        blame(sum_to_max, program, [5])
