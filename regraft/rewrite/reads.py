"""What the rules in a subtree have asked about its surroundings, and whether that still holds."""

from typing import Final, final

from mypy_extensions import i64

from regraft.ast.nodes import Node
from regraft.rewrite.context import Binding, Context

LOOKED: Final[i64] = 1  # At which binding a name has.
COPIED: Final[i64] = 2  # At whether its value can stand here.
COUNTED: Final[i64] = 4

_MOST_TRACKED: Final = 12  # Past this, only the outermost depth is kept, so that merging is cheap.
_NO_FLOOR: Final[i64] = 1 << 60
_MANY: Final = 1 << 20  # No rule can care that a count has gone up from here.


@final
class Visit:
    """One visit to a node. If it read nothing from outside, its result holds in any scope."""

    def __init__(self, node: Node, context: Context, parent: "Visit | None") -> None:
        self.node: Final = node
        self.result = node
        self.parent = parent
        self.depth: Final[i64] = len(context.stack)
        self.top: Final[Binding | None] = context.top()
        self.lambdas: Final[i64] = context.lambdas()
        self.started_at: Final[i64] = context.clock
        self.reads: dict[Binding, int] | None = None
        self.floor: i64 = _NO_FLOOR  # The outermost binding among the reads that are not tracked,
        self.untracked: i64 = 0  # and what was asked of those.
        self.answers: list[int] | None = None

    def read(self, binding: Binding, questions: i64) -> None:
        if self.reads is None:
            self.reads = {}
        known = self.reads.get(binding, 0)
        if known != 0 or len(self.reads) < _MOST_TRACKED:
            self.reads[binding] = known | int(questions)
        else:
            self.floor = min(self.floor, binding.floor)
            self.untracked |= questions

    def forget(self, binding: Binding) -> None:
        """The node's own binding goes out of scope; what it was worked out from may not."""
        if self.reads is not None and binding in self.reads:
            questions: i64 = self.reads.pop(binding)
            for source in binding.sources or []:
                self.read(source, questions & ~COUNTED | LOOKED)

    def pass_on(self, parent: "Visit") -> None:
        if self.floor < self.depth:
            parent.floor = min(parent.floor, self.floor)
            parent.untracked |= self.untracked
        if self.reads is not None:
            for binding, questions in self.reads.items():
                parent.read(binding, questions)

    def is_self_contained(self) -> bool:
        return not self.reads and self.floor >= self.depth

    def ask_again(self, context: Context) -> list[int]:
        answers: list[int] = []
        if self.reads is not None:
            for binding, questions in self.reads.items():
                answer = int(binding.in_scope) + 2 * int(context.look_up(binding.name) is binding)
                if questions & COPIED and binding.in_scope:
                    origin = binding.origin
                    answer += 4 * int(context.means_the_same(binding))
                    answer += 8 * int(origin is not None and context.means_the_same(origin))
                answers.append(answer)
        return answers

    def still_holds(self, context: Context) -> bool:
        """Whether the rules would be told the same here, or counts that are no higher."""
        if self.floor < self.depth:
            counts_rose = self.untracked & COUNTED and context.raised_at > self.started_at
            if counts_rose or self.top is not context.top():
                return False
        if self.reads is not None:
            for binding, questions in self.reads.items():
                if questions & COUNTED:
                    if binding.raised_at > self.started_at and binding.uses() < _MANY:
                        return False
                    if questions & COPIED and self.lambdas != context.lambdas():
                        return False
        return self.ask_again(context) == self.answers
