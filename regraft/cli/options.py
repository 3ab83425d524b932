"""The arguments that commands share, and reading the files that they name."""

import sys
from typing import Annotated

import typer

from regraft.ast import Node, validate
from regraft.ast.files import from_bytes, read_file, read_stream
from regraft.errors import RegraftError

STANDARD_INPUT = "-"
File = Annotated[
    str, typer.Argument(metavar="FILE", help="A computation, as .rg or .pb; - is standard input.")
]
Clients = Annotated[
    int | None,
    typer.Option(metavar="N", min=0, help="The number of clients, if no argument tells it."),
]
PASSES = typer.Option(
    metavar="A,B", help="Passes to apply in order: catalogue names, or module:attribute."
)
Passes = Annotated[list[str] | None, PASSES]
Verify = Annotated[
    bool, typer.Option("--verify", help="Check every firing, and the promises of every stage.")
]
Budget = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="The most firings that a pass may take.")
]


def read(file: str) -> tuple[bytes, str]:
    """The contents of a file, and its name in messages."""
    if file == STANDARD_INPUT:
        return read_stream(sys.stdin.buffer, "standard input"), "standard input"
    return read_file(file), file


def load(file: str) -> Node:
    data, name = read(file)
    node = from_bytes(data, name)
    try:
        validate(node)
    except RegraftError as error:
        raise type(error)(f"cannot load {name}: {error}") from None
    return node
