"""Why a law never fired, in the words of `why_not`, on the program where it got furthest."""

import contextlib
from collections.abc import Iterator, Sequence

from regraft.ast import Node
from regraft.ast.term import brief
from regraft.errors import RewriteError
from regraft.rewrite.engine.fused_pass import FusedPass
from regraft.rewrite.engine.run import Instrument, Run, Source
from regraft.rewrite.laws.law_step import LawStep
from regraft.testing.generate.choices import Seeded
from regraft.testing.generate.generators import program_for
from regraft.testing.generate.goals import goal_of, hints_from
from regraft.testing.generate.terms import Hints

_PROGRAMS = 100
_SIZE = 6


def nearest_miss(law: LawStep, examples: Sequence[Node]) -> list[str]:
    """Lines for a message. Of misses that are equally near, one in an example comes first."""
    misses, name = _Misses(law), law.source.name
    for index, program in enumerate([*examples, *_programs(law)]):
        misses.rank = index < len(examples), -program.size
        with contextlib.suppress(RewriteError):
            FusedPass(law, top_down=False).apply(program, Run(program, [misses], None))
    if misses.has_fired:
        return [f"On its own {name} does fire, so the strategy around it keeps it from firing."]
    if not misses.found:
        return [f"No program could be built that matches `{law.left.text}`."]
    node, reason = misses.found[max(misses.found)]
    return [f"The nearest miss of {name} was {' '.join(brief(node).split())}", f"  {reason}"]


def _programs(law: LawStep) -> Iterator[Node]:
    choices, hints = Seeded(0), hints_from(law.left, Hints())
    for _ in range(_PROGRAMS):
        if program := program_for(goal_of(law), choices, hints, _SIZE, may_fail=True):
            yield program


class _Misses(Instrument):
    def __init__(self, law: LawStep) -> None:
        self.law = law
        self.rank = False, 0  # That of the program among those in which the law gets as far.
        self.has_fired = False
        self.found: dict[tuple[int, bool, int], tuple[Node, str]] = {}

    def tried(self, run: Run, source: Source, before: Node, after: Node, seconds: float) -> None:
        self.has_fired |= after is not before
        if after is before:
            steps, reason = self.law.explain(before, run)
            self.found.setdefault((steps, *self.rank), (before, reason))
