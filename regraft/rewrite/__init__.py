"""How a program changes: traversals, rules, strategies, and the catalogue."""

from regraft.rewrite import passes, rules
from regraft.rewrite.scope import Scope
from regraft.rewrite.strategies import Strategy, bottom_up, fixpoint, from_callback, rule, top_down
from regraft.rewrite.traversal import transform_postorder, transform_preorder

__all__ = [
    "Scope",
    "Strategy",
    "bottom_up",
    "fixpoint",
    "from_callback",
    "passes",
    "rule",
    "rules",
    "top_down",
    "transform_postorder",
    "transform_preorder",
]
