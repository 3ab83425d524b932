"""One application of a strategy, from the outermost call down: what it has done, and may yet do."""

from typing import Final, final

from mypy_extensions import i64

from regraft.ast.nodes import Node
from regraft.ast.term import brief, distinct
from regraft.errors import DivergenceError
from regraft.rewrite.context import Context

# A run may fire this often, plus so many times for each node of its input.
BASE_BUDGET: Final = 10_000
BUDGET_PER_NODE: Final = 20
# Walking and building nodes count as well, or a tree could grow for minutes on a few firings.
NODES_PER_FIRING: Final[i64] = 100
# A shared node is rewritten again in each new scope if its rules look there, but not without end.
MAX_REVISITS: Final[i64] = 500_000


@final
class Source:
    """A rule, as messages speak of it."""

    def __init__(self, name: str, place: str) -> None:
        self.name: Final = name
        self.place: Final = place

    def __str__(self) -> str:
        return f"rule {self.name} ({self.place})"


@final
class Run:
    def __init__(self, root: Node) -> None:
        self.root: Final = root
        self.context: Context | None = None  # Set while a pass whose rules take a scope is on.
        self.firings: Final[dict[Source, int]] = {}
        self.log: list[tuple[Source, Node, Node]] | None = None
        self.work: i64 = 0
        self.allowance: i64 = BASE_BUDGET * NODES_PER_FIRING
        self.budget: int | None = None  # Not worked out until the base is spent.

    def fired(self, source: Source, before: Node, after: Node) -> None:
        self.firings[source] = self.firings.get(source, 0) + 1
        if self.log is not None:
            self.log.append((source, before, after))
        if self.context is not None:
            self.context.replaced(before, after)
        self.work += NODES_PER_FIRING + len(after._children)
        if self.work > self.allowance:
            self._overspent(source, before, after)

    def _overspent(self, source: Source, before: Node, after: Node) -> None:
        if self.budget is None:
            nodes = min(self.root.size, len(distinct(self.root, Node.children)) + MAX_REVISITS)
            self.budget = BASE_BUDGET + BUDGET_PER_NODE * nodes
            self.allowance = self.budget * NODES_PER_FIRING
            if self.work <= self.allowance:
                return
        busiest = sorted(self.firings.items(), key=lambda entry: -entry[1])[:5]
        raise DivergenceError(
            f"rewriting has spent its budget of {self.budget:,} firings and has not come to rest. "
            "The busiest rules:\n"
            + "".join([f"  {count:,} firings of {rule}\n" for rule, count in busiest])
            + f"The last firing was of {source.name}:\n{before_and_after(before, after)}"
        )


def before_and_after(before: Node, after: Node) -> str:
    return f"  before: {brief(before)}\n  after:  {brief(after)}"
