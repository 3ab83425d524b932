"""What a rule looks for, going by the words in its code and by how far that code gets."""

import functools
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FrameType, FunctionType
from typing import Any

from regraft.ast import Node, kinds
from regraft.ast.draws import holds_draw
from regraft.ast.nodes import KIND_OF_CLASS
from regraft.rewrite.run import Run, Source, Watcher, path_of
from regraft.rewrite.steps import RuleStep, called_uri
from regraft.testing.recipes import RECIPES
from regraft.testing.terms import Hints

_CLASSES = {kind.__name__: bit for kind, bit in KIND_OF_CLASS.items()}
_MOST_EVENTS = 1500  # Of one try. A rule that runs longer has long since matched its pattern.


def targets_of(step: RuleStep) -> list[str]:
    """The classes and intrinsics at which a rule is tried; for one of any node, those it names."""
    if step.kinds == kinds.ANY_KIND:
        return sorted(hints_of(step).words)
    classes = [name for name, bit in _CLASSES.items() if step.kinds & bit]
    named = (
        sorted(hints_of(step).words & RECIPES.keys())
        if step.kinds & (kinds.CALL | kinds.INTRINSIC)
        else []
    )
    return [*classes, *sorted(step.uris), *named]


@functools.lru_cache(maxsize=256)
def hints_of(step: RuleStep) -> Hints:
    found: list[Any] = [*step.uris, *_constants(step.source.function, set())]
    words = {
        each for each in found if isinstance(each, str) and (each in RECIPES or each in _CLASSES)
    }
    numbers = (each for each in found if type(each) in (int, float) and abs(each) < 2**31)
    return Hints(frozenset(words), tuple(sorted(set(numbers))))


def _constants(thing: Any, seen: set[int]) -> Iterator[Any]:
    """The names and constants of a function, and of all that it uses from its own module."""
    if id(thing) in seen or len(seen) > 2000:
        return
    seen.add(id(thing))
    parts: list[Any] = []
    if isinstance(thing, FunctionType):
        code, known = thing.__code__, thing.__globals__
        used = [known[name] for name in _names(code) if name in known]
        parts = [
            code,
            thing.__defaults__,
            *(cell.cell_contents for cell in thing.__closure__ or () if _is_full(cell)),
        ]
        parts += [each for each in used if getattr(each, "__globals__", known) is known]
    elif isinstance(thing, CodeType):
        parts = [*thing.co_consts, *thing.co_names]
    elif isinstance(thing, functools.partial):
        parts = [thing.func, thing.args, thing.keywords]
    elif isinstance(thing, tuple | list | set | frozenset | Mapping):
        parts = [*thing, *(thing.values() if isinstance(thing, Mapping) else ())]
    else:
        yield thing.__name__ if isinstance(thing, type) else thing
    for part in parts:
        yield from _constants(part, seen)


def _names(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]


def _is_full(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True


class Coverage(Watcher):
    """Notes which instructions of the rules ran, and what they fired on, each with a place.

    A `match` is a chain of tests, so a program that takes a rule one instruction further is one
    step nearer to the shape that it wants. Use it in a `with`, since a rule may raise.
    """

    def __init__(self, files: set[str]) -> None:
        self.features: dict[object, tuple[int, ...]] = {}
        self.firings: list[tuple[Source, Node, Node]] = []
        self._files = files
        self._reached: list[object] = []
        self._outer = sys.gettrace()

    def __enter__(self) -> "Coverage":
        return self

    def __exit__(self, *_: object) -> None:
        sys.settrace(self._outer)

    def allows(self, source: Source) -> bool:
        self._reached = []
        if self._files:
            sys.settrace(self._trace)
        return True

    def _trace(self, frame: FrameType, event: str, _: object) -> Any:
        if event == "call" and frame.f_code.co_filename not in self._files:
            return None
        frame.f_trace_opcodes = len(self._reached) < _MOST_EVENTS
        frame.f_trace_lines = frame.f_trace_opcodes
        self._reached.append((id(frame.f_code), frame.f_lasti))
        return self._trace

    def tried(self, run: Run, source: Source, before: Node, after: Node, seconds: float) -> None:
        sys.settrace(self._outer)
        place = path_of(run.place)
        for feature in self._reached:
            self.features.setdefault(feature, place)
        if after is not before:
            self.firings.append((source, before, after))
            for trait in _traits(before):
                self.features[source, trait] = place


def _traits(node: Node) -> Iterator[object]:
    """What makes one firing worth keeping beside another."""
    declared = node.type_signature
    yield "type", type(declared), declared.has_placement, getattr(declared, "dtype", None)
    yield (
        "holds",
        holds_draw(node),
        node._mask & (kinds.LAMBDA | kinds.BLOCK),
        min(node.size // 6, 3),
    )
    for index, child in enumerate(node.children()[:3]):
        yield index, called_uri(child) or type(child)
        for position, inner in enumerate(child.children()[:3]):
            yield index, position, type(inner)
