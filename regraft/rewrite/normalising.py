"""Call-dominant form, found by evaluating the program with its inputs unknown.

Names, blocks and called lambdas all vanish in the evaluation. What cannot be evaluated, a call of
a graph, an intrinsic or an unknown function, is written down as a local of the innermost lambda
that is open. Every binder of the result is made afresh, so that nothing can be captured.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, TypeAlias

from regraft.ast import Block, Call, Lambda, Node, Reference, Selection, Struct, kinds
from regraft.ast.bindings import Environment
from regraft.ast.draws import holds_draw
from regraft.ast.names import NameSupply
from regraft.ast.nodes import KIND_OF_CLASS, unknown_node
from regraft.ast.occurrences import live_locals, sorted_free_names
from regraft.ast.term import distinct
from regraft.errors import LimitError

# A node is evaluated again for each call of the lambda around it, and for each of its occurrences.
# Either can double at every level of a small tree.
SPARE_EVALUATIONS = 200_000
EVALUATIONS_PER_NODE = 10


@dataclass(eq=False, slots=True)
class _Closure:
    function: Lambda
    captured: dict[str, "_Value"]


@dataclass(eq=False, slots=True)
class _Fields:
    """A struct that holds a closure. Any other struct is a node."""

    struct: Struct
    values: list["_Value"]


# A node here makes no call, and uses only the names of the result.
_Value: TypeAlias = Node | _Closure | _Fields
_Names: TypeAlias = Environment[_Value]
# A task yields the tasks whose results it needs, so that depth never reaches Python's stack.
_Task: TypeAlias = Generator["_Task", Any, Any]


def normalise(node: Node, *, share: bool) -> Node:
    """`node` in call-dominant form, perhaps with a narrower type.

    With `share`, a shared node or a function that is met again with the same inputs makes its
    calls only once, unless it draws.
    """
    normaliser = _Normaliser(node, share)
    stack, result = [normaliser.body(node, Environment())], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
    assert isinstance(result, Node)
    return result


class _Normaliser:
    def __init__(self, root: Node, share: bool) -> None:
        nodes: list[Any] = distinct(root, Node.children)
        seen: set[int] = set()
        self.shared: set[int] = set()
        for child in (child for node in nodes for child in node.children() if child.height > 1):
            (self.shared if id(child) in seen else seen).add(id(child))
        self.limit = self.evaluations_left = SPARE_EVALUATIONS + EVALUATIONS_PER_NODE * len(nodes)
        self.share = share
        self.taken = set(sorted_free_names(root))
        self.supply = NameSupply()
        self.calls = 0
        self.unrepeatable = 0  # The calls so far that must be made again if they are met again.
        self.locals: list[tuple[str, Node]] = []
        # Results by the identities of their inputs, which are kept with them so as to stay unique.
        self.known: dict[tuple[int, ...], tuple[object, _Value]] = {}

    def body(self, node: Node, names: _Names) -> _Task:
        """`node`, with the calls that it makes as the locals of one block."""
        outside, self.locals = self.locals, []
        remembered = len(self.known)
        result = yield self.read_back((yield self.evaluate(node, names)))
        live = live_locals(Block(self.locals, result)) if self.locals else []
        self.locals = outside
        while len(self.known) > remembered:  # These may use locals that are now out of reach.
            self.known.popitem()
        return Block(live, result) if live else result

    def evaluate(self, node: Node, names: _Names) -> _Task:
        self.spend()
        task = self.compute(node, names)
        if id(node) not in self.shared:
            return task
        return self.once(task, node, *map(names.get, sorted_free_names(node)))

    def spend(self) -> None:
        self.evaluations_left -= 1
        if self.evaluations_left < 0:
            raise LimitError(
                f"naming every call would take more than {self.limit:,} evaluations: a shared "
                "node counts once for each occurrence, and a function once for each call"
            )

    def once(self, task: _Task, *inputs: object) -> _Task:
        key = tuple(map(id, inputs))
        if key in self.known:
            return self.known[key][1]
        before = self.unrepeatable
        result = yield task
        if self.unrepeatable == before:
            self.known[key] = inputs, result
        return result

    def compute(self, node: Node, names: _Names) -> _Task:
        if isinstance(node, Reference):
            return names.get(node.name) or node
        if isinstance(node, Selection):
            return self.select((yield self.evaluate(node.source, names)), node.index)
        if isinstance(node, Struct):
            values = []
            for element in node.elements:
                values.append((yield self.evaluate(element, names)))
            if not all(isinstance(value, Node) for value in values):
                return _Fields(node, values)
            key = (id(node.type_signature), *map(id, values))
            return self.known.setdefault(key, (node, node.with_children(values)))[1]
        if isinstance(node, Lambda):
            found = ((name, names.get(name)) for name in sorted_free_names(node))
            return _Closure(node, {name: value for name, value in found if value is not None})
        if isinstance(node, Block):
            return (yield from self.let(live_locals(node), node.result, names))
        if isinstance(node, Call):
            callee, given = node.function, node.argument
            if isinstance(callee, Lambda) and id(callee) not in self.shared:
                # No closure is needed, and so no copy of the names that are in scope.
                bindings = [(callee.parameter_name or "", given)] if given else []
                return (yield from self.let(bindings, callee.result, names))
            function = yield self.evaluate(callee, names)
            argument = None if given is None else (yield self.evaluate(given, names))
            return (yield self.call(function, argument))
        if type(node) not in KIND_OF_CLASS:
            raise unknown_node(node)
        return node

    def let(self, bindings: Any, result: Node, names: _Names) -> _Task:
        for name, value in bindings:
            names.bind(name, (yield self.evaluate(value, names)))
        answer = yield self.evaluate(result, names)
        names.unbind(len(bindings))
        return answer

    def select(self, source: _Value, index: int) -> _Value:
        if isinstance(source, _Fields):
            return source.values[index]
        if isinstance(source, Struct):
            return source.elements[index]
        key = (-1, id(source), index)
        if key not in self.known:
            self.known[key] = source, Selection(source, index)
        return self.known[key][1]

    def call(self, function: _Value, argument: _Value | None) -> _Task:
        if isinstance(function, _Closure):
            entering = self.evaluate(function.function.result, _entered(function, argument))
            return (yield self.once(entering, function, argument))
        call = Call(function, None if argument is None else (yield self.read_back(argument)))
        if not self.share or call._mask & kinds.FUNCTION_REFERENCE or holds_draw(call):
            self.unrepeatable += 1
        name = ""
        while not name or name in self.taken:
            self.calls += 1
            name = f"_var{self.calls}"
        self.taken.add(name)
        self.locals.append((name, call))
        return Reference(name, call.type_signature)

    def read_back(self, value: _Value) -> _Task:
        if isinstance(value, Node):
            return value
        self.spend()
        if isinstance(value, _Fields):
            elements = []
            for each in value.values:
                elements.append((yield self.read_back(each)))
            return value.struct.with_children(elements)
        name, declared = value.function.parameter_name, value.function.parameter_type
        if name in self.taken:
            name = self.supply.numbered(name, self.taken.__contains__)
        if name is not None:
            self.taken.add(name)
        parameter = None if name is None else Reference(name, declared)
        result = yield self.body(value.function.result, _entered(value, parameter))
        return Lambda(name, declared, result)


def _entered(closure: _Closure, argument: _Value | None) -> _Names:
    names: _Names = Environment()
    names.visible.update(closure.captured)
    names.bind(closure.function.parameter_name or "", argument)
    return names
