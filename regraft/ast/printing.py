"""Printing. A notation says which pieces a term is made of; `spell` lays them out."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from mypy_extensions import mypyc_attr

from regraft.ast.dtypes import NAMES
from regraft.ast.nodes import (
    Block,
    Call,
    CompiledComputation,
    Data,
    Intrinsic,
    Lambda,
    Literal,
    Placement,
    Reference,
    Selection,
    Struct,
)
from regraft.ast.term import Term
from regraft.ast.types import (
    AbstractType,
    FederatedType,
    FunctionType,
    PlacementType,
    SequenceType,
    StructType,
    TensorType,
)
from regraft.errors import LimitError

MAX_PRINTED_NODES = 20_000_000
MAX_PRINTED_CHARACTERS = 1_000_000_000
_ABRIDGED_LENGTH = 200


@dataclass(frozen=True)
class Break:
    """Where a term that is spread over lines starts a new one."""

    indent: int  # The change of indentation.
    flat: str = ""  # What stands here when the term is on one line.


Piece = str | Term | Break

_OPEN, _NEXT, _CLOSE = Break(2), Break(0), Break(-2)


@mypyc_attr(allow_interpreted_subclasses=True)
class Notation:
    """TFF's notation for types and nodes, which leaves out the types of nodes."""

    def name(self, name: str) -> str:
        return name

    def pieces(self, term: Term) -> list[Piece]:
        match term:
            case Reference(name) | Intrinsic(name) | AbstractType(name):
                return [self.name(name)]
            case Call(function, argument):
                return [function, "()"] if argument is None else [function, "(", argument, ")"]
            case Selection(source, index):
                return [source, f"[{index}]" if term.name is None else f".{self.name(term.name)}"]
            case Struct(elements) | StructType(elements):
                fields = self._fields(term.names, elements)
                return ["<", _OPEN, *fields, _CLOSE, ">"] if fields else ["<>"]
            case Lambda(_, _, result):
                return ["(", *self.parameter(term), " -> ", result, ")"]
            case Block():
                fields = self._fields(term.names, term.children())
                return ["(let", Break(2, " "), *fields, _CLOSE, " in ", term.result, ")"]
            case Literal(value):
                return [str(value)]
            case CompiledComputation():
                return [f"comp#{term.name}"]
            case Data():
                content = term._content
                checksum = zlib.adler32(content.encode() if isinstance(content, str) else content)
                return [f"data#{checksum:x}"]
            case Placement():
                return [str(term.literal)]
            case TensorType(dtype, None):
                return [f"'{NAMES[dtype]}'(shape=None)"]
            case TensorType(dtype, tuple() as shape):
                sizes = ",".join("?" if size is None else str(size) for size in shape)
                return [f"{NAMES[dtype]}[{sizes}]" if shape else NAMES[dtype]]
            case SequenceType(element):
                return [element, "*"]
            case FunctionType(parameter, result):
                return ["(", "" if parameter is None else parameter, " -> ", result, ")"]
            case FederatedType(member, placement, all_equal):
                return [member, f"@{placement}"] if all_equal else ["{", member, f"}}@{placement}"]
            case PlacementType():
                return ["placement"]
        return [f"?{type(term).__name__}"]

    def parameter(self, function: Lambda) -> list[Piece]:
        return [] if function.parameter_name is None else [self.name(function.parameter_name)]

    def _fields(self, names: Sequence[str | None], values: Sequence[Term]) -> list[Piece]:
        pieces: list[Piece] = []
        for name, value in zip(names, values, strict=False):
            if pieces:
                pieces += (",", _NEXT)
            pieces += (value,) if name is None else (f"{self.name(name)}=", value)
        return pieces


def spell(root: Term, notation: Notation, spreads: Callable[[Term], bool]) -> Iterator[str]:
    """The text of `root`, bit by bit. A term that `spreads` takes a new line at each break."""
    indent = 0
    start: list[Piece] = [root]
    pending: list[tuple[Iterator[Piece], bool]] = [(iter(start), False)]
    while pending:
        pieces, is_spread = pending[-1]
        piece: Piece | None = next(pieces, None)
        if isinstance(piece, str):
            yield piece
        elif isinstance(piece, Term):
            pending.append((iter(notation.pieces(piece)), spreads(piece)))
        elif piece is None:
            pending.pop()
        elif is_spread:
            indent += piece.indent
            yield "\n" + " " * indent
        else:
            yield piece.flat


def _whole(term: Term, spread: bool) -> str:
    if term.size > MAX_PRINTED_NODES:
        raise LimitError(
            f"cannot print {abridged(term)}: with each shared subtree written out it has more "
            f"than {MAX_PRINTED_NODES:,} nodes"
        )
    texts, length = [], 0
    for text in spell(term, Notation(), lambda _: spread):
        texts.append(text)
        length += len(text)
        if length > MAX_PRINTED_CHARACTERS:
            raise LimitError(
                f"cannot print {abridged(term)}: it takes more than "
                f"{MAX_PRINTED_CHARACTERS:,} characters"
            )
    return "".join(texts)


def compact(term: Term) -> str:
    return _whole(term, spread=False)


def formatted(term: Term) -> str:
    return _whole(term, spread=True)


def abridged(term: Term) -> str:
    start = ""
    for text in spell(term, Notation(), lambda _: False):
        start += text
        if len(start) > _ABRIDGED_LENGTH:
            return start[:_ABRIDGED_LENGTH] + "..."
    return start
