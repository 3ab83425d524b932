"""The catalogue of atomic rules. Each makes one kind of change, and its docstring is its law."""

from regraft.rewrite.rules.blocks import drop_unused_locals, flatten_blocks
from regraft.rewrite.rules.functions import call_to_block, fold_switch
from regraft.rewrite.rules.structs import select_from_struct

__all__ = [
    "call_to_block",
    "drop_unused_locals",
    "flatten_blocks",
    "fold_switch",
    "select_from_struct",
]
