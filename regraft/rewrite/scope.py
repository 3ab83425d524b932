"""What a rule with a second parameter is told about its surroundings."""

from typing import Final, final

from mypy_extensions import i64

from regraft.ast import kinds
from regraft.ast.draws import holds_draw
from regraft.ast.nodes import Block, Call, Lambda, Node, Reference, as_node
from regraft.ast.occurrences import function_names, is_free
from regraft.ast.types import as_name
from regraft.errors import RewriteError
from regraft.rewrite.context import Binding, Context
from regraft.rewrite.nearby import Crossing, Nearby
from regraft.rewrite.reads import COPIED, COUNTED, LOOKED, Visit


@final
class Scope:
    """The names around the node that a rule was given. It is good until the rule returns.

    Definitions are the already rewritten ones, and counts are those of the program as it is now.
    """

    def __init__(self, context: Context, node: Node, visit: Visit | None) -> None:
        self._open_context: Context | None = context
        self._node: Final = node
        self._visit: Final = visit
        self._near: Nearby | None = None
        self._own_draws: dict[str, bool] | None = None
        # The locals looked through so far: what is found in them is used as often as they are.
        self._looked_through: list[Binding] = []

    def definition(self, name: object) -> Node | None:
        """The value of the enclosing local `name`, or None if it is a parameter or free.

        This is for looking at. Its names may mean something else here; to copy it, use `resolve`.
        """
        return self._look_up(as_name(name, "a local"), LOOKED).value

    def resolve(self, node: object, *, used_once: bool = False) -> Node:
        """Looks through `let`: the definition behind a reference, if it can stand in its place.

        Any other node comes back as it is. So does a reference to a parameter, to a definition
        whose names have been bound again since, or to a draw that would then happen more often.
        With `used_once`, no definition is given that would be evaluated more often, draw or not.
        """
        given = as_node(node, "the argument of resolve")
        if not used_once:
            return self._unfold(given, skip_aliases=True, must_move=False)
        for _ in range(_RECENT):
            value = self._unfold(given, skip_aliases=False, must_move=True)
            if value is given:
                break
            given = value
        return given

    def unfold(self, node: object) -> Node:
        """One step of `resolve`: under `let a=f(x),b=a`, it gives `a` for `b`."""
        given = as_node(node, "the argument of unfold")
        return self._unfold(given, skip_aliases=False, must_move=False)

    def _unfold(self, given: Node, skip_aliases: bool, must_move: bool) -> Node:
        if not isinstance(given, Reference):
            return given
        binding = self._look_up(given.name, COPIED)
        if binding.value is None:
            return given
        crossings = self._crossings(given)
        if any(crossing.binds(given.name) for crossing in crossings):
            return given
        origin = binding.origin if skip_aliases else None
        value = None if origin is None else origin.value
        if (
            origin
            and value is not None
            and self._fits(origin, crossings)
            and not self._is_a_draw(origin)
        ):
            self._looked_through += [binding, origin]
            return value
        if not self._fits(binding, crossings):
            return given
        if (must_move or self._is_a_draw(binding)) and not self._can_move(binding, crossings):
            return given
        self._looked_through.append(binding)
        return binding.value

    def _crossings(self, reference: Node) -> list[Crossing]:
        """The binders above a reference, within the node or the definition that it came from."""
        found = self._nearby().crossings(reference) if _binds_inside(self._node) else []
        for passed in self._looked_through[-_RECENT:]:
            if passed.value is not None and _binds_inside(passed.value):
                if passed.nearby is None:
                    passed.nearby = Nearby(passed.value)
                found += passed.nearby.crossings(reference)
        return found

    def _fits(self, binding: Binding, crossings: list[Crossing]) -> bool:
        value = binding.value
        assert value is not None
        return self._context().means_the_same(binding) and not any(
            crossing.hides_any(value) for crossing in crossings
        )

    def _is_a_draw(self, binding: Binding) -> bool:
        value = binding.value
        assert value is not None
        return value._mask & kinds.RUNS != 0 and self._draws(value, None)

    def _can_move(self, binding: Binding, crossings: list[Crossing]) -> bool:
        """Work may move from a local that only this use keeps alive, but not into a lambda."""
        if any(crossing.inner.is_lambda for crossing in crossings):
            return False
        step: Binding | None = binding
        while step is not None:
            self._note(step, COPIED | COUNTED)
            if step.lambdas != self._context().lambdas() or step.uses() != 1:
                return False
            if is_free(step.name, self._node) and self._context().look_up(step.name) is step:
                return True
            step = self._user_of(step)
        return False

    def _user_of(self, binding: Binding) -> Binding | None:
        """The local through which the rule came by the one use of `binding`."""
        for passed in self._looked_through:
            value = passed.value
            if passed.depth > binding.depth and value is not None and is_free(binding.name, value):
                return passed
        return None

    def uses(self, name: object) -> int:
        """How many references there are to `name`, in the whole program. Never too few.

        If the node binds `name` itself, or a lambda or block just inside it does, that binding
        may be meant. Where several may be, the answer is the highest of their counts.
        """
        key, node = as_name(name, "a local"), self._node
        binders = self._nearby().binders.get(key, []) if _binds_inside(node) else []
        own = [binder for binder in binders if binder.node is _binder(node)]
        counts = [binder.uses(key) for binder in own or binders]
        if not own or is_free(key, node):
            counts.append(self._look_up(key, COUNTED).uses())
        return max(counts)

    def fresh(self, hint: object = "v") -> str:
        """A name that occurs nowhere in the program: `hint` itself, or `hint` with a number."""
        context = self._context()
        return context.names.make(as_name(hint, "a local"), self._node, context.visible.visible)

    def draws(self, node: object) -> bool:
        """Whether evaluating `node`, or calling a function that it gives, may draw at random.

        A reference to a value that has been drawn does not draw. An unknown function may.
        """
        given = as_node(node, "the argument of draws")
        self._context()
        if given is self._node or not _binds_inside(self._node) or not function_names(given):
            return self._draws(given, None)
        if self._own_draws is None:
            self._own_draws = self._inner_draws()
        return self._draws(given, self._own_draws)

    def _draws(self, node: Node, inner: dict[str, bool] | None) -> bool:
        if holds_draw(node):
            return True
        for name in function_names(node):
            if inner[name] if inner and name in inner else self._look_up(name, LOOKED).draws:
                return True
        return False

    def _inner_draws(self) -> dict[str, bool]:
        """For the names bound in the node. Only a block's own locals are known not to draw."""
        node = self._node
        found: dict[str, bool] = {}
        if isinstance(node, Block):
            found = {name: self._look_up(name, LOOKED).draws for name in function_names(node)}
            for name, value in node.locals:
                if value.type_signature.has_function:
                    found[name] = found.get(name, False) or self._draws(value, found)
        for name, binders in self._nearby().binders.items():
            if any(binder.is_lambda or binder.node is not node for binder in binders):
                found[name] = True
        return found

    def _nearby(self) -> Nearby:
        if self._near is None:
            self._near = Nearby(self._node)
        return self._near

    def _look_up(self, name: str, questions: i64) -> Binding:
        binding = self._context().look_up(name)
        self._note(binding, questions)
        return binding

    def _note(self, binding: Binding, questions: i64) -> None:
        if self._visit is not None:
            self._visit.read(binding, questions)

    def _context(self) -> Context:
        if self._open_context is None:
            raise RewriteError("a scope can be used only until the rule that was given it returns")
        return self._open_context

    def _close(self, fired: bool) -> None:
        self._context().names.settle(fired)
        self._open_context = None


_RECENT: Final = 8


def _binds_inside(node: Node) -> bool:
    return node._mask & (kinds.LAMBDA | kinds.BLOCK) != 0


def _binder(node: Node) -> Node:
    return node.function if isinstance(node, Call) and isinstance(node.function, Lambda) else node
