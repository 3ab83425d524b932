"""What a rule with a second parameter is told about its surroundings."""

from typing import Final, final

from regraft.ast import kinds
from regraft.ast.bindings import bound_names
from regraft.ast.nodes import Block, Call, Lambda, Node, Reference, as_node
from regraft.ast.occurrences import function_names, is_free, local_uses, tally_of
from regraft.ast.tally import count_of
from regraft.ast.types import as_name
from regraft.errors import RewriteError
from regraft.rewrite.context import Binding, Context


@final
class Scope:
    """The names around the node that a rule was given. It is good until the rule returns.

    Definitions are the already rewritten ones, and counts are those of the program as it is now.
    """

    def __init__(self, context: Context, node: Node) -> None:
        self._open_context: Context | None = context
        self._node: Final = node
        self._own_uses: dict[str, int] | None = None
        self._own_draws: dict[str, bool] | None = None
        # The locals looked through so far: what is found in them is used as often as they are.
        self._looked_through: list[Binding] = []

    def definition(self, name: object) -> Node | None:
        """The value of the local `name`, or None if it is a parameter or free.

        This is for looking at. Its names may mean something else here; to copy it, use `resolve`.
        """
        binding = self._context().look_up(as_name(name, "a local"))
        return None if binding is None else binding.value

    def resolve(self, node: object) -> Node:
        """Looks through `let`: the definition behind a reference, if it can stand in its place.

        Any other node comes back as it is. So does a reference to a parameter, to a definition
        whose names have been bound again since, or to a draw that would then happen more often.
        """
        context = self._context()
        given = as_node(node, "the argument of resolve")
        binding = context.look_up(given.name) if isinstance(given, Reference) else None
        if binding is None or binding.value is None:
            return given
        if isinstance(self._node, (Lambda, Block)) and binding.name in self._own():
            return given  # It may be a reference to the node's own name.
        origin = binding.origin
        if origin is not None and origin.value is not None and self._can_copy(origin, False):
            self._looked_through += [binding, origin]
            return origin.value
        if self._can_copy(binding, True):
            self._looked_through.append(binding)
            return binding.value
        return given

    def _can_copy(self, binding: Binding, may_move_draw: bool) -> bool:
        context, value = self._context(), binding.value
        assert value is not None
        if not context.means_the_same(binding):
            return False
        if value._mask & kinds.RUNS == 0 or not context.draws(value):
            return True
        # A draw may only move: from a local that this very use keeps alive, and not into a lambda.
        return may_move_draw and all(
            passed.lambdas == context.lambdas() and context.uses(passed.name) == 1
            for passed in [binding, *self._enclosing(binding)]
        )

    def _enclosing(self, binding: Binding) -> list[Binding]:
        """The locals through which the rule may have come by its reference to `binding`."""
        if is_free(binding.name, self._node):
            return []
        return [passed for passed in self._looked_through if passed.depth > binding.depth]

    def uses(self, name: object) -> int:
        """How many references there are to `name`, in the whole program. Never too few.

        For a block, a lambda or a called lambda, that includes the names which it binds itself. If
        `name` could mean several bindings there, their counts are added.
        """
        context, key = self._context(), as_name(name, "a local")
        own = self._own().get(key)
        if own is None:
            return context.uses(key)
        return own + context.uses(key) if is_free(key, self._node) else own

    def fresh(self, hint: object = "v") -> str:
        """A name that occurs nowhere in the program: `hint` itself, or `hint` with a number."""
        context = self._context()
        return context.names.make(as_name(hint, "a local"), self._node, context.visible.visible)

    def draws(self, node: object) -> bool:
        """Whether evaluating `node`, or calling a function that it gives, may draw at random.

        A reference to a value that has been drawn does not draw. An unknown function may.
        """
        context, given = self._context(), as_node(node, "the argument of draws")
        if self._own_draws is None and function_names(given):
            self._own_draws = _own_draws(self._node, context)
        return context.draws(given, self._own_draws)

    def _own(self) -> dict[str, int]:
        if self._own_uses is None:
            self._own_uses = _own_uses(self._node)
        return self._own_uses

    def _context(self) -> Context:
        if self._open_context is None:
            raise RewriteError("a scope can be used only until the rule that was given it returns")
        return self._open_context

    def _close(self, fired: bool) -> None:
        self._context().names.settle(fired)
        self._open_context = None


def _binder(node: Node) -> Node:
    return node.function if isinstance(node, Call) and isinstance(node.function, Lambda) else node


def _own_draws(node: Node, context: Context) -> dict[str, bool]:
    """For the functions that a node binds itself: whether any of each name may draw."""
    binder = _binder(node)
    if not isinstance(binder, Block):
        return dict.fromkeys(bound_names(binder), True)
    found = {name: context.name_draws(name) for name in function_names(binder)}
    for name, value in binder.locals:
        if value.type_signature.has_function:
            found[name] = found.get(name, False) or context.draws(value, found)
    return found


def _own_uses(node: Node) -> dict[str, int]:
    binder = _binder(node)
    counts: dict[str, int] = {}
    if isinstance(binder, Lambda) and binder.parameter_name is not None:
        counts[binder.parameter_name] = count_of(tally_of(binder.result), binder.parameter_name)
    elif isinstance(binder, Block):
        for name, count in zip(binder.names, local_uses(binder), strict=True):
            counts[name] = counts.get(name, 0) + count
    return counts
