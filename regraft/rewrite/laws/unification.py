"""Types with unknowns in them, and solving equations between such types.

Two types unify if they have the same skeleton: all but shapes, field names and whether the clients'
values are equal. Assignability keeps the skeleton, so what cannot be unified cannot be well typed.
An unknown keeps the first type that it meets, shapes and names included.
"""

import itertools
from collections.abc import Callable

from regraft.ast.term import brief, distinct
from regraft.ast.types import AbstractType, FederatedType, TensorType, Type
from regraft.ast.values.dtypes import NAMES, DType, kind_of
from regraft.errors import TypeMismatchError
from regraft.rewrite.laws.open_types import UNKNOWN

_NUMBERS = itertools.count()


def unknown() -> Type:
    return AbstractType(f"?{next(_NUMBERS)}")


class Solution:
    def __init__(self) -> None:
        self.known: dict[Type, Type] = {}
        # The unknowns that are the types of constants, with the dtypes that can hold those.
        self.dtypes: dict[Type, tuple[DType, ...]] = {}

    def head(self, declared: Type) -> Type:
        """The type, or what it is known to be if it is an unknown."""
        while isinstance(declared, AbstractType) and declared in self.known:
            declared = self.known[declared]
        return declared

    def parts(self, declared: Type) -> list[Type]:
        """All that a type is known to be made of, with parts before the whole."""
        return distinct(self.head(declared), self._below)

    def _below(self, declared: Type) -> tuple[Type, ...]:
        return tuple(map(self.head, declared.children()))

    def unify(self, first: Type, second: Type) -> bool:
        """It may make a type contain itself, which `solved` then refuses."""
        pending, compared = [(first, second)], set[tuple[int, int]]()
        while pending:
            left, right = map(self.head, pending.pop())
            if left is right or (id(left), id(right)) in compared:
                continue
            compared.add((id(left), id(right)))
            if isinstance(left, AbstractType):
                fits = self._bind(left, right)
            elif isinstance(right, AbstractType):
                fits = self._bind(right, left)
            else:
                fits = _skeleton(left) == _skeleton(right)
                pending += zip(left.children(), right.children(), strict=False)
            if not fits:
                return False
        return True

    def _bind(self, hole: Type, found: Type) -> bool:
        dtypes = self.dtypes.get(hole)
        if dtypes is not None and isinstance(found, AbstractType):
            shared = tuple(each for each in self.dtypes.get(found, dtypes) if each in dtypes)
            if not shared:
                return False
            self.dtypes[found] = shared
        elif dtypes is not None and not (isinstance(found, TensorType) and found.dtype in dtypes):
            return False
        self.known[hole] = found
        return True

    def solved(
        self, declared: Type, change: Callable[[Type], Type], done: dict[int, Type] | None = None
    ) -> Type:
        """The type as far as it is known, with `change` applied to each part from the leaves up.

        Raises `TypeMismatchError` if there can be no such type. Calls may share `done`.
        """
        made = {} if done is None else done
        root = self.head(declared)
        if id(root) in made:
            return made[id(root)]
        if not root.children():
            return made.setdefault(id(root), change(root))
        for part in distinct(root, lambda each: () if id(each) in made else self._below(each)):
            if id(part) not in made:
                try:
                    children = [made[id(child)] for child in self._below(part)]
                except KeyError:
                    raise TypeMismatchError("a type would have to contain itself") from None
                made[id(part)] = change(part.with_children(children) if children else part)
        return made[id(root)]

    def anonymous(self, part: Type) -> Type:
        """How an unknown is shown: as `?`, or by the kind of its constant."""
        if not isinstance(part, AbstractType):
            return part
        return AbstractType(kind_of(self.dtypes[part][0])) if part in self.dtypes else UNKNOWN

    def shown(self, declared: Type) -> str:
        return brief(self.solved(declared, self.anonymous))


def _skeleton(declared: Type) -> object:
    if isinstance(declared, TensorType):
        return NAMES[declared.dtype]
    placement = declared.placement if isinstance(declared, FederatedType) else None
    return type(declared), placement, len(declared.children())
