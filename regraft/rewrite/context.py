"""What the engine knows about the place that it has reached: the binders above, and their uses."""

from typing import Final, final

from mypy_extensions import i64

from regraft.ast.bindings import Environment
from regraft.ast.draws import holds_draw
from regraft.ast.names import FreshNames
from regraft.ast.nodes import Block, Lambda, Node, Reference
from regraft.ast.occurrences import function_names, is_free, local_uses, sorted_free_names, tally_of
from regraft.ast.tally import COUNTLESS, count_of, differences, size_of

NOTHING_READ: Final[i64] = 1 << 60
OUTSIDE: Final[i64] = -1  # The depth of the names that are free in the whole program.


@final
class Binder:
    """A lambda or a block, as it was when the walk went into it."""

    def __init__(self, node: Node) -> None:
        self.node: Final = node
        self._uses: list[int] | None = None

    def uses(self, position: i64) -> int:
        node = self.node
        if self._uses is None:
            if isinstance(node, Block):
                self._uses = local_uses(node)
            else:
                assert isinstance(node, Lambda)
                self._uses = [count_of(tally_of(node.result), node.parameter_name or "")]
        return self._uses[position]


@final
class Binding:
    """One name of a binder. `value` is a local's rewritten definition, and None for a parameter."""

    def __init__(
        self, name: str, value: Node | None, binder: Binder, position: i64, depth: i64, lambdas: i64
    ) -> None:
        self.name: Final = name
        self.value: Final = value
        self.binder: Final = binder
        self.position: Final[i64] = position
        self.depth: Final[i64] = depth
        self.lambdas: Final[i64] = lambdas  # How many lambdas are above the name's scope.
        self.drift = 0  # The uses that firings have added since the walk went into the binder.
        self.origin: Binding | None = None  # Where a chain of `let a=b` ends.
        self.draws = False  # Whether the value is, or holds, a function that may draw.
        self.draws_floor: i64 = depth  # The outermost binding on which that answer depends.
        # The bindings with serial numbers below this are known to hide no name of the value.
        self.clear_below: i64 = 0
        self.serial: i64 = 0


@final
class Context:
    """The scope of one pass. It is changed in place as the pass moves, in constant time a step.

    Each question notes the outermost binding that it looked at, in `floor`. A subtree whose floor
    lies within itself is rewritten in the same way wherever it stands, so it can be remembered.
    """

    def __init__(self, root: Node) -> None:
        self.root: Final = root
        self.names: Final = FreshNames(root)
        self.visible: Final[Environment[Binding]] = Environment()
        self.stack: Final[list[Binding]] = []
        self.free_drift: Final[dict[str, int]] = {}
        self.floor: i64 = NOTHING_READ
        self.serial: i64 = 0
        self.counts_read: i64 = 0
        self.counts_raised: i64 = 0

    def top(self) -> Binding | None:
        return self.stack[-1] if self.stack else None

    def lambdas(self) -> i64:
        return self.stack[-1].lambdas if self.stack else 0

    def bind_parameter(self, function: Lambda) -> None:
        """A lambda with no parameter binds the empty name, for it still delays its body."""
        name, declared = function.parameter_name or "", function.parameter_type
        binding = Binding(name, None, Binder(function), 0, len(self.stack), self.lambdas() + 1)
        binding.draws = declared is not None and declared.has_function
        self._push(binding)

    def bind_local(self, block: Block, position: i64, value: Node) -> None:
        binder = Binder(block) if position == 0 else self.stack[-1].binder
        name = block.names[position]
        binding = Binding(name, value, binder, position, len(self.stack), self.lambdas())
        if isinstance(value, Reference):
            target = self.visible.get(value.name)
            binding.origin = target if target is None or target.origin is None else target.origin
        if value.type_signature.has_function:
            floor, self.floor = self.floor, binding.depth
            binding.draws = self.draws(value)
            binding.draws_floor, self.floor = self.floor, floor
        self._push(binding)

    def _push(self, binding: Binding) -> None:
        self.serial += 1
        binding.serial = binding.clear_below = self.serial
        self.stack.append(binding)
        self.visible.bind(binding.name, binding)

    def unbind_to(self, depth: i64) -> None:
        self.visible.unbind(len(self.stack) - depth)
        while len(self.stack) > depth:
            self.stack.pop()

    def look_up(self, name: str) -> Binding | None:
        binding = self.visible.get(name)
        self.floor = min(self.floor, OUTSIDE if binding is None else binding.depth)
        return binding

    def replaced(self, before: Node, after: Node) -> None:
        """Keeps the use counts exact when the node at this place changes."""
        changes: list[tuple[str, int, int]] = []
        differences(tally_of(before), tally_of(after), changes)
        for name, old, new in changes:
            change = new if old >= COUNTLESS else new - old
            if change > 0:
                self.counts_raised += 1
            binding = self.visible.get(name)
            if binding is None:
                self.free_drift[name] = self.free_drift.get(name, 0) + change
            else:
                binding.drift += change

    def uses(self, name: str) -> int:
        self.counts_read += 1
        binding = self.look_up(name)
        if binding is None:
            return count_of(tally_of(self.root), name) + self.free_drift.get(name, 0)
        return binding.binder.uses(binding.position) + binding.drift

    def draws(self, node: Node, nearer: dict[str, bool] | None = None) -> bool:
        """`nearer` answers for the names that are bound between this place and `node`."""
        if holds_draw(node):
            return True
        for name in function_names(node):
            if nearer[name] if nearer is not None and name in nearer else self.name_draws(name):
                return True
        return False

    def name_draws(self, name: str) -> bool:
        binding = self.look_up(name)
        if binding is None:
            return True
        self.floor = min(self.floor, binding.draws_floor)
        return binding.draws

    def means_the_same(self, binding: Binding) -> bool:
        """Whether no name in a local's value has been bound again between there and here."""
        value = binding.value
        assert value is not None
        self.floor = min(self.floor, binding.depth)
        # Go through the new bindings or through the value's names, whichever are fewer.
        budget = size_of(tally_of(value))
        index: i64 = len(self.stack) - 1
        while index >= 0 and self.stack[index].serial >= binding.clear_below:
            if budget == 0:
                if any(self._is_hidden(name, binding) for name in sorted_free_names(value)):
                    return False
                break
            if is_free(self.stack[index].name, value):
                return False
            index -= 1
            budget -= 1
        binding.clear_below = self.serial + 1
        return True

    def _is_hidden(self, name: str, since: Binding) -> bool:
        binding = self.visible.get(name)
        return binding is not None and binding.depth >= since.depth
