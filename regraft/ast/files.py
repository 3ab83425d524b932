"""Loading and saving computations."""

import os
import shutil
import uuid
from pathlib import Path

from regraft.ast.nodes import Node, as_node
from regraft.ast.validation import validate
from regraft.ast.wire.reading import from_proto
from regraft.ast.wire.writing import to_bytes
from regraft.errors import FileError, FormatError, MissingFileError, RegraftError

PathLike = str | os.PathLike[str]


def load(path: PathLike) -> Node:
    """The computation in a file of TFF's binary format. Loading runs nothing from the file."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise file_error("read", path, error) from None
    try:
        return from_proto(data)
    except RegraftError as error:
        raise type(error)(f"cannot load {path}: {error}") from None


def save(node: Node, path: PathLike) -> None:
    """Writes a `.pb` file that TFF can read. On any failure an existing file is left as it was."""
    as_node(node, "the first argument of save")
    try:
        if Path(path).suffix.lower() != ".pb":
            raise FormatError("its name must end in .pb")
        data = to_bytes(node)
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
