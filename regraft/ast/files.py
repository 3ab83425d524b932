"""Loading and saving computations."""

import os
import re
import shutil
import uuid
from pathlib import Path

from regraft.ast.nodes import Node, as_node
from regraft.ast.text.words import HEADER
from regraft.ast.text.writing import to_text
from regraft.ast.validation import validate
from regraft.ast.wire.reading import from_proto
from regraft.ast.wire.writing import to_bytes
from regraft.errors import FileError, FormatError, MissingFileError, RegraftError

PathLike = str | os.PathLike[str]

_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def load(path: PathLike) -> Node:
    """The computation in a `.pb` file of TFF's or an `.rg` text. Loading runs nothing from it."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise file_error("read", path, error) from None
    return from_bytes(data, str(path))


def from_bytes(data: bytes, name: str) -> Node:
    """The name's suffix tells the format; without one, only a `.pb` has control characters."""
    suffix = Path(name).suffix.lower()
    is_text = suffix == ".rg" or (suffix != ".pb" and not _CONTROL_CHARACTER.search(data))
    try:
        if not is_text or not data:
            return from_proto(data)
        from regraft.ast.text.parsing import parse

        return parse(data.decode())
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FormatError(f"cannot load {name}: line {line} is not UTF-8 text") from None
    except RegraftError as error:
        raise type(error)(f"cannot load {name}: {error}") from None


def save(node: Node, path: PathLike) -> None:
    """Writes TFF's `.pb` or our `.rg`. On any failure an existing file is left as it was."""
    as_node(node, "the first argument of save")
    try:
        suffix = Path(path).suffix.lower()
        if suffix not in (".pb", ".rg"):
            raise FormatError("its name must end in .pb (TFF's format) or .rg (text)")
        data = to_bytes(node) if suffix == ".pb" else f"{HEADER}\n\n{to_text(node)}\n".encode()
        validate(node, allow_free=True)
    except RegraftError as error:
        raise type(error)(f"cannot save {path}: {error}") from None
    write_atomically(path, data)


def write_atomically(path: PathLike, data: bytes) -> None:
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise file_error("write", path, error) from None


def file_error(action: str, path: PathLike, cause: OSError) -> FileError:
    kind = MissingFileError if isinstance(cause, FileNotFoundError) else FileError
    return kind(f"cannot {action} {path}: {cause.strerror}")
