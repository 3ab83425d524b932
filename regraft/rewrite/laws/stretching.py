"""Where broadcasting would make a law change a shape, as `[1] + [0,0]` is `[1,1]` and not `[1]`."""

from collections.abc import Callable
from enum import IntEnum
from itertools import zip_longest
from typing import NamedTuple

from regraft.ast.intrinsics.definitions import Trait, has_trait
from regraft.ast.intrinsics.graph_ops import PREFIX
from regraft.ast.nodes import Node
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
    Symbol,
    patterns_in,
)

_Shape = tuple[int | None, ...]

_BY_ITEM = """
    Add AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Complex Div DivNoNan Equal FloorDiv FloorMod
    Greater GreaterEqual Igamma IgammaGradA Igammac LeftShift Less LessEqual LogicalAnd LogicalOr
    Maximum Minimum Mod Mul MulNoNan NextAfter NotEqual Polygamma Pow RandomGammaGrad RealDiv
    RightShift SelectV2 SoftmaxCrossEntropyWithLogits SquaredDifference Sub Substr TruncateDiv
    TruncateMod Xdivy Xlog1py Xlogy Zeta
"""
_BY_MATRIX = "BandedTriangularSolve BatchMatMulV2 BatchMatMulV3 MatrixTriangularSolve"
# The ops that broadcast, each with how many of the last axes take no part in that.
_BROADCASTING = {
    PREFIX + name: axes
    for names, axes in ((_BY_ITEM, 0), (_BY_MATRIX, 2))
    for name in names.split()
}
# The ops that repeat a tensor, each with the positions of that tensor and of the sizes.
_SPREADING = {PREFIX + "BroadcastTo": (0, 1), PREFIX + "Fill": (1, 0), PREFIX + "Tile": (0, 1)}


class _Extent(IntEnum):
    """How much of what gives a term its shape is missing from the right side."""

    NONE = 0
    SOME = 1
    SPREAD = 2  # The sizes to which a tensor is repeated.
    WHOLE = 3


class Loss(NamedTuple):
    """An operand of an op that broadcasts, of which the right side lacks all or some."""

    position: int
    operand: Pattern
    extent: _Extent
    source: Symbol | None  # The variable that the operand repeats.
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
        uri, inputs = _called(call)
        for position, operand in enumerate(inputs if uri in _BROADCASTING else ()):
            if extent := _extent(operand, dropped):
                source, axes = _source(operand, dropped), _BROADCASTING[uri]
                found.setdefault(call, []).append(Loss(position, operand, extent, source, axes))
    return found


def _called(call: Pattern) -> tuple[str, list[Pattern]]:
    """The operation and its inputs, without attributes, if they are written out."""
    if call.form != CALL or call.parts[0].form != OPERATION or call.parts[-1].form != STRUCT:
        return "", []
    fields = zip_longest(call.parts[-1].parts, call.parts[-1].label or ())
    return call.parts[0].label, [part for part, name in fields if name is None]


def _lost_leaves(term: Pattern, dropped: list[Pattern]) -> list[bool]:
    leaves = (each for each in patterns_in(term) if each.form in (VARIABLE, EXACT, CONSTANT, BOUND))
    return [each.form == CONSTANT or each in dropped for each in leaves]


def _spread_parts(term: Pattern) -> list[Pattern]:
    """The tensor that it repeats and the sizes, or nothing."""
    uri, inputs = _called(term)
    return [inputs[n] for n in _SPREADING.get(uri, ())] if len(inputs) == 2 else []


def _extent(term: Pattern, dropped: list[Pattern]) -> _Extent:
    is_lost = _lost_leaves(term, dropped)
    if not any(is_lost):
        return _Extent.NONE
    if all(is_lost):
        return _Extent.WHOLE
    if (parts := _spread_parts(term)) and any(_lost_leaves(parts[1], dropped)):
        return _Extent.SPREAD
    uri, inputs = _called(term)
    is_by_item = _BROADCASTING.get(uri) == 0
    extents = [_extent(each, dropped) for each in (inputs if is_by_item else term.parts)]
    kept = [each for each in extents if each != _Extent.WHOLE]
    if is_by_item and kept:  # What stretches inside this call is refused there.
        return kept[0] if len(kept) == 1 else min(max(kept), _Extent.SOME)
    return max([*kept, _Extent.NONE if kept == extents else _Extent.SOME])


def _source(term: Pattern, dropped: list[Pattern]) -> Symbol | None:
    parts = _spread_parts(term)
    return parts[0].symbol if parts and parts[0] not in dropped else None


def stretching_operand(
    lost: list[Loss], parameter: Type | None, term: Callable[[Symbol], Node]
) -> Pattern | None:
    """One that may give the op's result a size that what is kept would not."""
    assert isinstance(parameter, StructType)

    fixed = lost[0].fixed_axes
    batch, matrix = slice(-fixed or None), slice(-fixed, None)

    def shape_of(declared: Type | None, axes: slice = batch) -> _Shape | None:
        shape = declared.shape if isinstance(declared, TensorType) else ()
        return shape and shape[axes]

    operands = {n: x for n, x in enumerate(parameter) if parameter.names[n] is None}
    shapes = {n: shape_of(x) for n, x in operands.items()}
    kept = dict(shapes)
    for loss in lost:
        if loss.extent == _Extent.WHOLE:
            kept.pop(loss.position, None)
        elif loss.extent == _Extent.SPREAD:
            source = term(loss.source).type_signature if loss.source else None
            kept[loss.position] = shape_of(source)
            spread = shape_of(operands.get(loss.position), matrix)
            if fixed and _may_outgrow(spread, [shape_of(source, matrix)]):
                return loss.operand  # No other operand would stretch a matrix in its place.
    for loss in lost:
        others = [shape for position, shape in kept.items() if position != loss.position]
        own = [kept[loss.position]] if loss.extent == _Extent.SPREAD else []
        test = _may_settle if loss.extent == _Extent.SOME else _may_outgrow
        if others and test(shapes.get(loss.position, ()), others + own):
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
