"""Whether a difference comes of floats that leave the range of their dtype.

Near either end of the range, a new order of the arithmetic may give an infinity or a zero where the
old did not. So each program is run again, with floats from just inside the range in place of those
that left it. The exact value lies between the two, so that bounds how far each item can be off.
Here the rewritten program has a say, and so the input counts as not compared, never as agreeing.
"""

import itertools
from typing import Any

import ml_dtypes
import numpy as np

from regraft.ast.intrinsics.graph_ops import is_op
from regraft.testing.oracle.closeness import (
    Tolerance,
    is_inexact,
    magnitude,
    map_floats,
    tensor_pairs,
    tensors_in,
)
from regraft.testing.oracle.op_rounding import GROW, MULTIPLY_IN_ANY_ORDER, NEVER_OVERFLOW
from regraft.testing.oracle.probes import Excused, Inconclusive, Primitive, Probe, Trial, Undecided
from regraft.testing.oracle.rounding import Gaps, may_round, uri_of

_REASON = "a float overflows or underflows"
_MOVES = 8

_TOTALS = {"federated_sum", "federated_mean", "sequence_sum"}
_ADDING = _TOTALS | {"generic_plus", "tf.AddV2", "tf.Sub"}
_SCALING = {"generic_multiply", "generic_divide", "tf.Mul", "tf.RealDiv", "tf.Div", "tf.Square"}
_ONE_STEP = (_ADDING | _SCALING) - _TOTALS


def why_out_of_range(
    before: Trial, after: Trial, gaps: Gaps, tolerance: Tolerance
) -> Inconclusive | None:
    """None unless the original computes near the end of a range, and that may explain the gaps.

    A stated error in an input that is there counts too. A rewrite that is said to be exact has
    no such excuse.
    """
    if tolerance.rtol == 0:
        return None
    old, argument = _Ranges(before), before.given.argument
    is_extreme = old.has_extreme_operand or bool(tolerance.rtol and _is_extreme(argument))
    if not is_extreme and not old.has_grown:
        return None
    probes = [each for each in (old, _Ranges(after)) if each.is_out_of_range]
    is_unbounded = is_extreme and any(each.is_unbounded for each in probes)
    for seed, probe in itertools.product(range(_MOVES), probes):
        moves = tensor_pairs(probe.result, _Moved(probe.trial, seed).result)
        if moves is None:  # It decides a shape, or whether the program fails.
            is_unbounded = True
            continue
        gaps.allow(moves)
        if gaps.are_closed():
            return (Excused if is_ordinary(argument) else Inconclusive)(_REASON)
    if not is_unbounded:
        return None
    if not is_ordinary(argument):
        return Inconclusive(_REASON)
    return Undecided(f"the results differ on an ordinary input, perhaps only since {_REASON}")


def is_ordinary(value: Any) -> bool:
    """Whether its floats are finite, and far from the ends of their range."""
    return _is_finite(value) and not _is_extreme(value)


class _Ranges(Probe):
    """Notes the floats whose square would be out of range, and those that are out of it.

    The error `is_unbounded` if that happens in a call of several steps, which may magnify it.
    It `has_grown` if an op overflows from operands of any size.
    """

    def __init__(self, trial: Trial) -> None:
        self.has_extreme_operand = self.has_grown = False
        self.is_out_of_range = self.is_unbounded = False
        super().__init__(trial)

    def call(self, function: Primitive, argument: Any) -> Any:
        result = super().call(function, argument)
        if not may_round(function):
            return result
        uri, floats = uri_of(function), _floats_in((argument, result))
        is_open = uri in MULTIPLY_IN_ANY_ORDER and _has_complex_infinity(argument)
        has_left = is_open or any(
            each.any() for each in _lost_items(self, function, argument, result)
        )
        is_one_step = uri in _ONE_STEP and not any(map(np.iscomplexobj, floats))
        self.has_extreme_operand |= is_open or _is_extreme(argument)
        self.has_grown |= has_left and uri in GROW
        self.is_out_of_range |= has_left or any(_is_subnormal(x).any() for x in floats)
        self.is_unbounded |= has_left and not is_one_step
        return result


class _Moved(Probe):
    """Moves each subnormal float, and each that has left the range, to just inside it.

    How far inside is by chance, so that two moves do not cancel. With a seed of 0 the small ones
    go to zero, where a backend may flush them.
    """

    def __init__(self, trial: Trial, seed: int) -> None:
        self.flushes, self.random = seed == 0, np.random.default_rng(seed)
        super().__init__(trial)

    def call(self, function: Primitive, argument: Any) -> Any:
        if not may_round(function):
            return super().call(function, argument)
        argument = map_floats(self.moved, argument)
        result = super().call(function, argument)
        lost = iter(_lost_items(self, function, argument, result))
        return map_floats(lambda tensor: self.moved(tensor, next(lost)), result)

    def moved(self, tensor: Any, is_lost: Any = False) -> Any:
        size, (least, most) = magnitude(tensor), _ends_of(tensor)
        factor = self.random.uniform(1, 2, np.shape(tensor))
        with np.errstate(all="ignore"):
            inside = np.where(size < least, 0 if self.flushes else least * factor, most / factor)
            signed = np.copysign(inside, tensor.astype(np.complex128).real).astype(tensor.dtype)
            return np.where(is_lost | _is_subnormal(tensor), signed, tensor)[()]


def _lost_items(probe: Probe, function: Primitive, argument: Any, result: Any) -> list[Any]:
    """In each tensor of floats, the infinities and zeros that come of the size of the operands."""
    uri = uri_of(function)
    operands, results = (list(map(magnitude, _floats_in(each))) for each in (argument, result))
    # A quotient of integers is a float, and would put the two lists out of step.
    is_by_item = uri in _ADDING or (uri in _SCALING and len(operands) == len(tensors_in(argument)))
    if uri in NEVER_OVERFLOW or not (is_by_item or _is_extreme(argument)):
        if uri in GROW and results:
            return [~(results[0] < np.inf) & _grown_items(probe, function, argument, result)]
        may_grow = not is_op(uri) and _is_finite(argument)  # As a graph may.
        return [~(size < np.inf) & may_grow for size in results]
    lost = []
    for index, size in enumerate(results):
        is_out = ~(size < np.inf) if uri in _ADDING else ~(size < np.inf) | (size == 0)
        for each in operands[index :: len(results)] if is_by_item else ():
            is_out = is_out & (each < np.inf) & ((each > 0) | (uri in _ADDING))
        lost.append(is_out)
    return lost


def _grown_items(probe: Probe, function: Primitive, argument: Any, result: Any) -> Any:
    """Where an op overflows from its finite operands alone."""
    if not _is_finite(argument):
        argument = map_floats(_finite_part, argument)
        result = Probe.call(probe, function, argument)
    if uri_of(function) == "tf.Pow":  # It has a pole too, and a domain.
        return (magnitude(result) == np.inf) & (argument[0] != 0)
    return ~(magnitude(result) < np.inf)


def _finite_part(tensor: Any) -> Any:
    return np.where(magnitude(tensor) < np.inf, tensor, np.zeros_like(tensor))[()]


def _floats_in(value: Any) -> list[Any]:
    return list(filter(is_inexact, tensors_in(value)))


def _ends_of(tensor: Any) -> tuple[float, float]:
    """The least and the greatest magnitude of a normal float of its dtype."""
    limits: Any = ml_dtypes.finfo
    ends = limits(tensor.dtype)
    return float(ends.tiny), float(ends.max)


def _is_subnormal(tensor: Any) -> Any:
    size = magnitude(tensor)
    return (size > 0) & (size < _ends_of(tensor)[0])


def _is_finite(value: Any) -> bool:
    return all((magnitude(each) < np.inf).all() for each in _floats_in(value))


def _is_extreme(value: Any) -> bool:
    for tensor in _floats_in(value):
        size, (least, most) = magnitude(tensor), _ends_of(tensor)
        is_far = (size > most**0.5) | (size < least**0.5)
        if (is_far & (size > 0) & (size < np.inf)).any():
            return True
    return False


def _has_complex_infinity(value: Any) -> bool:
    """Whether a part of its product is infinite or NaN depends on how that is multiplied out."""
    return any(np.iscomplexobj(each) and np.isinf(each).any() for each in tensors_in(value))
