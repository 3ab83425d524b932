"""The verdict on two programs over several inputs, under a user's tolerance and assumption."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from regraft.ast import Intrinsic, Node, TensorType
from regraft.ast.intrinsics.graph_ops import is_op
from regraft.ast.nodes import signature_of
from regraft.ast.runtimes.bodies import body_of, intrinsics_in
from regraft.ast.runtimes.registry import registrations
from regraft.ast.runtimes.user_kernels import (
    has_numpy_kernel,
    has_tensorflow_kernel,
    why_meaningless,
)
from regraft.ast.term import brief
from regraft.ast.values.containers import present_value
from regraft.caches import cache_facts
from regraft.errors import RegraftError, TypeMismatchError
from regraft.rewrite.transforms.unfolding import unfold
from regraft.testing.oracle.closeness import USUAL, Tolerance, tensors_in
from regraft.testing.oracle.comparison import difference
from regraft.testing.oracle.inputs import (
    RANDOM,
    Input,
    each_input,
    inputs_for,
    simpler_inputs,
    told_apart,
)
from regraft.testing.oracle.meanings import MEANINGS
from regraft.testing.oracle.overflow import is_ordinary
from regraft.testing.oracle.privacy import EXPOSES, exposure
from regraft.testing.oracle.probes import (
    Difference,
    Excused,
    Graphs,
    Inconclusive,
    Probe,
    Trial,
    Undecided,
    Unrunnable,
)

Assumption = Callable[[Any], object]

_MOST_SUBSTITUTES = 12  # Random inputs that are taken in place of those that are assumed away.
_MOST_WORK = 15_000  # In simplifying an input: the size of the program, times the tries.


class Judge:
    def __init__(
        self, tolerance: Tolerance = USUAL, assume: Assumption | None = None, seed: int = 0
    ) -> None:
        if assume is not None and not callable(assume):
            raise TypeMismatchError(f"assume is a function from an argument to a bool: {assume!r}")
        self.tolerance, self.assume, self.seed = tolerance, assume, seed
        self.graphs = Graphs()

    def admits(self, program: Node, given: Input) -> bool:
        """Raises `Unrunnable` if the assumption cannot be asked about this input."""
        parameter = signature_of(program).parameter
        if self.assume is None or parameter is None:
            return True
        try:
            return self._holds(present_value(given.argument, parameter))
        except Exception as error:
            # A generated program may take anything, so an assumption about a number is put to each.
            with contextlib.suppress(Exception):
                if not isinstance(parameter, TensorType) or parameter.shape != ():
                    return all(map(self._holds, _numbers_in(given.argument)))
            cause = f"{type(error).__name__}: {error}"
            raise Unrunnable(f"`assume` raised {cause}, on a {brief(parameter)}") from error

    def _holds(self, argument: Any) -> bool:
        assert self.assume is not None
        with np.errstate(all="ignore"):
            return bool(np.all(np.asarray(self.assume(argument))))

    def admitted(self, program: Node, inputs: list[Input]) -> list[Input]:
        """Those that meet the assumption, and others in place of those that do not."""
        if self.assume is None:
            return inputs
        errors: list[Unrunnable] = []

        def admits(given: Input) -> bool:
            try:
                return self.admits(program, given)
            except Unrunnable as error:  # As `min` does on no clients.
                errors.append(error)
                return False

        kept = list(filter(admits, inputs))
        if len(errors) < len(inputs):
            others = each_input(program, RANDOM, self.seed)
            wanted = min(len(inputs) - len(kept), _MOST_SUBSTITUTES)
            kept += itertools.islice(filter(admits, others), wanted)
        if not kept:
            raise errors[0] if errors else Unrunnable("`assume` holds of no input that was tried")
        return kept

    def require_result(self, program: Node) -> None:
        """Raises `Unrunnable` unless the program gives a result on one of the usual inputs."""
        _require_meanings(program)
        inputs = self.admitted(program, inputs_for(program, seed=self.seed))
        errors = []
        for given in _with_clients(inputs):
            errors.append(Probe(Trial(program, given, self.graphs)).result)
            if not isinstance(errors[-1], Exception):
                return
        raise Unrunnable(f"it fails on every input that was tried: {errors[0]}")

    def difference(self, before: Node, after: Node, inputs: list[Input]) -> Difference | None:
        """The first that is found. Raises `Inconclusive` if no input shows that there is none."""
        _require_meanings(before)
        reasons: list[Inconclusive] = []
        inputs = told_apart(inputs, before, after)
        compared: list[Input] = []
        for given in inputs:
            try:
                found = difference(before, after, given, self.graphs, self.tolerance)
            except Inconclusive as reason:
                reasons.append(reason)
                continue
            if found is not None:
                return found
            compared.append(given)
        for doubt in reasons:
            if isinstance(doubt, Undecided):
                raise doubt
        excused = [each for each in reasons if isinstance(each, Excused)]
        if excused and len(excused) > sum(is_ordinary(each.argument) for each in compared):
            raise Inconclusive(f"the results differ on most inputs, perhaps since {excused[0]}")
        if reasons and not any(x is y for x in _with_clients(inputs) for y in compared):
            raise next((each for each in reasons if not isinstance(each, Unrunnable)), reasons[0])
        return None

    def simplest(self, before: Node, after: Node, found: Difference) -> Difference:
        """The difference on as simple an input as still shows one."""
        parameter = signature_of(before).parameter
        tries = 0 if found.problem == EXPOSES else _MOST_WORK // max(before.size, 30)
        candidates = simpler_inputs(found.input, parameter)
        for _ in range(tries):
            given = next(candidates, None)
            if given is None:
                break
            # A program cannot return a value at the clients if there are none.
            keeps_clients = given.clients or not found.input.clients
            with contextlib.suppress(Inconclusive):
                if keeps_clients and self.admits(before, given):
                    simpler = difference(before, after, given, self.graphs, self.tolerance)
                    if simpler is not None:
                        found, candidates = simpler, simpler_inputs(given, parameter)
        return found

    def exposure(self, before: Node, after: Node) -> Difference | None:
        def admits(given: Input) -> bool:
            try:
                return self.admits(before, given)
            except Unrunnable:
                return False

        return exposure(before, after, self.graphs, admits)


def _numbers_in(value: Any) -> list[Any]:
    tensors = (each for each in tensors_in(value) if not isinstance(each, bytes))
    return [item for each in tensors if each.dtype != object for item in np.unique(each)]


def _with_clients(inputs: list[Input]) -> list[Input]:
    """With no clients most of a program never runs, so that alone shows little."""
    return [given for given in inputs if given.clients] or inputs


def _require_meanings(program: Node) -> None:
    """Even where it is never called: a firing there would count as compared, and show nothing."""
    for reason in filter(None, map(_why_unrunnable, intrinsics_in(program))):
        raise Unrunnable(reason)


def _why_unrunnable(intrinsic: Intrinsic) -> str | None:
    is_known = intrinsic.uri in MEANINGS or is_op(intrinsic.uri)
    return None if is_known else _missing_meaning(intrinsic, registrations())


@cache_facts
def _missing_meaning(intrinsic: Intrinsic, _: int) -> str | None:
    def has_kernel(each: Intrinsic) -> bool:
        return each.uri in MEANINGS or has_numpy_kernel(each) or has_tensorflow_kernel(each)

    try:
        parts = intrinsics_in(unfold(intrinsic, lambda e: None if has_kernel(e) else body_of(e)))
    except RegraftError as error:
        return str(error)
    return next((why_meaningless(each) for each in parts if not has_kernel(each)), None)
