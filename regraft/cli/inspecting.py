"""The commands that show what passes did: `explain`, `diff` and `why-not`."""

import functools
from pathlib import Path
from typing import Annotated

import typer

from regraft.ast.files import write_atomically
from regraft.cli import terminal
from regraft.cli.commands import _STANDARD_INPUT, Budget, File, Passes, Verify, _load, app
from regraft.cli.differences import describe_differences
from regraft.cli.explorer.history import record
from regraft.cli.explorer.page import build_page
from regraft.cli.passes import Pass, apply_pass, find_passes
from regraft.errors import InvalidValueError, RegraftError
from regraft.rewrite import Strategy
from regraft.rewrite.inquiring import Inquiry
from regraft.rewrite.steps import RuleStep, rule_steps
from regraft.rewrite.strategies import step_of


@app.command()
def explain(
    file: File,
    passes: Passes = None,
    verify: Verify = False,
    budget: Budget = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="Where to write the page.")
    ] = Path("trace.html"),
) -> None:
    """Write a web page that shows what the passes do, firing by firing."""
    if output.suffix.lower() in (".rg", ".pb"):
        raise typer.BadParameter(f"OUT is a web page, so it cannot end in {output.suffix}")
    node = _load(file)
    with terminal.stdout_reserved():
        history = record(node, passes or [], verify, budget)
    page, omissions = build_page("standard input" if file == _STANDARD_INPUT else file, history)
    write_atomically(output, page.encode())
    count = len(history.firings)
    summary = (
        f"{node.size:,} -> {history.result.size:,} nodes, {count:,} firing{'s' * (count != 1)}"
    )
    terminal.print_note("\n".join([f"{summary}: wrote {output}", *omissions]))


@app.command()
def diff(
    first: Annotated[str, typer.Argument(metavar="A", help="A computation, as .rg or .pb.")],
    second: Annotated[str, typer.Argument(metavar="B", help="Another; - is standard input.")],
    up_to_renaming: Annotated[
        bool, typer.Option("--up-to-renaming", help="Ignore the names of parameters and locals.")
    ] = False,
) -> None:
    """Print where two computations differ. Exits with 1 if they do, and with 2 on trouble."""
    if first == second == _STANDARD_INPUT:
        raise typer.BadParameter("A and B cannot both be standard input")
    try:
        lines = describe_differences(_load(first), _load(second), up_to_renaming)
    except RegraftError as error:
        terminal.print_error(str(error))
        raise typer.Exit(2) from None
    if lines:
        terminal.print_lines([[(f"--- {first}", "bold")], [(f"+++ {second}", "bold")], *lines])
        raise typer.Exit(1)


@app.command()
def why_not(
    rule: Annotated[
        str,
        typer.Argument(
            metavar="RULE", help="module:attribute, or a rule's name in the passes or catalogue."
        ),
    ],
    file: File,
    passes: Passes = None,
    verify: Verify = False,
    budget: Budget = None,
) -> None:
    """List the nodes that a rule left alone, and those that another rule changed first."""
    start = node = _load(file)
    with terminal.stdout_reserved():
        found = find_passes(passes or [rule])
        inquiry = Inquiry(_find_rule(rule, found))
        for name, rewrite in found:
            before = node
            if isinstance(rewrite, Strategy):
                run = functools.partial(
                    rewrite._run, watchers=[inquiry], budget=budget, verify=verify
                )
                node = apply_pass(name, run, node)
            else:
                node = apply_pass(name, rewrite, node)
                inquiry.changed(name, before, node)
        report = inquiry.report(start, node)
    terminal.print_result(str(report))


def _find_rule(name: str, passes: list[tuple[str, Pass]]) -> RuleStep:
    used = dict.fromkeys(step for _, each in passes for step in _rules_in(each))
    named = [step for step in used if step.source.name == name]
    if len(named) > 1:
        places = ", ".join(step.source.place for step in named)
        raise InvalidValueError(f"several rules are named {name} ({places}); use module:attribute")
    steps = named or [step for _, each in find_passes([name]) for step in _rules_in(each)]
    if len(steps) != 1:
        choices = ", ".join(step.source.name for step in steps)
        hint = f"; give it as --passes, and name one of {choices}" if steps else ""
        raise InvalidValueError(f"{name} is not a single rule{hint}")
    if steps[0] not in used:
        listed = ", ".join(each for each, _ in passes)
        raise InvalidValueError(f"{steps[0].source} cannot fire: it is no part of {listed}")
    return steps[0]


def _rules_in(rewrite: Pass) -> list[RuleStep]:
    return rule_steps(step_of(rewrite)) if isinstance(rewrite, Strategy) else []
