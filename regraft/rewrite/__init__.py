"""How a program changes: traversals, rules, strategies, and the catalogue."""

from regraft.rewrite import passes, rules
from regraft.rewrite.pipelines import Pipeline, Property
from regraft.rewrite.recording import Trace
from regraft.rewrite.scope import Scope
from regraft.rewrite.strategies import (
    Strategy,
    bottom_up,
    fixpoint,
    from_callback,
    once,
    rule,
    top_down,
    when,
    within,
)
from regraft.rewrite.traversal import transform_postorder, transform_preorder

__all__ = [
    "Pipeline",
    "Property",
    "Scope",
    "Strategy",
    "Trace",
    "bottom_up",
    "fixpoint",
    "from_callback",
    "once",
    "passes",
    "rule",
    "rules",
    "top_down",
    "transform_postorder",
    "transform_preorder",
    "when",
    "within",
]
