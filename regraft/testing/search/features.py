"""What a program did to the rules: how far their code got, and in what situations they fired.

The search keeps a program for each feature that it has seen, so a feature is a stepping stone.
"""

import dis
import itertools
import sys
from collections import Counter
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from regraft.ast import Block, Intrinsic, Lambda, Node, free_names
from regraft.ast.names.binding import TypingWalk, bound_names
from regraft.ast.names.occurrences import is_free
from regraft.ast.runtimes.draws import holds_draw
from regraft.ast.walking import kinds
from regraft.ast.walking.access import holds
from regraft.rewrite import walk
from regraft.rewrite.engine.run import Instrument, Run, Source, path_of
from regraft.rewrite.engine.steps import called_uri

_MOST_EVENTS = 1500  # Of one try. A rule that runs longer has long since matched its pattern.
_LARGEST = 80  # Of the nodes whose insides are described.


class Attempt(NamedTuple):
    """A rule was tried at `place`. `after is before` unless it fired."""

    source: Source
    place: tuple[int, ...]
    before: Node
    after: Node


class Reach:
    """The instructions of the rules' code that have run, in all the tries so far."""

    def __init__(self) -> None:
        self.codes: dict[int, CodeType] = {}  # Each by the number of its first instruction.
        self.instructions: set[int] = set()  # That number, plus an offset.
        self.landmarks: set[int] = set()  # Where a branch can lead. The others follow from those.

    def add(self, start: int, code: CodeType) -> None:
        self.codes[start] = code
        for last, each in itertools.pairwise(dis.get_instructions(code)):
            if each.is_jump_target or last.opcode in dis.hasjrel or last.opname == "RESUME":
                self.landmarks.add(start + each.offset)


class Features(Instrument):
    """Use it in a `with`, since a rule may raise while it is being traced.

    A `match` is a chain of tests, so a program that takes a rule one instruction further is one
    step nearer to the shape that it wants.
    """

    def __init__(self, files: frozenset[str], reach: Reach) -> None:
        self.found: dict[object, Attempt] = {}
        self.firings: list[Attempt] = []
        self.tries = 0
        self._files, self._reach = files, reach
        self._reached: list[int] = []
        self._passed: list[int] = []  # The landmarks among those, each with its caller's place.
        self._outer = sys.gettrace()

    def __enter__(self) -> "Features":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def allows(self, source: Source) -> bool:
        self._reached, self._passed = [], []
        if self._files and sys.gettrace() is self._outer:
            sys.settrace(self._enter)
        return True

    def _stop(self) -> None:
        if sys.gettrace() == self._enter:  # Or else a `breakpoint()` in the rule has taken over.
            sys.settrace(self._outer)

    def _enter(self, frame: FrameType, event: str, _: object) -> Any:
        code, reached = frame.f_code, self._reached
        if code.co_filename not in self._files or len(reached) >= _MOST_EVENTS:
            return None
        start, note, landmarks = id(code) << 24, reached.append, self._reach.landmarks
        # Only in traced code does the place of a call not shift as Python warms up.
        back, passed = frame.f_back, self._passed
        caller = back.f_lasti << 96 if back is not None and back.f_trace_opcodes else 0
        if start not in self._reach.codes:
            self._reach.add(start, code)
        frame.f_trace_opcodes, frame.f_trace_lines = True, False

        def step(frame: FrameType, event: str, _: object) -> Any:
            note(instruction := start + frame.f_lasti)
            if instruction in landmarks:
                passed.append(caller + instruction)
            if len(reached) >= _MOST_EVENTS:
                frame.f_trace_opcodes = False

        return step

    def tried(self, run: Run, source: Source, before: Node, after: Node, seconds: float) -> None:
        self._stop()
        self.tries += 1
        attempt = Attempt(source, path_of(run.place), before, after)
        self._reach.instructions.update(self._reached)
        for landmark, times in Counter(self._passed).items() if self._passed else ():
            self.found.setdefault(landmark, attempt)
            if times > 1 and after is not before:  # It has been round a loop.
                self.found.setdefault((landmark, min(times, 3)), attempt)
        if after is not before:
            self.firings.append(attempt)
            for trait in _traits(before, after):
                self.found.setdefault((source, trait), attempt)


def _traits(before: Node, after: Node) -> Iterator[object]:
    """What makes one firing worth keeping beside another."""
    declared = before.type_signature
    yield "type", type(declared), declared.has_placement, getattr(declared, "dtype", None)
    for index, child in enumerate(before.children()[:3]):
        yield index, called_uri(child) or type(child)
        for position, inner in enumerate(child.children()[:3]):
            yield index, position, type(inner)
    if max(before.size, after.size) > _LARGEST:
        return
    yield from (("calls", each.uri) for each in walk(before) if isinstance(each, Intrinsic))
    old, new = (_Situations().of(node) for node in (before, after))
    yield from old
    yield from enumerate(old[:6])  # Those of the outermost names, each in its own right.
    # What a firing does to names and draws is where most rules go wrong.
    yield from (("became", each) for each in new if each not in old)
    yield from (("ceased", each) for each in old if each not in new)
    yield "free", free_names(before) <= free_names(after), holds_draw(before)


class _Situations(TypingWalk):
    """Notes how each name that is bound in a node is used, and where the node's draws are."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[object] = []
        self.lambdas = 0

    def of(self, node: Node) -> list[object]:
        self.run(node)
        return self.found

    def visit(self, node: Node) -> Node | None:
        if not holds(node, kinds.BINDERS):
            self.found += [("draw", self.lambdas > 0)] if holds_draw(node) else []
            return self.skip(node)
        names, children = bound_names(node), node.children()
        for index, name in enumerate(names):
            value = children[index] if isinstance(node, Block) else None
            users = children[index + 1 :] if value is not None else children
            uses = [delayed for user in users for delayed in _uses(name, user, False)]
            draws = value is not None and holds_draw(value)
            self.found.append(("name", min(len(uses), 2), any(uses), draws))
            hides = name in self.scope.visible or name in names[:index], is_free(name, node)
            source = None if value is None else (is_free(name, value), bool(free_names(value)))
            self.found.append(("hides", bool(uses), *hides, source))
        self.lambdas += isinstance(node, Lambda)
        return node

    def finish(self, node: Node, entered: Node, results: list[Node] | None) -> Node:
        self.lambdas -= isinstance(node, Lambda)
        return node


def _uses(name: str, node: Node, is_delayed: bool) -> Iterator[bool]:
    """For each use of a name, or nearly, whether it is under a lambda."""
    if is_free(name, node):
        yield from () if node.children() else [is_delayed]
        for child in node.children():
            yield from _uses(name, child, is_delayed or isinstance(node, Lambda))
