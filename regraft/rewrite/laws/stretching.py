"""Where broadcasting would make a law change a shape, as `[1] + [0,0]` is `[1,1]` and not `[1]`."""

from itertools import zip_longest
from typing import NamedTuple

from regraft.ast.intrinsics.definitions import Trait, has_trait
from regraft.ast.intrinsics.graph_ops import PREFIX
from regraft.ast.types import StructType, TensorType, Type, types_in
from regraft.rewrite.engine.patterns import (
    BOUND,
    CALL,
    CONSTANT,
    EXACT,
    OPERATION,
    STRUCT,
    VARIABLE,
    Pattern,
    patterns_in,
)

_Shape = tuple[int | None, ...]

_BY_ITEM = """
    Add AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Complex Div DivNoNan Equal FloorDiv FloorMod
    Greater GreaterEqual Igamma IgammaGradA Igammac LeftShift Less LessEqual LogicalAnd LogicalOr
    Maximum Minimum Mod Mul MulNoNan NextAfter NotEqual Polygamma Pow RandomGammaGrad RealDiv
    RightShift SelectV2 SquaredDifference Sub Substr TruncateDiv TruncateMod Xdivy Xlog1py Xlogy
    Zeta
"""
_BY_MATRIX = "BandedTriangularSolve BatchMatMulV2 BatchMatMulV3 MatrixTriangularSolve"
# The ops that broadcast, each with how many of the last axes take no part in that.
_BROADCASTING = {
    PREFIX + name: axes
    for names, axes in ((_BY_ITEM, 0), (_BY_MATRIX, 2))
    for name in names.split()
}


class Loss(NamedTuple):
    """An operand of an op that broadcasts, of which the right side lacks all or some."""

    position: int
    operand: Pattern
    is_whole: bool
    fixed_axes: int


def may_stretch(uri: str | None, declared: Type) -> bool:
    """Whether it is an intrinsic of arithmetic, at unknown sizes. Only there do those broadcast."""
    return has_trait(uri, Trait.ARITHMETIC) and any(
        isinstance(part, TensorType) and (part.shape is None or None in part.shape)
        for part in types_in(declared)
    )


def dropped_leaves(left: Pattern, right: Pattern) -> list[Pattern]:
    """The variables and arrays that the right side does without."""
    kept = {each.symbol or each.text for each in patterns_in(right)}
    leaves = (each for each in patterns_in(left) if each.form in (VARIABLE, EXACT))
    return [each for each in leaves if (each.symbol or each.text) not in kept]


def losses(left: Pattern, right: Pattern | None) -> dict[Pattern, list[Loss]]:
    """For each call on the left that has any. A number is always lost, since its shape is."""
    dropped = [] if right is None else dropped_leaves(left, right)
    found: dict[Pattern, list[Loss]] = {}
    for call in patterns_in(left):
        if call.form != CALL or call.parts[0].form != OPERATION or call.parts[-1].form != STRUCT:
            continue
        axes = _BROADCASTING.get(call.parts[0].label)
        for position, operand in enumerate(call.parts[-1].parts if axes is not None else ()):
            is_lost = [
                each.form == CONSTANT or each in dropped
                for each in patterns_in(operand)
                if each.form in (VARIABLE, EXACT, CONSTANT, BOUND)
            ]
            if any(is_lost):
                found.setdefault(call, []).append(Loss(position, operand, all(is_lost), axes or 0))
    return found


def stretching_operand(lost: list[Loss], parameter: Type | None) -> Pattern | None:
    """One that may give the op's result a size that the operands which are kept would not."""
    assert isinstance(parameter, StructType)
    gone = {each.position for each in lost if each.is_whole}
    shapes = {
        position: field.shape and field.shape[: len(field.shape) - lost[0].fixed_axes]
        for position, field in enumerate(parameter.elements)
        if isinstance(field, TensorType) and parameter.names[position] is None
    }
    for loss in lost:
        others = [x for n, x in shapes.items() if n != loss.position and n not in gone]
        test = _may_outgrow if loss.is_whole else _may_settle
        if others and test(shapes.get(loss.position, ()), others):
            return loss.operand
    return None


def _may_outgrow(shape: _Shape | None, others: list[_Shape | None]) -> bool:
    if shape is None or len(shape) > max(len(each or ()) for each in others):
        return True
    return any(size != 1 and set(rest) <= {1, None} for size, *rest in _axes(shape, others))


def _may_settle(shape: _Shape | None, others: list[_Shape | None]) -> bool:
    """Whether the result has a known size only by this operand.

    The right side would be given that type unchecked, as if the graph had promised it.
    """
    axes = _axes(shape, others)
    return any(x not in (1, None) and None in rest and x not in rest for x, *rest in axes)


def _axes(shape: _Shape | None, others: list[_Shape | None]) -> list[_Shape]:
    """The sizes that meet at each axis, counting from the last."""
    known = shape or ()
    padded = [(None,) * len(known) if each is None else each for each in (known, *others)]
    return list(zip_longest(*(each[::-1] for each in padded), fillvalue=1))
