"""Whether rounding explains a difference, going by the original program alone.

That program is run again with the floats that it computes with nudged by a few units in the last
place. How far its result moves is what any other order of the same arithmetic may cost. The
rewritten program has no say, or a rule could widen its own tolerance.
"""

from typing import Any

import numpy as np

from regraft.ast import Intrinsic, TensorType
from regraft.ast.intrinsics.definitions import Trait, has_trait
from regraft.ast.intrinsics.graph_ops import is_op
from regraft.ast.types import types_in
from regraft.ast.values.dtypes import accumulator_dtype, is_half, kind_of
from regraft.testing.generate.choices import Choices, Seeded
from regraft.testing.oracle.closeness import (
    USUAL,
    Tolerance,
    close,
    epsilon,
    gap,
    is_inexact,
    map_floats,
    tensor_pairs,
    tensors_in,
)
from regraft.testing.oracle.op_rounding import NEVER_ROUND, SIGN_THEIR_ZEROS, is_undefined_cast
from regraft.testing.oracle.probes import Inconclusive, Primitive, Probe, Trial

_NUDGES = 12
_NUDGES_OF_A_STATED_SIZE = 48  # These get no margin, so the worst signs have to be met.
_MARGIN = 4

_SUMS = frozenset({"federated_sum", "federated_mean", "federated_weighted_mean", "sequence_sum"})
_EXTREMES = frozenset({"federated_min", "federated_max", "generic_min", "generic_max"})
_ROUNDING = _SUMS | {"generic_plus", "generic_multiply", "generic_divide"}


def uri_of(function: Primitive) -> str | None:
    return function.uri if isinstance(function, Intrinsic) else None


def may_round(function: Primitive) -> bool:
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
        uri = uri_of(function)
        self._is_by_item = is_op(uri)  # An op may add up the items of one tensor.
        if may_round(function):
            terms = 1
            if uri == "federated_weighted_mean":
                terms, argument = len(argument[0]), (argument[0], _rounding_weights(*argument))
            elif uri in _SUMS:
                terms = len(argument)
            result = super().call(function, self.nudged(argument, terms, is_operand=True))
            result = self.nudged(result, terms, is_operand=False)
        elif uri in ("generic_cast", "tf.Cast") and self.tolerance.rtol:
            result = super().call(function, self.nudged(argument, 1, is_operand=True))
        else:
            result = super().call(function, argument)
        if is_undefined_cast(uri, argument, result):
            raise Inconclusive("a float is cast to an integer that cannot hold it")
        is_free = uri in _SUMS or uri in _EXTREMES or (is_op(uri) and uri not in SIGN_THEIR_ZEROS)
        return map_floats(self.with_any_zero, result) if is_free else result

    def nudged(self, value: Any, terms: int, is_operand: bool) -> Any:
        return map_floats(lambda tensor: self.nudged_tensor(tensor, terms, is_operand), value)

    def nudged_tensor(self, value: Any, terms: int, is_operand: bool) -> Any:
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
        if self.choices.chance(50):
            return value
        return np.where(value == 0, -value, value).astype(value.dtype)[()]


def _rounding_weights(values: list[Any], weights: list[Any]) -> list[Any]:
    """A mean adds integer weights as floats. Those too large to add exactly are given as such."""
    if not weights or is_inexact(weights[0]):
        return weights
    total = sum(abs(int(each)) for each in weights)
    limits = (np.finfo(accumulator_dtype(each.dtype)) for each in tensors_in(values[0]))
    coarsest = max(limits, key=lambda each: each.eps, default=None)
    if coarsest is None or total <= 2 ** (coarsest.nmant + 1):
        return weights
    return [each.astype(coarsest.dtype) for each in weights]


class Gaps:
    """How far apart two results are, in the items whose difference nothing has explained yet."""

    def __init__(self, result: Any, other: Any, tolerance: Tolerance) -> None:
        pairs = tensor_pairs(result, other)
        self._have_one_shape = pairs is not None
        self._gaps = [np.where(close(a, b, tolerance), 0, gap(a, b)) for a, b in pairs or ()]

    def are_closed(self) -> bool:
        return self._have_one_shape and not any(each.any() for each in self._gaps)

    def allow(self, moves: list[tuple[Any, Any]], margin: int = _MARGIN) -> None:
        """`moves` pairs the tensors of either result with what they might as well have been."""
        if self._have_one_shape:
            with np.errstate(all="ignore"):
                pairs = zip(self._gaps, (margin * gap(*move) for move in moves), strict=True)
                self._gaps = [np.where(apart <= room, 0, apart) for apart, room in pairs]


def beyond_rounding(original: Probe, other: Any, tolerance: Tolerance) -> Gaps:
    """Where `other` is further from the original's result than that is certain."""
    gaps = Gaps(original.result, other, tolerance)
    if gaps.are_closed() or not _has_floats(original.trial):
        return gaps
    if not tolerance.is_local and tolerance.rtol != 0:  # What was stated has been allowed for.
        tolerance = USUAL
    is_stated = tolerance.rtol is not None
    for seed in range(_NUDGES_OF_A_STATED_SIZE if is_stated else _NUDGES):
        nudged = _Nudged(original.trial, Seeded(seed), tolerance)
        moves = tensor_pairs(original.result, nudged.result)
        if moves is None:
            raise Inconclusive("rounding decides whether the program fails, or its result's shape")
        gaps.allow(moves, 1 if is_stated else _MARGIN)
        if gaps.are_closed():
            break
    return gaps


def is_rounding(original: Probe, other: Any, tolerance: Tolerance) -> bool:
    return beyond_rounding(original, other, tolerance).are_closed()


def _has_floats(trial: Trial) -> bool:
    tensors = (each for each in types_in(trial.program) if isinstance(each, TensorType))
    return any(kind_of(each.dtype) in ("float", "complex") for each in tensors)
