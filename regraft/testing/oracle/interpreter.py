"""The reference interpreter: what programs mean, said as plainly as possible.

It shares no evaluation code with the lowering, so that each is a test of the other. A tensor is a
NumPy value, a struct a tuple, a sequence a list, and a function a Python callable. A value at the
server is its member, and one at the clients is a list with an entry for each, all-equal or not.
A sequence that draws at each reading is `Lazy`.
"""

import functools
import random
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyrsistent import PMap, pmap

from regraft.ast import (
    CLIENTS,
    Block,
    Call,
    CompiledComputation,
    FederatedType,
    FunctionType,
    Intrinsic,
    Lambda,
    Literal,
    Node,
    Reference,
    Selection,
    Struct,
    StructType,
    Type,
    validate,
)
from regraft.ast.intrinsics.definitions import DEFINITIONS
from regraft.ast.intrinsics.graph_ops import attribute_names, is_op, is_plain
from regraft.ast.nodes import as_node, signature_of
from regraft.ast.runtimes.bodies import body_of, intrinsics_in
from regraft.ast.runtimes.draws import holds_draw, makes_lazy_draws
from regraft.ast.runtimes.registry import Unread, find_runtime, graph_runtime
from regraft.ast.runtimes.user_kernels import has_numpy_kernel, run_numpy_kernel, why_meaningless
from regraft.ast.term import brief
from regraft.ast.values.containers import (
    count_clients,
    present_value,
    read_arguments,
    require_clients,
)
from regraft.ast.values.limits import require_data, require_signature
from regraft.caches import cache_graphs
from regraft.errors import ExecutionError, InvalidValueError, LimitError, RegraftError
from regraft.rewrite.transforms.local_parts import with_graphs_closed
from regraft.rewrite.transforms.unfolding import graph_or_body
from regraft.testing.generate import stand_ins
from regraft.testing.oracle.lazy_sequences import Lazy, for_tensorflow, holds_dataset, replaced
from regraft.testing.oracle.meanings import MEANINGS, zeros

MAX_EVALUATED_NODES = 20_000_000

_MOST_COPIED = 24  # Up to this many names, copying a dict is faster than a persistent map.
_COMPOUND = frozenset({Block, Call, Selection, Struct})

Names = Mapping[str, Any]


def evaluate(
    node: Node, argument: Any = None, *, num_clients: int | None = None, seed: int | None = None
) -> Any:
    """Runs a closed program in NumPy. It takes and gives the same values as `lower(node)` does.

    With a `seed`, what a generated program draws follows from the seed and the draw's argument, so
    a rewrite that drops or reorders draws keeps the result. Other draws cannot be seeded.
    TensorFlow is imported only if the program calls one of its graphs.
    """
    if seed is not None and type(seed) is not int:
        raise InvalidValueError(f"seed must be an integer, got {seed!r}")
    validate(as_node(node, "the program"))
    signature = signature_of(node)
    require_signature(signature)
    plain = read_arguments(signature.parameter, [] if argument is None else [argument], {})
    clients = count_clients(plain, signature.parameter, num_clients)
    require_clients(signature.result, clients)
    result = (Interpreter(clients) if seed is None else _Seeded(clients, seed)).run(node, plain)
    return present_value(collapsed(result, signature.result), signature.result)


@dataclass(frozen=True)
class Failure:
    """The value of a call that failed. It is raised only if something needs it."""

    error: ExecutionError


@dataclass(slots=True)
class Closure:
    interpreter: "Interpreter"
    function: Lambda
    names: Names

    def __call__(self, argument: Any) -> Any:
        return self.interpreter.value(self.function.result, self.inside(argument))

    def inside(self, argument: Any) -> Names:
        name = self.function.parameter_name
        return self.names if name is None else _bound(self.names, name, argument)


class Interpreter:
    def __init__(self, clients: int) -> None:
        self.clients = clients
        self.groups = 1  # Into how many `federated_aggregate` splits the clients, and then merges.
        self.has_failed = False
        self._drawing_calls = 0

    def run(self, program: Node, argument: Any) -> Any:
        if program.size > MAX_EVALUATED_NODES:
            raise LimitError(
                f"the interpreter evaluates each occurrence of a shared node, and {brief(program)} "
                f"has more than {MAX_EVALUATED_NODES:,}"
            )
        program = _with_state_in_graphs(program)
        with np.errstate(all="ignore"):
            value = self.value(program, {})
            if isinstance(program.type_signature, FunctionType):
                value = needed(value)(self.spread(argument, program.type_signature.parameter))
            has_sequence = program.type_signature.has_sequence
            return replaced(needed(value), Lazy, list) if has_sequence else needed(value)

    def value(self, node: Node, names: Names) -> Any:
        """Runs `_steps` on a stack of its own, so that the depth of the tree does not matter."""
        result = self._at_once(node, names)
        stack = [self._steps(node, names)] if result is None else []
        while stack:
            try:
                node, names = stack[-1].send(result)
            except StopIteration as finished:
                stack.pop()
                result = finished.value
                continue
            result = self._at_once(node, names)
            if result is None:
                stack.append(self._steps(node, names))
        return result

    def _at_once(self, node: Node, names: Names) -> Any:
        """The value of a node that needs no other's, as most do, or else None."""
        if type(node) in _COMPOUND:
            return None
        match node:
            case Reference():
                return names[node.name]
            case Literal():
                return node.value
            case Lambda():
                return Closure(self, node, names)
            case Intrinsic() if node.uri not in MEANINGS:
                return None
            case Intrinsic() | CompiledComputation() if isinstance(
                node.type_signature, FunctionType
            ):
                return functools.partial(self._attempt, node)
        return None

    def _steps(self, node: Node, names: Names) -> Generator[tuple[Node, Names], Any, Any]:
        """The meaning of any other node. Read `(yield child, names)` as the value of the child."""
        declared = node.type_signature
        match node:
            case Call():
                function = yield node.function, names
                argument = None if node.argument is None else (yield node.argument, names)
                if isinstance(function, Closure):
                    return (yield function.function.result, function.inside(argument))
                return function if isinstance(function, Failure) else function(argument)
            case Struct():
                values = []
                for element in node.elements:
                    values.append((yield element, names))
                return tuple(values)
            case Selection():
                struct = yield node.source, names
                return struct if isinstance(struct, Failure) else struct[node.index]
            case Block(locals_, result):
                for name, local in locals_:
                    names = _bound(names, name, (yield local, names))
                return (yield result, names)
            case Intrinsic("generic_zero") if declared.has_values:
                require_data(declared, "generic_zero")
                return zeros(declared, self.clients)
            case Intrinsic(uri) if uri not in MEANINGS and not has_numpy_kernel(node):
                return (yield from self._defined(node))
            case Intrinsic() if isinstance(declared, FunctionType):
                return functools.partial(self._attempt, node)
        return _no_value(node)

    def _defined(self, intrinsic: Intrinsic) -> Generator[tuple[Node, Names], Any, Any]:
        """The value of an operation that has no meaning in NumPy: its body, or else its graph."""
        try:
            function = body_of(intrinsic) or graph_or_body(intrinsic)
        except RegraftError as error:
            return Failure(ExecutionError(str(error)))
        if function is not None:
            return (yield function, {})
        if isinstance(intrinsic.type_signature, FunctionType):
            return lambda argument: self._attempt(intrinsic, argument)
        return _no_value(intrinsic)

    def _attempt(self, function: Intrinsic | CompiledComputation, argument: Any) -> Any:
        try:
            return needed(self._call_lazily(function, needed(argument)))
        except ExecutionError as error:
            self.has_failed = True
            return Failure(error.with_traceback(None))  # The frames would make a cycle.

    def _call_lazily(self, function: Intrinsic | CompiledComputation, argument: Any) -> Any:
        """As `call`, for values in which a sequence that draws at each reading is `Lazy`."""
        if isinstance(function, Intrinsic) and function.uri in MEANINGS:
            if function.uri == "sequence_map":
                return self._map_sequence(function, *argument)
            if function.uri == "sequence_reduce":
                argument = list(argument[0]), *argument[1:]
            if function.uri == "sequence_sum":
                argument = list(argument)
            return self.call(function, argument)
        if not function.type_signature.has_sequence:
            self._drawing_calls += holds_draw(function)
            return self.call(function, argument)
        is_graph = isinstance(function, CompiledComputation) and function.runtime == "tensorflow"
        argument = replaced(argument, Lazy, for_tensorflow if is_graph else list)
        self._drawing_calls += holds_draw(function) or holds_dataset(argument)
        return replaced(self.call(function, argument), Unread, lambda each: Lazy(self, each))

    def _map_sequence(self, intrinsic: Intrinsic, function: Any, sequence: Any) -> Any:
        """A map that made no draw would give the same elements at every reading."""
        if isinstance(sequence, Lazy):
            return Lazy(self, sequence.source, (*sequence.functions, function))
        before = self._drawing_calls
        elements = self.call(intrinsic, (function, sequence))
        return elements if self._drawing_calls == before else Lazy(self, sequence, (function,))

    def read(self, dataset: Unread) -> list[Any]:
        self._drawing_calls += 1
        return dataset.read()

    def call(self, function: Intrinsic | CompiledComputation, argument: Any) -> Any:
        if isinstance(function, Intrinsic):
            if function.uri in MEANINGS:
                return MEANINGS[function.uri](self, argument, function.type_signature)
            if has_numpy_kernel(function):
                return run_numpy_kernel(function, argument)
            if is_op(function.uri):
                return graph_runtime().run_op(function, argument)
            if function.uri in DEFINITIONS:
                raise ExecutionError(why_meaningless(function))
            raise ExecutionError(f"{function.uri} is not a known intrinsic")
        runtime = find_runtime(function.runtime)
        if runtime is None:
            raise ExecutionError(f"{function} needs the unknown runtime {function.runtime!r}")
        if function.runtime == "tensorflow" and (
            makes_lazy_draws(function) or holds_dataset(argument)
        ):
            return graph_runtime().run_unread(function, argument)
        return runtime.run(function, argument)

    def apply(self, function: Callable[[Any], Any], argument: Any) -> Any:
        """How an intrinsic calls a function."""
        return needed(function(argument))

    def spread(self, value: Any, declared: Type | None) -> Any:
        return _at_all_equal(lambda member: [member] * self.clients, value, declared)


class _Seeded(Interpreter):
    def __init__(self, clients: int, seed: int) -> None:
        super().__init__(clients)
        self._noise = random.Random(seed).getrandbits(30)

    def call(self, function: Intrinsic | CompiledComputation, argument: Any) -> Any:
        if not holds_draw(function) or (
            isinstance(function, Intrinsic) and function.uri in MEANINGS
        ):
            return super().call(function, argument)
        if isinstance(function, CompiledComputation) and function.runtime == stand_ins.RUNTIME:
            return stand_ins.result_of(function, argument, self._noise)
        raise InvalidValueError(f"{brief(function)} may draw, and takes no seed from outside")


def _with_state_in_graphs(program: Node) -> Node:
    """Only a graph can hold state, such as the stream of a seed, or run a function of an op."""
    ops = [signature_of(each) for each in intrinsics_in(program) if is_op(each.uri)]
    has_seed = any({"seed", "seed2"}.intersection(attribute_names(op.parameter)) for op in ops)
    return _closed(program) if has_seed or not all(map(is_plain, ops)) else program


_closed = cache_graphs(with_graphs_closed)


def _bound(names: Names, name: str, value: Any) -> Names:
    if len(names) < _MOST_COPIED:
        return {**names, name: value}
    return (names if isinstance(names, PMap) else pmap(names)).set(name, value)


def _no_value(node: Node) -> Failure:
    return Failure(ExecutionError(f"{brief(node)} has no value: only a backend can supply it"))


def needed(value: Any) -> Any:
    if isinstance(value, Failure):
        raise value.error
    if isinstance(value, tuple):
        for field in value:
            needed(field)
    return value


def collapsed(value: Any, declared: Type) -> Any:
    """A result with each all-equal value as its one member."""
    return _at_all_equal(lambda members: members[0], value, declared)


def _at_all_equal(change: Callable[[Any], Any], value: Any, declared: Type | None) -> Any:
    match declared:
        case FederatedType(_, placement, True) if placement is CLIENTS:
            return change(value)
        case StructType(elements) if declared.has_placement:
            return tuple(_at_all_equal(change, *pair) for pair in zip(value, elements, strict=True))
    return value
