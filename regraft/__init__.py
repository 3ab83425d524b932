"""Rewrite the building blocks of TensorFlow Federated, and run them on today's TensorFlow."""

import importlib
from typing import TYPE_CHECKING, Any

from regraft.ast.files import load, save
from regraft.ast.text.writing import to_text
from regraft.ast.wire.reading import from_proto
from regraft.ast.wire.writing import to_proto
from regraft.errors import RegraftError
from regraft.rewrite import (
    bottom_up,
    fixpoint,
    rule,
    top_down,
    transform_postorder,
    transform_preorder,
)

if TYPE_CHECKING:
    from regraft.ast.text.parsing import parse
    from regraft.lowering import Computation, lower

__version__ = "0.1.0"

__all__ = [
    "Computation",
    "RegraftError",
    "bottom_up",
    "fixpoint",
    "from_proto",
    "load",
    "lower",
    "parse",
    "rule",
    "save",
    "to_proto",
    "to_text",
    "top_down",
    "transform_postorder",
    "transform_preorder",
]

# These need TensorFlow, which takes seconds to import, or lark, so they are found on first use.
_LAZY = {
    "parse": "regraft.ast.text.parsing",
    **dict.fromkeys(("Computation", "lower"), "regraft.lowering"),
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
