"""Keeping Python's garbage collector from scanning the records of a large job again and again."""

import contextlib
import gc
from collections.abc import Iterator

from regraft.ast.nodes import Node

_LARGE = 50_000  # On a program of fewer nodes, the collector is left as it is.
_NEVER = 2**31 - 1
_SPACED = 50_000  # Objects that are made between two collections.


@contextlib.contextmanager
def full_collections_postponed(program: Node) -> Iterator[None]:
    """Young garbage is still collected meanwhile. What a pass keeps is freed when it ends."""
    thresholds = gc.get_threshold()
    # Where runs overlap, in one thread or several, the first of them puts the thresholds back.
    if program.size < _LARGE or thresholds[2] == _NEVER:
        yield
        return
    gc.set_threshold(*thresholds[:2], _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextlib.contextmanager
def collections_spaced_out() -> Iterator[None]:
    """For a search, which makes many small objects and few cycles. All garbage is still found."""
    thresholds = gc.get_threshold()
    if not 0 < thresholds[0] < _SPACED:
        yield
        return
    gc.set_threshold(_SPACED)
    try:
        yield
    finally:
        gc.set_threshold(thresholds[0])
