"""What keeps a law from getting binders or draws wrong: where each variable's term may go.

All that depends on the law alone is worked out once, when it is made.
"""

from collections import Counter
from typing import Final, final

from regraft.ast.intrinsics.definitions import Trait, has_trait
from regraft.ast.nodes import Intrinsic, Node
from regraft.ast.term import distinct
from regraft.ast.types import TensorType, Type, types_in
from regraft.ast.walking import kinds
from regraft.ast.walking.access import holds
from regraft.rewrite.engine.patterns import (
    CALL,
    OPERATION,
    Pattern,
    Symbol,
    patterns_in,
    symbol_of,
)
from regraft.rewrite.laws.frequencies import Change, Count, Frequencies, total
from regraft.rewrite.laws.matcher import Match
from regraft.rewrite.laws.stretching import dropped_leaves, may_stretch


@final
class Home:
    """The scope in which a term is evaluated once for some of its occurrences on the right.

    It is the scope of `binder`, or the whole right side if that is None.
    """

    def __init__(
        self, symbol: Symbol, binder: Symbol | None, users: list[Pattern], is_moved: bool
    ) -> None:
        self.symbol: Final = symbol
        self.binder: Final = binder
        self.users: Final = users
        self.is_moved: Final = is_moved  # Whether its one user is evaluated more or less often.


@final
class Variable:
    """A variable of the left side that the right side uses."""

    def __init__(self, symbol: Symbol, left: Frequencies, right: Frequencies) -> None:
        self.symbol: Final = symbol
        users = right.occurrences[symbol]
        # The left binders around it that some occurrence on the right is not inside again.
        self.left_behind: Final = [
            binder for binder in symbol.around if any(carrier(binder, x) is None for x in users)
        ]
        self.inside: Final = {binder for user in users for binder in user.around}
        before = [left.evaluated[each] for each in left.occurrences[symbol]]
        self.homes: Final = _homes(symbol, users, before[0], right)
        after = total([right.entered[home.binder] for home in self.homes])
        self.runs_as_often: Final = after == before[0]
        lambdas = [binder for binder in symbol.around if binder.is_parameter]
        stays = bool(lambdas) and lambdas[0] not in self.left_behind
        self.leaves_lambda: Final = not stays and not _implies(after, total(before))
        self.change: Final = Change(left.uses[symbol], right.uses[symbol])


def carrier(binder: Symbol, user: Pattern) -> Symbol | None:
    """The binder around an occurrence on the right that takes over from one on the left."""
    if _named(binder.name, symbol_of(user).around) is not binder:
        return None
    return _named(binder.name, user.around)


def _named(name: str, around: tuple[Symbol, ...]) -> Symbol | None:
    for binder in around:
        if binder.name == name:
            return binder
    return None


def _homes(symbol: Symbol, users: list[Pattern], before: Count, right: Frequencies) -> list[Home]:
    """A home is inside the binders that the term may use, and if it can, as busy as the old one."""
    groups: dict[Symbol | None, list[Pattern]] = {}
    for user in users:
        carriers = [carrier(binder, user) for binder in symbol.around]
        inner = [binder for binder in user.around if binder in carriers]
        groups.setdefault(inner[0] if inner else None, []).append(user)
    homes: list[Home] = []
    for outermost, group in groups.items():
        home = outermost
        for binder in group[0].around:
            if binder is outermost:
                break
            if right.entered[binder] == before and all(binder in x.around for x in group):
                home = binder
                break
        homes.append(Home(symbol, home, group, right.evaluated[group[0]] != right.entered[home]))
    return homes


def _implies(after: Count, before: Count) -> bool:
    """Whether nothing is counted in `after` unless something is in `before`."""
    return all(any(Counter(old) <= Counter(new) for old in before) for new in after)


def _copied(side: Frequencies) -> list[Symbol]:
    """The binders that are used twice, or under a further lambda."""
    return [
        symbol
        for symbol, users in side.occurrences.items()
        if symbol in side.entered
        and total([side.evaluated[x] for x in users]) != side.entered[symbol]
    ]


def _dropped(left: Pattern, right: Pattern) -> list[Pattern]:
    """Those that matter here, which is only if the left side has an intrinsic of arithmetic."""
    uris = [each.label for each in patterns_in(left) if each.form == OPERATION]
    return dropped_leaves(left, right) if any(has_trait(x, Trait.ARITHMETIC) for x in uris) else []


def _holds_array(leaf: Pattern, match: Match) -> bool:
    term: Node = leaf.label if leaf.symbol is None else match.term(leaf.symbol)
    return any(isinstance(x, TensorType) and x.shape != () for x in types_in(term.type_signature))


@final
class Conditions:
    def __init__(self, left_side: Pattern, right_side: Pattern) -> None:
        left, right = Frequencies.of(left_side), Frequencies.of(right_side)
        self.variables: Final = [
            Variable(symbol, left, right) for symbol in right.occurrences if symbol in left.uses
        ]
        # The homes in each scope, but for those whose term just stands where its variable does.
        self.homes: Final[dict[Symbol | None, list[Home]]] = {}
        # For a binder on the right, those on the left that it takes over from.
        self.carried: Final[dict[Symbol, list[Symbol]]] = {}
        for variable in self.variables:
            for home in variable.homes:
                self._note(home)
        self.makes_calls: Final = any(each.form == CALL for each in patterns_in(right_side))
        self.dropped: Final = _dropped(left_side, right_side)
        self.copied_on_left: Final = _copied(left)
        self.copied_on_right: Final = _copied(right)
        # A lambda on each side that is called by the same caller is given the same argument.
        self.parameters: Final[list[tuple[Symbol, Change]]] = [
            (old, Change(left.uses.get(old, ()), right.uses.get(new, ())))
            for old, count in left.entered.items()
            for new, other in right.entered.items()
            if old and new and old.name and old.is_parameter and new.is_parameter and count == other
        ]
        self.has_binders: Final = len(left.entered) > 1

    def _note(self, home: Home) -> None:
        if home.is_moved or len(home.users) > 1 or home.symbol.around:
            self.homes.setdefault(home.binder, []).append(home)
        for old in home.symbol.around:
            new = carrier(old, home.users[0])
            if new is not None and old not in self.carried.setdefault(new, []):
                self.carried[new].append(old)

    def hold(self, match: Match) -> bool:
        call = match.shared_call
        if call is not None:
            return match.refuse(REPEATS_WORK, call.text, match.node)
        if match.has_unknown_sizes:
            for leaf in self.dropped:
                if _holds_array(leaf, match):
                    return match.refuse(STRETCHES, leaf.text, match.node)
        for variable in self.variables:
            if not _may_move(variable, match):
                return False
        return not self.has_binders or self._binders_hold(match)

    def _binders_hold(self, match: Match) -> bool:
        for binder in self.copied_on_left:
            if match.is_active(match.term(binder).type_signature):
                return match.refuse(COPIED, binder.name, match.node)
        for binder, change in self.parameters:
            if not _called_as_often(match.term(binder).type_signature, change, match):
                return match.refuse(_CALLED, binder.name, match.term(binder))
        return True


REPEATS_WORK: Final = "{part} is in a local that is needed elsewhere, so work would be repeated"
STRETCHES: Final = "{part} matched an array, which may stretch an operand beside it"
COPIED: Final = "{part} is bound to what may draw, and the law does not use it exactly once"
_CALLED: Final = "{part} is {found}, which may draw, and would be called or read more or less often"


def _may_move(variable: Variable, match: Match) -> bool:
    symbol = variable.symbol
    term: Node = match.term(symbol)
    for binder in variable.left_behind:
        if match.mentions(term, binder, symbol.around):
            return match.refuse(
                "{part} is {found}, which cannot leave its binder", symbol.name, term
            )
    if holds(term, kinds.RUNS):
        if match.shared and symbol in match.shared:
            return match.refuse(REPEATS_WORK, symbol.name, term)
        if variable.leaves_lambda and _may_fail(term):
            reason = (
                "{part} is {found}, which may fail, and would leave a lambda that may never run"
            )
            return match.refuse(reason, symbol.name, term)
        if not variable.runs_as_often and match.draws(term):
            reason = "{part} is {found}, which may draw, and would run more or less often"
            return match.refuse(reason, symbol.name, term)
    if not _called_as_often(term.type_signature, variable.change, match) and match.draws(term):
        return match.refuse(_CALLED, symbol.name, term)
    return True


def _may_fail(term: Node) -> bool:
    """Only arithmetic on known shapes is sure not to."""
    if holds(term, kinds.COMPILED_COMPUTATION | kinds.DATA | kinds.FUNCTION_REFERENCE):
        return True
    for node in distinct(term, Node.children):
        if isinstance(node, Intrinsic):
            is_arithmetic = has_trait(node.uri, Trait.ARITHMETIC)
            if not is_arithmetic or may_stretch(node.uri, node.type_signature):
                return True
    return False


def _called_as_often(declared: Type, change: Change, match: Match) -> bool:
    return not match.is_active(declared) or change.keeps_calls(declared, match.context.is_lazy)
