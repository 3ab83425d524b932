"""What a program is: its types, its nodes, and the names in it."""

from regraft.ast.building import call_intrinsic
from regraft.ast.names import alpha_equal
from regraft.ast.nodes import (
    Block,
    Call,
    CompiledComputation,
    Data,
    Intrinsic,
    Lambda,
    Literal,
    Node,
    Placement,
    Reference,
    Selection,
    Struct,
)
from regraft.ast.occurrences import free_names
from regraft.ast.placements import CLIENTS, SERVER
from regraft.ast.runtimes import Runtime, register_runtime
from regraft.ast.substitution import substitute
from regraft.ast.types import (
    AbstractType,
    FederatedType,
    FunctionType,
    PlacementType,
    SequenceType,
    StructType,
    TensorType,
    Type,
)
from regraft.ast.validation import validate

__all__ = [
    "CLIENTS",
    "SERVER",
    "AbstractType",
    "Block",
    "Call",
    "CompiledComputation",
    "Data",
    "FederatedType",
    "FunctionType",
    "Intrinsic",
    "Lambda",
    "Literal",
    "Node",
    "Placement",
    "PlacementType",
    "Reference",
    "Runtime",
    "Selection",
    "SequenceType",
    "Struct",
    "StructType",
    "TensorType",
    "Type",
    "alpha_equal",
    "call_intrinsic",
    "free_names",
    "register_runtime",
    "substitute",
    "validate",
]
