"""A persistent multiset of names.

Every node's free names can be kept as one of these in O(n log n) space, because a node's tally
shares nearly all of its structure with its children's. Plain sets would take O(n^2), and a
`pyrsistent.pmap` takes linear time for each change.

It is a treap: a search tree by name, and a heap by the name's hash. So its shape depends only on
the names that it holds, its expected depth is logarithmic, and it lists them in sorted order.
"""

from typing import Any, Final, final

from mypy_extensions import i64, mypyc_attr

from regraft.ast.term import hash_of

# Counts double at each level of a shared tree. One that reaches this stands for "this or more".
COUNTLESS: Final[int] = 1 << 256


@final
@mypyc_attr(acyclic=True)
class Tally:
    """One name with its count, and the tallies of those before and after it. None is empty."""

    def __init__(self, name: str, count: int, left: "Tally | None", right: "Tally | None") -> None:
        self.name: Final = name
        self.count: Final = count
        self.left: Final = left
        self.right: Final = right
        self.size: Final[i64] = size_of(left) + 1 + size_of(right)


def size_of(tally: Tally | None) -> i64:
    """The number of different names."""
    return 0 if tally is None else tally.size


def count_of(tally: Tally | None, name: str) -> int:
    while tally is not None:
        if name == tally.name:
            return tally.count
        tally = tally.left if name < tally.name else tally.right
    return 0


def has_any(tally: Tally | None, names: dict[str, Any]) -> bool:
    while tally is not None:
        if tally.name in names or has_any(tally.left, names):
            return True
        tally = tally.right
    return False


def entries(tally: Tally | None) -> list[Tally]:
    found: list[Tally] = []
    _collect(tally, found)
    return found


def _collect(tally: Tally | None, found: list[Tally]) -> None:
    while tally is not None:
        _collect(tally.left, found)
        found.append(tally)
        tally = tally.right


def _outranks(first: Tally, second: Tally) -> bool:
    mine, theirs = hash_of(first.name), hash_of(second.name)
    return mine > theirs or (mine == theirs and first.name <= second.name)


def _over(top: Tally, left: Tally | None, right: Tally | None) -> Tally:
    if left is top.left and right is top.right:
        return top
    return Tally(top.name, top.count, left, right)


def _split(tally: Tally | None, name: str) -> tuple[Tally | None, int, Tally | None]:
    """The names before `name`, its count, and the names after it."""
    if tally is None:
        return None, 0, None
    if name == tally.name:
        return tally.left, tally.count, tally.right
    if name < tally.name:
        before, count, after = _split(tally.left, name)
        return before, count, _over(tally, after, tally.right)
    before, count, after = _split(tally.right, name)
    return _over(tally, tally.left, before), count, after


def merged(first: Tally | None, second: Tally | None) -> Tally | None:
    if first is None:
        return second
    if second is None:
        return first
    if not _outranks(first, second):
        first, second = second, first
    before, count, after = _split(second, first.name)
    total = min(first.count + count, COUNTLESS)
    return Tally(first.name, total, merged(first.left, before), merged(first.right, after))


def without(tally: Tally | None, name: str) -> Tally | None:
    if tally is None:
        return None
    if name == tally.name:
        return _joined(tally.left, tally.right)
    if name < tally.name:
        return _over(tally, without(tally.left, name), tally.right)
    return _over(tally, tally.left, without(tally.right, name))


def _joined(before: Tally | None, after: Tally | None) -> Tally | None:
    if before is None:
        return after
    if after is None:
        return before
    if _outranks(before, after):
        return _over(before, before.left, _joined(before.right, after))
    return _over(after, _joined(before, after.left), after.right)


def differences(old: Tally | None, new: Tally | None, found: list[tuple[str, int, int]]) -> None:
    """Appends `(name, old count, new count)` where they differ, skipping all shared structure."""
    if old is new:
        return
    if old is not None and (new is None or _outranks(old, new)):
        before, count, after = _split(new, old.name)
        if count != old.count:
            found.append((old.name, old.count, count))
        differences(old.left, before, found)
        differences(old.right, after, found)
    elif new is not None:
        before, count, after = _split(old, new.name)
        found.append((new.name, count, new.count))
        differences(before, new.left, found)
        differences(after, new.right, found)
