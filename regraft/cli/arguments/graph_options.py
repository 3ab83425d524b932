"""When a command opens graphs: if it is given `--open`, or if a rule or a pattern names an op."""

from typing import Annotated

import typer

from regraft.ast import Node
from regraft.ast.intrinsics.graph_ops import is_op
from regraft.cli.render import terminal
from regraft.lowering.payload.messages import is_graph
from regraft.lowering.transformations import close_graphs, inside_graphs, open_graphs
from regraft.lowering.transformations.graph_opening import open_graph
from regraft.rewrite import Strategy, contains
from regraft.rewrite.engine.converting import conversion_in
from regraft.rewrite.engine.patterns import OPERATION, patterns_in
from regraft.rewrite.engine.steps import RuleStep, rule_steps
from regraft.rewrite.laws.law_step import laws_in
from regraft.rewrite.strategies import step_of
from regraft.rewrite.transforms.to_graph import has_ops

Open = Annotated[
    bool, typer.Option("--open", help="Open the graphs, so that each TensorFlow op is a call.")
]


def opened(node: Node, file: str) -> Node:
    result = open_graphs(node)
    if contains(result, is_graph):
        terminal.print_note(
            f"Some graphs cannot be opened; `regraft why-not open_graphs {file}` says why."
        )
    return result


def looks_for_an_op(rule: RuleStep) -> bool:
    parts = [part for law in laws_in(rule) for part in patterns_in(law.left)]
    return any(map(is_op, [*rule.uris, *(x.label for x in parts if x.form == OPERATION)]))


def with_ops_in_reach(strategy: Strategy, node: Node) -> Strategy:
    """What to apply to the node, so that the rules on ops meet some. An open program stays open."""
    step = step_of(strategy)
    rules = rule_steps(step)
    if step_of(open_graph) in rules or not any(map(looks_for_an_op, rules)):
        return strategy
    if has_ops(node):
        return open_graphs >> strategy
    if conversion_in(step):  # `inside_graphs` keeps the type.
        return open_graphs >> strategy >> close_graphs
    return inside_graphs(strategy)
