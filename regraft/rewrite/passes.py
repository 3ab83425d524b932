"""The catalogue of composite passes."""

from regraft.rewrite.expanding import expand_intrinsics
from regraft.rewrite.local_parts import compile_local
from regraft.rewrite.pipelines import named
from regraft.rewrite.rules import (
    call_to_block,
    drop_unused_locals,
    flatten_blocks,
    fold_switch,
    select_from_struct,
)
from regraft.rewrite.strategies import bottom_up, fixpoint, top_down

__all__ = ["compile_local", "expand_intrinsics", "simplify"]

simplify = named(
    "simplify",
    "Binds called lambdas, folds selections from structs, drops unused locals, flattens blocks.",
    fixpoint(
        bottom_up(fixpoint(call_to_block | select_from_struct | fold_switch | drop_unused_locals))
        >> top_down(flatten_blocks)
    ),
)
