"""Whether rounding explains a difference, going by the original program alone.

That program is run again with the floats that it computes with nudged by a few units in the last
place. How far its result moves is what any other order of the same arithmetic may cost. The
rewritten program has no say, or a rule could widen its own tolerance.
"""

import itertools
from typing import Any

import ml_dtypes
import numpy as np

from regraft.ast import Intrinsic, TensorType
from regraft.ast.intrinsics.definitions import Trait, has_trait
from regraft.ast.intrinsics.graph_ops import is_op
from regraft.ast.types import types_in
from regraft.ast.values.dtypes import is_half, kind_of
from regraft.testing.generate.choices import Choices, Seeded
from regraft.testing.oracle.closeness import (
    USUAL,
    Tolerance,
    close,
    epsilon,
    gap,
    is_inexact,
    magnitude,
    tensor_pairs,
    tensors_in,
)
from regraft.testing.oracle.op_rounding import (
    MULTIPLY_IN_ANY_ORDER,
    NEVER_ROUND,
    SIGN_THEIR_ZEROS,
    is_undefined_cast,
)
from regraft.testing.oracle.probes import Inconclusive, Primitive, Probe, Trial

_NUDGES = 12
_NUDGES_OF_A_STATED_SIZE = 48  # These get no margin, so the worst signs have to be met.
_MARGIN = 4

_SUMS = frozenset({"federated_sum", "federated_mean", "federated_weighted_mean", "sequence_sum"})
_EXTREMES = frozenset({"federated_min", "federated_max", "generic_min", "generic_max"})
_ROUNDING = _SUMS | {"generic_plus", "generic_multiply", "generic_divide"}
_ADDING = {"federated_sum", "federated_mean", "sequence_sum", "generic_plus", "tf.AddV2", "tf.Sub"}
_SCALING = {"generic_multiply", "generic_divide", "tf.Mul", "tf.RealDiv", "tf.Div", "tf.Square"}


def _rounds(function: Primitive) -> bool:
    """A cast does too, but to the one value that it is meant to give."""
    if not isinstance(function, Intrinsic):
        return True
    if function.uri in NEVER_ROUND:
        return False
    return function.uri in _ROUNDING or not has_trait(function.uri, Trait.BUILT_IN)


class _Nudged(Probe):
    def __init__(self, trial: Trial, choices: Choices, tolerance: Tolerance) -> None:
        self.choices, self.tolerance = choices, tolerance
        super().__init__(trial)

    def call(self, function: Primitive, argument: Any) -> Any:
        uri = function.uri if isinstance(function, Intrinsic) else None
        self._is_by_item = is_op(uri)  # An op may add up the items of one tensor.
        if _rounds(function):
            terms = 1
            if uri in _SUMS:
                terms = len(argument[0] if uri == "federated_weighted_mean" else argument)
            result = super().call(function, self.nudged(argument, terms, is_operand=True))
            result = self.nudged(result, terms, is_operand=False)
        elif uri in ("generic_cast", "tf.Cast") and self.tolerance.rtol:
            result = super().call(function, self.nudged(argument, 1, is_operand=True))
        else:
            result = super().call(function, argument)
        if is_undefined_cast(uri, argument, result):
            raise Inconclusive("a float is cast to an integer that cannot hold it")
        is_free = uri in _SUMS or uri in _EXTREMES or (is_op(uri) and uri not in SIGN_THEIR_ZEROS)
        return self.with_any_zero(result) if is_free else result

    def nudged(self, value: Any, terms: int, is_operand: bool) -> Any:
        if isinstance(value, tuple | list):
            return type(value)(self.nudged(part, terms, is_operand) for part in value)
        if not is_inexact(value):
            return value
        rtol, unit, choices = self.tolerance.rtol, epsilon(value), self.choices
        if rtol is not None:
            # The errors of two operands add up to that of their product.
            step = max(rtol / 2, unit) if rtol and is_operand else 0
        elif is_half(value.dtype):  # Their sums are made in float64, however long.
            step = unit * (choices.one_of((0, 1, 1)) if is_operand else 1)
        else:  # Each addition of a sum may be off by half a unit.
            step = unit * (choices.one_of((2, 5, 8)) + terms / 2 / _MARGIN)
        sign: Any = choices.one_of((-1, 1))
        if self._is_by_item and choices.chance(75):
            sign = np.random.default_rng(choices.below(1 << 30)).choice((-1, 1), value.shape)
        wide = np.complex128 if kind_of(value.dtype) == "complex" else np.float64
        moved = value.astype(wide) * (1 + sign * step)
        if is_operand and self.tolerance.is_local and self.tolerance.atol:
            moved = moved + sign * self.tolerance.atol / (_MARGIN if rtol is None else 1)
        return moved.astype(value.dtype)[()]

    def with_any_zero(self, value: Any) -> Any:
        """The sign of a zero total or extreme depends on where a backend starts, and its order."""
        if isinstance(value, tuple | list):
            return type(value)(map(self.with_any_zero, value))
        if not is_inexact(value) or self.choices.chance(50):
            return value
        return np.where(value == 0, -value, value).astype(value.dtype)[()]


def is_rounding(original: Probe, other: Any, tolerance: Tolerance) -> bool:
    """Whether `other` is as near to the original's result as that is certain."""
    pairs = tensor_pairs(original.result, other)
    gaps = [np.where(close(a, b, tolerance), 0, gap(a, b)) for a, b in pairs or ()]
    if pairs is not None and not any(each.any() for each in gaps):
        return True
    if not _has_floats(original.trial):
        return False
    if not tolerance.is_local and tolerance.rtol != 0:  # What was stated has been allowed for.
        tolerance = USUAL
    is_stated = tolerance.rtol is not None
    margin = 1 if is_stated else _MARGIN
    for seed in range(_NUDGES_OF_A_STATED_SIZE if is_stated else _NUDGES):
        nudged = _Nudged(original.trial, Seeded(seed), tolerance)
        moves = tensor_pairs(original.result, nudged.result)
        if moves is None:
            raise Inconclusive("rounding decides whether the program fails, or its result's shape")
        if pairs is not None:
            with np.errstate(all="ignore"):
                rooms = (margin * gap(*move) for move in moves)
                gaps = [np.where(a <= b, 0, a) for a, b in zip(gaps, rooms, strict=True)]
            if not any(each.any() for each in gaps):
                return True
    return False


def _has_floats(trial: Trial) -> bool:
    tensors = (each for each in types_in(trial.program) if isinstance(each, TensorType))
    return any(kind_of(each.dtype) in ("float", "complex") for each in tensors)


class _Ranges(Probe):
    """Notes the floats whose square would be out of range, and those that are out of it."""

    def __init__(self, trial: Trial) -> None:
        self.has_extreme_operand = self.has_left_the_range = self.has_subnormal = False
        super().__init__(trial)

    def call(self, function: Primitive, argument: Any) -> Any:
        result = super().call(function, argument)
        if _rounds(function):
            self.has_extreme_operand |= _is_extreme(argument)
            uri = function.uri if isinstance(function, Intrinsic) else None
            if uri in MULTIPLY_IN_ANY_ORDER and _has_complex_infinity(argument):
                self.has_extreme_operand = self.has_left_the_range = True
            self.has_subnormal |= any(x.any() for x in _subnormals_in((argument, result)))
            self.has_left_the_range |= _leaves_the_range(uri, argument, result)
        return result


class _Flushed(Probe):
    """Takes each subnormal float for `size` times the least normal one.

    A backend may take it for zero, and one that already does is moved only by a size of one.
    """

    def __init__(self, trial: Trial, size: int) -> None:
        self.size = size
        super().__init__(trial)

    def call(self, function: Primitive, argument: Any) -> Any:
        if not _rounds(function):
            return super().call(function, argument)
        return self.flushed(super().call(function, self.flushed(argument)))

    def flushed(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return type(value)(map(self.flushed, value))
        if not is_inexact(value):
            return value
        ((size, ends),), (is_subnormal,) = _floats_in(value), _subnormals_in(value)
        with np.errstate(all="ignore"):
            normal = value / size * (self.size * float(ends.tiny))
            return np.where(is_subnormal, normal, value).astype(value.dtype)[()]


def _subnormals_in(value: Any) -> list[Any]:
    return [(size > 0) & (size < float(ends.tiny)) for size, ends in _floats_in(value)]


def _is_for_subnormals(old: Probe, new: Probe, tolerance: Tolerance) -> bool:
    """Whether they can move an item of the result as far as the two programs differ in it."""
    pairs = tensor_pairs(old.result, new.result)
    gaps = [np.where(close(a, b, tolerance), 0, gap(a, b)) for a, b in pairs or ()]
    for probe, size in itertools.product((old, new), (0, 1)):
        moves = tensor_pairs(probe.result, _Flushed(probe.trial, size).result)
        if moves is None:
            return True
        for apart, move in zip(gaps, moves, strict=False):
            if ((apart > 0) & (apart / _MARGIN <= gap(*move))).any():
                return True
    return False


def _leaves_the_range(uri: str | None, argument: Any, result: Any) -> bool:
    """Whether an infinity or a zero comes of the size of the operands, and was not among them."""
    operands, results = _floats_in(argument), _floats_in(result)
    # A quotient of integers is a float, and would put the two lists out of step.
    is_by_item = uri in _ADDING or (uri in _SCALING and len(operands) == len(tensors_in(argument)))
    for index, (size, _) in enumerate(results):
        is_out = ~(size < np.inf) if uri in _ADDING else ~(size < np.inf) | (size == 0)
        if not is_by_item:
            was_finite = all((each < np.inf).all() for each, _ in operands)
            is_out = is_out if _is_extreme(argument) else ~(size < np.inf) & was_finite
        for each, _ in operands[index :: len(results)] if is_by_item else ():
            is_out = is_out & (each < np.inf) & ((each > 0) | (uri in _ADDING))
        if is_out.any():
            return True
    return False


def _floats_in(value: Any) -> list[tuple[Any, Any]]:
    """The magnitudes of each tensor of floats, and the limits of its dtype."""
    limits: Any = ml_dtypes.finfo
    return [(magnitude(each), limits(each.dtype)) for each in tensors_in(value) if is_inexact(each)]


def _is_extreme(value: Any) -> bool:
    for size, ends in _floats_in(value):
        is_far = (size > float(ends.max) ** 0.5) | (size < float(ends.tiny) ** 0.5)
        if (is_far & (size > 0) & (size < np.inf)).any():
            return True
    return False


def _has_complex_infinity(value: Any) -> bool:
    """Whether a part of its product is infinite or NaN depends on how that is multiplied out."""
    return any(np.iscomplexobj(each) and np.isinf(each).any() for each in tensors_in(value))


def may_be_overflow(before: Trial, after: Trial, tolerance: Tolerance) -> bool:
    """Whether the original computes near the end of a dtype's range, and either goes past it.

    There any new order of the arithmetic may give an infinity, or a zero, where the old did not.
    So may a stated error in an input that is there. A rewrite that is said to be exact may not.
    """
    if tolerance.rtol == 0:
        return False
    old = _Ranges(before)
    is_near = old.has_extreme_operand or bool(tolerance.rtol and _is_extreme(before.given.argument))
    if not is_near or old.has_left_the_range:
        return is_near
    new = _Ranges(after)
    has_subnormal = old.has_subnormal or new.has_subnormal
    return new.has_left_the_range or (has_subnormal and _is_for_subnormals(old, new, tolerance))
