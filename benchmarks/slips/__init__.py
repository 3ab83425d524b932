"""Plausible wrong rules, each one line away from a right one.

`SLIPS[name](slip)` gives the right rule, or with `slip` the wrong one. They use only the public
API, as a user's rules would.
"""

from benchmarks.slips import (  # noqa: F401  Each registers its pairs.
    aggregations,
    arithmetic,
    callbacks,
    constants,
    draws,
    names,
    placements,
    sequences,
    structs,
)
from benchmarks.slips.common import SLIPS

__all__ = ["SLIPS"]
