"""The commands and their options."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import regraft
from regraft.ast import FunctionType, Node, Type, validate
from regraft.ast.files import from_bytes, read_file, read_stream
from regraft.ast.limits import require_signature
from regraft.ast.printing import abridged, compact, formatted
from regraft.ast.term import COMPILED
from regraft.cli import terminal
from regraft.cli.branches import tree_lines
from regraft.cli.clusters import connected
from regraft.cli.compiling import FORMS, converter, write_parts
from regraft.cli.json_values import from_json, to_json
from regraft.cli.passes import apply_passes, describe_catalogue
from regraft.cli.pictures import to_dot
from regraft.cli.timing import generated, time_passes
from regraft.errors import InvalidValueError, LimitError, RegraftError
from regraft.rewrite import Trace

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

_STANDARD_INPUT = "-"

File = Annotated[
    str, typer.Argument(metavar="FILE", help="A computation, as .rg or .pb; - is standard input.")
]
Clients = Annotated[
    int | None,
    typer.Option(metavar="N", min=0, help="The number of clients, if no argument tells it."),
]
_PASSES = typer.Option(
    metavar="A,B", help="Passes to apply in order: catalogue names, or module:attribute."
)
Passes = Annotated[list[str] | None, _PASSES]
Verify = Annotated[
    bool, typer.Option("--verify", help="Check every firing, and the promises of every stage.")
]
Budget = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="The most firings that a pass may take.")
]


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs the command line, and exits: with 1 on bad input, and with 2 on bad usage."""
    try:
        app(arguments, prog_name="regraft")
    except RegraftError as error:
        terminal.print_error(str(error))
        sys.exit(1)


def _print_version(wanted: bool) -> None:
    if wanted:
        core = "compiled core" if COMPILED else "uncompiled core"
        terminal.print_result(f"regraft {regraft.__version__} ({core})")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_version,
            is_eager=True,
            help="Print the version, and whether the core is compiled.",
        ),
    ] = False,
) -> None:
    """Show, rewrite, run and export TensorFlow Federated computations, without TFF."""


@app.command()
def show(
    file: File,
    one_line: Annotated[bool, typer.Option("--compact", help="Use TFF's compact form.")] = False,
    as_text: Annotated[
        bool, typer.Option("--text", help="Use the .rg form, which parses.")
    ] = False,
    tree: Annotated[
        bool, typer.Option("--tree", help="Draw a tree that fits the terminal.")
    ] = False,
    dot: Annotated[bool, typer.Option("--dot", help="Draw the data flow, for Graphviz.")] = False,
) -> None:
    """Print a computation and its type."""
    forms = {"--compact": one_line, "--text": as_text, "--tree": tree, "--dot": dot}
    if len(given := [flag for flag in forms if forms[flag]]) > 1:
        raise typer.BadParameter(f"give either {given[0]} or {given[1]}, not both")
    node = _load(file)
    if tree:
        terminal.print_lines(tree_lines(node, shutil.get_terminal_size().columns))
    elif dot:
        terminal.print_result(to_dot(node))
    else:
        terminal.print_result(regraft.to_text(node) if as_text else _as_tff_prints(node, one_line))


@app.command()
def opt(
    file: File,
    passes: Passes = None,
    verify: Verify = False,
    budget: Budget = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="OUT", help="Save as .rg or .pb instead of printing."
        ),
    ] = None,
    stats: Annotated[
        bool, typer.Option("--stats", help="Print each rule's tries, firings and time.")
    ] = False,
) -> None:
    """Rewrite a computation, and print it as .rg text or save it."""
    before = _load(file)
    with terminal.stdout_reserved():
        after = apply_passes(before, passes or [], verify, budget, _print_stats if stats else None)
    if output is None:
        terminal.print_result(regraft.to_text(after))
    else:
        regraft.save(after, output)
    terminal.print_note(f"{before.size:,} -> {after.size:,} nodes")


def _print_stats(name: str, trace: Trace) -> None:
    terminal.print_note(f"{name}\n{trace}\n")


@app.command()
def bench(
    passes: Annotated[list[str], _PASSES],
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="A computation; else one is generated.")
    ] = None,
    nodes: Annotated[
        int, typer.Option(metavar="N", min=1, max=10**7, help="The size of a generated program.")
    ] = 10_000,
    seed: Annotated[int, typer.Option(metavar="N", help="Which program to generate.")] = 0,
    repeats: Annotated[int, typer.Option(metavar="N", min=1, help="Timed runs of a pass.")] = 7,
    budget: Budget = None,
) -> None:
    """Time passes on a computation, as a whole and rule by rule."""
    with terminal.stdout_reserved():
        node = generated(nodes, seed) if file is None else _load(file)
        report = time_passes(node, passes, repeats, budget)
    terminal.print_result(report)


@app.command("passes")
def list_passes() -> None:
    """List the catalogue of passes and rules, each with its law."""
    terminal.print_result(describe_catalogue())


@app.command()
def run(
    file: File,
    arg: Annotated[str | None, typer.Option(metavar="JSON", help="The argument.")] = None,
    arg_file: Annotated[
        str | None,
        typer.Option(metavar="F", help="A file with the argument; - is standard input."),
    ] = None,
    clients: Clients = None,
    passes: Passes = None,
    verify: Verify = False,
    budget: Budget = None,
    allow_io: Annotated[
        bool, typer.Option("--allow-io", help="Let graphs use files and sockets, or call Python.")
    ] = False,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the clients on this Dask scheduler.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Run them on N local Dask workers.")
    ] = None,
) -> None:
    """Run a computation on TensorFlow, and print its result as JSON."""
    if arg is not None and arg_file is not None:
        raise typer.BadParameter("give either --arg or --arg-file, not both")
    if cluster is not None and workers is not None:
        raise typer.BadParameter("give either --cluster or --workers, not both")
    if file == arg_file == _STANDARD_INPUT:
        raise typer.BadParameter("FILE and --arg-file cannot both be standard input")
    node = _load(file)
    with terminal.stdout_reserved():
        node = apply_passes(node, passes or [], verify, budget)
        signature = node.type_signature
        if not isinstance(signature, FunctionType):
            signature = FunctionType(None, signature)
        require_signature(signature)
        # Read first, so that a mistake is reported without the wait for TensorFlow.
        arguments = _read_arguments(signature.parameter, arg, arg_file)
        with connected(cluster, workers) as client:
            terminal.import_tensorflow_quietly()
            if not allow_io:
                _refuse_io(node)
            result = regraft.lower(node, num_clients=clients, cluster=client)(*arguments)
    terminal.print_result(to_json(result, signature.result))


@app.command("compile")
def compile_to_form(
    file: File,
    form: Annotated[str, typer.Option(metavar="NAME", help=f"One of {', '.join(FORMS)}.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Where to write each part as a .pb."),
    ] = None,
    passes: Passes = None,
    verify: Verify = False,
    budget: Budget = None,
) -> None:
    """Split a computation into the parts of an executable form, and print their types."""
    convert, node = converter(form), _load(file)
    with terminal.stdout_reserved():
        node = apply_passes(node, passes or [], verify, budget)
        if convert in (FORMS["map_reduce"], FORMS["broadcast"]):
            terminal.import_tensorflow_quietly()
        made = convert(node)
        if output is not None:
            write_parts(made, output)
    terminal.print_result(made.summary())


@app.command()
def export(
    file: File,
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the model.")],
    clients: Clients = None,
    passes: Passes = None,
    verify: Verify = False,
    budget: Budget = None,
) -> None:
    """Write a computation as a SavedModel, and print its inputs and outputs."""
    node = _load(file)
    with terminal.stdout_reserved():
        node = apply_passes(node, passes or [], verify, budget)
        terminal.import_tensorflow_quietly()
        from regraft.lowering.export import describe

        computation = regraft.lower(node, num_clients=clients)
        computation.export(directory)
    terminal.print_result(describe(computation.type_signature))


@app.command()
def check(
    targets: Annotated[
        list[str],
        typer.Argument(metavar="RULE...", help="module:attribute, a module, or a catalogue name."),
    ],
    example: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A program on which the rules fire.")
    ] = None,
    max_examples: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="How many programs to have rewritten.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Repeats a search.")] = None,
) -> None:
    """Test that rules keep the meaning of generated programs."""
    from regraft.cli.checking import check_all  # It imports Hypothesis.

    if not check_all(targets, list(map(_load, example or [])), max_examples, seed):
        raise typer.Exit(1)


def _read(file: str) -> tuple[bytes, str]:
    """The contents of a file, and its name in messages."""
    if file == _STANDARD_INPUT:
        return read_stream(sys.stdin.buffer, "standard input"), "standard input"
    return read_file(file), file


def _load(file: str) -> Node:
    data, name = _read(file)
    node = from_bytes(data, name)
    try:
        validate(node)
    except RegraftError as error:
        raise type(error)(f"cannot load {name}: {error}") from None
    return node


def _refuse_io(node: Node) -> None:
    from regraft.lowering.screening import reaching_ops  # It imports TensorFlow.

    if ops := reaching_ops(node):
        raise InvalidValueError(
            f"the computation has ops that may use files or sockets, or call Python: "
            f"{', '.join(ops)}. If you trust it, add --allow-io."
        )


def _as_tff_prints(node: Node, one_line: bool) -> str:
    try:
        return f"{compact(node) if one_line else formatted(node)}\ntype: {node.type_signature}"
    except LimitError as error:
        raise LimitError(f"{error}. Try show --text.") from None


def _read_arguments(parameter: Type | None, text: str | None, file: str | None) -> list[Any]:
    if parameter is None:
        if text is not None or file is not None:
            raise InvalidValueError("the computation takes no argument")
        return []
    if text is not None:
        return [from_json(text, parameter, "--arg")]
    if file is None:
        raise InvalidValueError(
            f"the computation needs --arg or --arg-file, of type {abridged(parameter)}"
        )
    data, name = _read(file)
    return [from_json(data, parameter, name)]
