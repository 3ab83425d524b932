"""The commands and their options."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import regraft
from regraft.ast import FunctionType, Node, Type, validate
from regraft.ast.files import file_error
from regraft.ast.printing import abridged, compact, formatted
from regraft.ast.term import COMPILED
from regraft.cli import terminal
from regraft.cli.json_values import from_json, to_json
from regraft.cli.passes import apply_passes
from regraft.errors import InvalidValueError, RegraftError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

File = Annotated[Path, typer.Argument(metavar="FILE", help="A computation in TFF's .pb format.")]
_PASSES = typer.Option(
    metavar="A,B", help="Passes to apply in order: catalogue names, or module:attribute."
)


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
    """Show, rewrite and run TensorFlow Federated computations, without TFF."""


@app.command()
def show(
    file: File,
    one_line: Annotated[bool, typer.Option("--compact", help="Use TFF's compact form.")] = False,
) -> None:
    """Print a computation and its type."""
    _print_program(_load(file), one_line)


@app.command()
def opt(
    file: File,
    passes: Annotated[list[str], _PASSES],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="OUT", help="Save to this file instead of printing."
        ),
    ] = None,
) -> None:
    """Rewrite a computation, and print or save it."""
    before = _load(file)
    with terminal.stdout_reserved():
        after = apply_passes(before, passes)
    if output is None:
        _print_program(after)
    else:
        regraft.save(after, output)
    terminal.print_note(f"{before.size:,} -> {after.size:,} nodes")


@app.command()
def run(
    file: File,
    arg: Annotated[str | None, typer.Option(metavar="JSON", help="The argument.")] = None,
    arg_file: Annotated[
        Path | None,
        typer.Option(metavar="F", help="A file with the argument; - is standard input."),
    ] = None,
    clients: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="The number of clients, if no argument tells it."),
    ] = None,
    passes: Annotated[list[str] | None, _PASSES] = None,
) -> None:
    """Run a computation on TensorFlow, and print its result as JSON."""
    if arg is not None and arg_file is not None:
        raise typer.BadParameter("give either --arg or --arg-file, not both")
    node = _load(file)
    with terminal.stdout_reserved():
        node = apply_passes(node, passes or [])
        signature = node.type_signature
        if not isinstance(signature, FunctionType):
            signature = FunctionType(None, signature)
        # Read first, so that a mistake is reported without the wait for TensorFlow.
        arguments = _read_arguments(signature.parameter, arg, arg_file)
        terminal.import_tensorflow_quietly()
        result = regraft.lower(node, num_clients=clients)(*arguments)
    terminal.print_result(to_json(result, signature.result))


def _load(file: Path) -> Node:
    node = regraft.load(file)
    try:
        validate(node)
    except RegraftError as error:
        raise type(error)(f"cannot load {file}: {error}") from None
    return node


def _print_program(node: Node, one_line: bool = False) -> None:
    text = compact(node) if one_line else formatted(node)
    terminal.print_result(f"{text}\ntype: {node.type_signature}")


def _read_arguments(parameter: Type | None, text: str | None, file: Path | None) -> list[Any]:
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
    try:
        data = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
    except OSError as error:
        raise file_error("read", file, error) from None
    return [from_json(data, parameter, str(file))]
