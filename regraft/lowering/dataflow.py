"""The first half of lowering: a tree becomes first-order dataflow, without TensorFlow.

Evaluating the tree with its parameter unknown removes names, blocks and lambdas. What remains
are *steps*: calls of graphs and intrinsics, and selections from their results. A function that
is passed to an intrinsic is evaluated on an unknown parameter too, and becomes a `Body`. Steps
that the result does not need are dropped, so an unused local cannot fail.
"""

from collections import ChainMap
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from regraft.ast import (
    Block,
    Call,
    CompiledComputation,
    FunctionType,
    Intrinsic,
    Lambda,
    Node,
    Reference,
    Selection,
    Struct,
    StructType,
    Type,
    validate,
)
from regraft.ast.draws import holds_draw
from regraft.ast.occurrences import sorted_free_names
from regraft.errors import LimitError, TypeMismatchError

# A node is evaluated again for each call of the lambda around it, and for each occurrence if it
# draws. Either can double at every level of a small tree.
SPARE_EVALUATIONS = 200_000
EVALUATIONS_PER_NODE = 10
# Each body becomes a nested TensorFlow function, and TensorFlow traces those recursively.
MAX_NESTED_BODIES = 12


@dataclass(eq=False, slots=True)
class Step:
    """`function(argument)`; or `argument[function]` for an index; or a body's parameter."""

    function: "Term | int" = None
    argument: "Term" = None


@dataclass(eq=False, slots=True)
class Body:
    """A function as steps in the order of evaluation. It may use steps of the bodies around it."""

    type_signature: FunctionType
    parameter: Step = field(default_factory=Step)
    steps: list[Step] = field(default_factory=list)
    result: "Term" = None

    @property
    def only_selects(self) -> bool:
        """Whether the function computes nothing, and just rearranges what it is given."""
        return all(isinstance(step.function, int) for step in self.steps)


@dataclass(eq=False, slots=True)
class _Closure:
    node: Lambda
    captured: "_Names"


# A node here is a leaf that stands for itself, such as a literal. None is "no argument".
Term: TypeAlias = "Step | Body | _Closure | Node | tuple[Term, ...] | None"
_Names: TypeAlias = "dict[str, Term]"
# A task yields the tasks whose results it needs, so that depth never reaches Python's stack.
_Task: TypeAlias = "Generator[_Task, Any, Term]"


def build_dataflow(node: Node) -> Body:
    """The program as a body. One that is not a function gets no parameter."""
    if not isinstance(node, Node):
        raise TypeMismatchError(f"expected a Node, got {type(node).__name__}")
    validate(node)
    if not isinstance(node.type_signature, FunctionType):
        node = Lambda(None, None, node)
    program: Body = _finish(_Evaluator(node).program(node))
    _drop_unused_steps(program)
    return program


def _finish(task: _Task) -> Any:
    stack, result = [task], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
    return result


class _Evaluator:
    """Evaluates each shared node, and each call of a closure, once for the same inputs.

    Inputs are compared by identity, so equal structs and selections are made identical. A result
    is remembered only if nothing drew while it was computed.
    """

    def __init__(self, root: Node) -> None:
        self._shared, distinct = _shared_nodes(root)
        self._limit = self._evaluations_left = SPARE_EVALUATIONS + EVALUATIONS_PER_NODE * distinct
        self._draws = 0
        self._steps: list[Step] = []
        # One map for each open body, since a body's steps are out of reach once it ends. An entry
        # holds the inputs beside the result, which keeps their identities from being reused.
        self._known: ChainMap[tuple[Any, ...], tuple[object, Term]] = ChainMap()
        self._structs: dict[tuple[int, ...], tuple[Term, ...]] = {}

    def program(self, root: Node) -> _Task:
        function = yield self._evaluate(root, {})
        outside = self._steps
        body: Body = yield self._open(function, root.type_signature)
        body.steps[:0] = outside
        return body

    def _evaluate(self, node: Node, names: _Names) -> _Task:
        self._evaluations_left -= 1
        if self._evaluations_left < 0:
            raise LimitError(
                f"lowering would evaluate more than {self._limit:,} nodes: a shared node that "
                "draws counts once for each occurrence, and a function once for each call"
            )
        task = self._compute(node, names)
        if id(node) not in self._shared:
            return task
        return self._once(task, node, *(names[name] for name in sorted_free_names(node)))

    def _once(self, task: _Task, *inputs: object) -> _Task:
        key = tuple(map(id, inputs))
        if key in self._known:
            return self._known[key][1]
        draws = self._draws
        result: Term = yield task
        if self._draws == draws:
            self._known[key] = inputs, result
        return result

    def _compute(self, node: Node, names: _Names) -> _Task:
        result: Term
        match node:
            case Reference(name):
                return names[name]
            case Selection(source, index):
                return self._select((yield self._evaluate(source, names)), index)
            case Struct(elements):
                fields = []
                for element in elements:
                    fields.append((yield self._evaluate(element, names)))
                return self._structs.setdefault(tuple(map(id, fields)), tuple(fields))
            case Lambda():
                return _Closure(node, {name: names[name] for name in sorted_free_names(node)})
            case Block(bindings, body):
                result = yield from self._let(bindings, body, names)
            case Call(Lambda(name, _, body) as callee, argument) if id(callee) not in self._shared:
                # No closure is needed, and so no copy of the names that are in scope.
                bindings = () if name is None or argument is None else ((name, argument),)
                result = yield from self._let(bindings, body, names)
            case Call(callee, argument):
                function = yield self._evaluate(callee, names)
                value = None if argument is None else (yield self._evaluate(argument, names))
                result = yield self._call(function, value)
            case _:
                result = node
        return result

    def _let(self, bindings: tuple[tuple[str, Node], ...], body: Node, names: _Names) -> _Task:
        hidden: _Names = {}
        for name, node in bindings:
            value = yield self._evaluate(node, names)
            hidden.setdefault(name, names.get(name))
            names[name] = value
        result: Term = yield self._evaluate(body, names)
        names.update(hidden)
        return result

    def _select(self, source: Term, index: int) -> Term:
        if isinstance(source, tuple):
            return source[index]
        key = ("select", id(source), index)
        if key not in self._known:
            self._known[key] = source, self._add_step(index, source)
        return self._known[key][1]

    def _call(self, function: Term, argument: Term) -> _Task:
        if isinstance(function, _Closure):
            result: Term = yield self._once(self._enter(function, argument), function, argument)
            return result
        if isinstance(function, CompiledComputation) and holds_draw(function):
            self._draws += 1
        if isinstance(function, Intrinsic) and isinstance(function.type_signature, FunctionType):
            argument = yield self._open(argument, function.type_signature.parameter)
        return self._add_step(function, argument)

    def _enter(self, closure: _Closure, argument: Term) -> _Task:
        names = dict(closure.captured)
        if closure.node.parameter_name is not None:
            names[closure.node.parameter_name] = argument
        result: Term = yield self._evaluate(closure.node.result, names)
        return result

    def _open(self, term: Term, declared: Type | None) -> _Task:
        """Turns each function in `term` into a body."""
        if isinstance(declared, StructType) and declared.has_function:
            fields = []
            for index, element in enumerate(declared.elements):
                fields.append((yield self._open(self._select(term, index), element)))
            return tuple(fields)
        if not isinstance(declared, FunctionType):
            return term
        # The first two maps are those of the whole tree and of the program's own body.
        if len(self._known.maps) - 2 >= MAX_NESTED_BODIES:
            raise LimitError(
                f"functions passed to intrinsics are nested more than {MAX_NESTED_BODIES} deep"
            )
        body = Body(declared)
        outside = self._steps, self._known
        self._steps, self._known = body.steps, self._known.new_child()
        body.result = yield self._call(term, None if declared.parameter is None else body.parameter)
        self._steps, self._known = outside
        return body

    def _add_step(self, function: "Term | int", argument: Term) -> Step:
        self._steps.append(Step(function, argument))
        return self._steps[-1]


def _shared_nodes(root: Node) -> tuple[set[int], int]:
    """The identities of the inner nodes that occur more than once, and how many nodes there are."""
    seen, shared, stack = set(), set(), [root]
    while stack:
        node = stack.pop()
        if id(node) not in seen:
            seen.add(id(node))
            stack.extend(node.children())
        elif node.children():
            shared.add(id(node))
    return shared, len(seen)


def needed_terms(program: Body) -> Iterator[Term]:
    """Each term that the program's result depends on, once."""
    seen: set[int] = set()
    stack: list[Any] = [program]
    while stack:
        term = stack.pop()
        if id(term) in seen or isinstance(term, int):
            continue
        seen.add(id(term))
        yield term
        if isinstance(term, Body):
            stack.append(term.result)
        elif isinstance(term, Step):
            stack += term.function, term.argument
        elif isinstance(term, tuple):
            stack += term


def _drop_unused_steps(program: Body) -> None:
    needed = {term for term in needed_terms(program) if isinstance(term, Step | Body)}
    for body in needed:
        if isinstance(body, Body):
            body.steps = [step for step in body.steps if step in needed]
