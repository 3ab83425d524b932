"""Executable forms: a program cut into the parts that a server and its clients run."""

from regraft.rewrite.forms.broadcast import BroadcastForm, broadcast_form
from regraft.rewrite.forms.distribute_aggregate import (
    DistributeAggregateForm,
    distribute_aggregate_form,
)
from regraft.rewrite.forms.map_reduce import MapReduceForm, map_reduce_form
from regraft.rewrite.forms.staged import Stage, StagedForm, staged_form

__all__ = [
    "BroadcastForm",
    "DistributeAggregateForm",
    "MapReduceForm",
    "Stage",
    "StagedForm",
    "broadcast_form",
    "distribute_aggregate_form",
    "map_reduce_form",
    "staged_form",
]
