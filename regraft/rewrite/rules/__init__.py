"""The catalogue of atomic rules. Each makes one kind of change, and its docstring is its law."""

from regraft.rewrite.rules.blocks import drop_unused_locals, flatten_blocks
from regraft.rewrite.rules.folding import fold_compiled_calls
from regraft.rewrite.rules.functions import call_to_block, fold_switch
from regraft.rewrite.rules.intrinsics import (
    eval_to_map,
    extreme_to_aggregate,
    mean_to_sum,
    placed_arithmetic_to_map,
    sequence_sum_to_reduce,
    sum_to_aggregate,
    weighted_mean_to_sum,
    zero_to_literals,
)
from regraft.rewrite.rules.structs import select_from_struct

__all__ = [
    "call_to_block",
    "drop_unused_locals",
    "eval_to_map",
    "extreme_to_aggregate",
    "flatten_blocks",
    "fold_compiled_calls",
    "fold_switch",
    "mean_to_sum",
    "placed_arithmetic_to_map",
    "select_from_struct",
    "sequence_sum_to_reduce",
    "sum_to_aggregate",
    "weighted_mean_to_sum",
    "zero_to_literals",
]
