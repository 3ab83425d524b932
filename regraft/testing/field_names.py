"""The warning about a rule that loses field names."""

from regraft.ast import Node, StructType, Type
from regraft.ast.term import brief, distinct
from regraft.rewrite.run import before_and_after
from regraft.testing.features import Attempt


class NameKeeper:
    """Looks for a firing that strips field names itself, rather than uncover a bare struct."""

    def __init__(self) -> None:
        self.warning: str | None = None

    def __call__(self, _: object, program: Node, firings: list[Attempt]) -> None:
        for source, _, before, after in firings if self.warning is None else ():
            old, new = before.type_signature, after.type_signature
            if old != new and _field_names(new) - _field_names(program):
                self.warning = (
                    f"{source} loses field names: {brief(old)} became {brief(new)}\n"
                    f"{before_and_after(before, after)}\n"
                    "That is legal, but pass names=node.names to Struct if it was not meant."
                )


def _field_names(term: Node | Type) -> set[tuple[str | None, ...]]:
    types = {part.type_signature if isinstance(part, Node) else part for part in distinct(term)}
    parts = (part for each in types for part in distinct(each))
    return {part.names for part in parts if isinstance(part, StructType)}
