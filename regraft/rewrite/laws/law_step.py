"""A law, or a function with a pattern, as a step of the engine."""

from typing import Final, final

from mypy_extensions import i64

from regraft.ast.names.occurrences import is_free
from regraft.ast.nodes import Node
from regraft.ast.term import brief
from regraft.ast.types import equal_types
from regraft.errors import InvalidValueError, TypeMismatchError
from regraft.rewrite.engine.bindings import Context
from regraft.rewrite.engine.decision_tree import decision_tree, sift
from regraft.rewrite.engine.patterns import (
    CALL,
    OPERATION,
    Pattern,
    Symbol,
    kinds_of,
    patterns_in,
    symbol_of,
)
from regraft.rewrite.engine.run import Run, Source
from regraft.rewrite.engine.steps import RuleStep, Step, rule_steps, unless_equal
from regraft.rewrite.laws.filler import filled
from regraft.rewrite.laws.matcher import Match
from regraft.rewrite.laws.pattern_reading import Sides
from regraft.rewrite.laws.side_conditions import REPEATS_WORK, STRETCHES, Conditions
from regraft.rewrite.laws.stretching import losses


@final
class LawStep(RuleStep):
    """`asked` are the names that the source's function takes. That of a law is its guard."""

    def __init__(self, source: Source, sides: Sides, asked: list[str]) -> None:
        left = sides.left
        is_operation = left.form == CALL and left.parts[0].form == OPERATION
        uris = frozenset([left.parts[0].label] if is_operation else [])
        super().__init__(source, 0 if is_operation else kinds_of(left), uris, left)
        self.sides: Final = sides
        self.left: Final[Pattern] = left
        self.right: Final[Pattern | None] = sides.right
        self.tree: Final = decision_tree([left])
        self.slots: Final[i64] = sides.slots
        self.conditions: Final = None if sides.right is None else Conditions(left, sides.right)
        self.losses: Final = losses(left, sides.right) or None
        named = sides.named()
        self.asked: Final[list[tuple[str, Symbol | None]]] = [(x, named.get(x)) for x in asked]

    def needs_binders(self) -> bool:
        return ("scope", None) in self.asked

    def may_match(self, node: Node, run: Run) -> bool:
        return self.accepts(node) and bool(sift(self.tree, node, run.context, run.visit))

    def apply(self, node: Node, run: Run) -> Node:
        if run.instruments or self.may_match(node, run):
            return super().apply(node, run)
        return node

    def attempt(self, node: Node, run: Run) -> Node:
        match = self.start(node, run)
        result = self.result(match)
        match.close(result is not node)
        return result

    def explain(self, node: Node, run: Run) -> tuple[int, str]:
        match = self.start(node, run)
        self.result(match)
        match.close(False)
        return match.steps, match.explanation() or "it gives the node as it is"

    def variables(self, node: Node, run: Run) -> dict[str, Node] | None:
        """What each variable matches, or None if the left side does not."""
        match = self.start(node, run)
        terms = None
        if match.matches(self.left, node, None, True):
            terms = {name: match.term(each) for name, each in self.sides.variables.items()}
        match.close(False)
        return terms

    def start(self, node: Node, run: Run) -> Match:
        context = run.context
        if context is None:
            context = Context(node) if run.flat_context is None else run.flat_context
        return Match(node, self.slots, context, run.visit)

    def result(self, match: Match) -> Node:
        node, right, conditions = match.node, self.right, self.conditions
        match.minds_calls = conditions is None or conditions.makes_calls
        match.minds_sizes = conditions is not None and len(conditions.dropped) > 0
        match.losses = self.losses
        if not match.matches(self.left, node, None, True):
            return node
        match.steps += 1
        if match.stretching is not None:
            match.refuse(STRETCHES, match.stretching.text, node)
            return node
        if right is None or conditions is None:
            return self.computed(match)
        if not conditions.hold(match):
            return node
        match.steps += 1
        if self.function is not None and not self.ask(match, True):
            match.refuse("the guard said no", "", node)
            return node
        match.steps += 1
        try:
            result = filled(right, conditions, match)
            old, new = node.type_signature, result.type_signature
            if equal_types(old, new) or old.is_assignable_from(new):
                return unless_equal(node, result)
            problem = f"it would be a {brief(new)}, in place of a {brief(old)}"
        except (TypeMismatchError, InvalidValueError) as error:
            problem = str(error)
        match.refuse("the right side cannot be built: {problem}", problem, node)
        return node

    def computed(self, match: Match) -> Node:
        """What the function gives. It could do anything with a term, so none may be shared work."""
        node, call = match.node, match.shared_call
        if call is not None or match.shared:
            match.refuse(REPEATS_WORK, match.shared[0].name if call is None else call.text, node)
            return node
        match.steps += 1
        result = self.checked(node, self.ask(match, False))
        if result is node:
            match.refuse("the function left it alone", "", node)
        for binder in self.sides.binders if result is not node else []:
            if _escapes(binder, result, match, self.sides):
                match.refuse("the result uses {part} outside its binder", binder.name, node)
                return node
        return result

    def ask(self, match: Match, is_guard: bool) -> object:
        arguments: dict[str, object] = {}
        for name, symbol in self.asked:
            if symbol is not None:
                arguments[name] = match.term(symbol)
            else:
                arguments[name] = match.node if name == "node" else match.scope()
        try:
            answer = self.function(**arguments)
            return bool(answer) if is_guard else answer
        except Exception as error:
            raise self.blamed(error, match.node) from error


def laws_in(step: Step) -> list[LawStep]:
    return [law for rule in rule_steps(step) for law in rule.laws() if isinstance(law, LawStep)]


def _escapes(binder: Symbol, result: Node, match: Match, sides: Sides) -> bool:
    """Whether a free name of the result may be one that the pattern's binder bound."""
    name = match.name_of(binder)
    if not name or not is_free(name, result):
        return False
    leaves = [each for each in patterns_in(sides.left) if each.symbol is not None]
    terms = [(match.term(symbol_of(each)), each.around) for each in leaves]
    is_used_outside = any(is_free(name, x) and binder not in around for x, around in terms)
    return not is_used_outside or any(match.mentions(x, binder, around) for x, around in terms)
