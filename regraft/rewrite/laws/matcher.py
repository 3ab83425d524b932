"""Matching the left side of a law against one node."""

from typing import Any, Final, final

import numpy as np
from mypy_extensions import i64, mypyc_attr

from regraft.ast.intrinsics.definitions import Trait, has_trait
from regraft.ast.intrinsics.graph_ops import attribute_names
from regraft.ast.names.equivalence import alpha_equal
from regraft.ast.names.occurrences import is_free
from regraft.ast.nodes import (
    Block,
    Call,
    Intrinsic,
    Lambda,
    Literal,
    Node,
    Reference,
    Selection,
    argument_of,
    signature_of,
)
from regraft.ast.term import brief, equal
from regraft.ast.types import StructType, Type
from regraft.ast.walking import kinds
from regraft.ast.walking.access import holds, kind_of
from regraft.rewrite.analyses.costs import is_trivial, only_selects
from regraft.rewrite.engine.bindings import Context
from regraft.rewrite.engine.memo import Visit
from regraft.rewrite.engine.patterns import (
    BLOCK,
    BOUND,
    CALL,
    CONSTANT,
    EXACT,
    LAMBDA,
    OPERATION,
    SELECTION,
    STRUCT,
    VARIABLE,
    Pattern,
    Symbol,
    key_of_items,
    symbol_of,
)
from regraft.rewrite.engine.scope import Scope
from regraft.rewrite.engine.steps import called_uri
from regraft.rewrite.laws.stretching import Loss, may_stretch, stretching_operand

_ARRAY: Final[Any] = np.ndarray
_DIFFERS: Final = "{part} does not match {found}"


@final
@mypyc_attr(acyclic=True)
class Match:
    """One try of a pattern. A binder's term is a reference to it, with the program's own name."""

    def __init__(self, node: Node, slots: i64, context: Context, visit: Visit | None) -> None:
        self.node: Final = node
        self.context: Final = context
        self.visit: Final = visit
        self.terms: Final[list[Node | None]] = [None] * slots
        # A constant that has matched an array, and one whose array may stretch the other operand.
        self.array: Pattern | None = None
        self.stretching: Pattern | None = None
        self.losses: dict[Pattern, list[Loss]] | None = None  # By the call of an op.
        self.minds_sizes = False  # Whether to look for arithmetic at unknown sizes even so.
        self.has_unknown_sizes = False
        self.opened: Scope | None = None  # Most tries have nothing to ask of a scope.
        # A local that has other users is still computed for them. These are the terms that make
        # calls in such a definition, and a call in one that the pattern itself has matched.
        self.shared: tuple[Symbol, ...] = ()
        self.shared_call: Pattern | None = None
        self.minds_calls = False  # Counting uses is slow, so such a call is looked for on demand.
        # Why the try failed. The message is put together only if it is asked for.
        self.reason = ""
        self.steps: i64 = 0  # How far it got.
        self.part = ""
        self.found = node

    def refuse(self, reason: str, part: str, found: Node) -> bool:
        self.reason, self.part, self.found = reason, part, found
        return False

    def explanation(self) -> str:
        return self.reason.format(part=f"`{self.part}`", problem=self.part, found=brief(self.found))

    def scope(self) -> Scope:
        if self.opened is None:
            self.opened = Scope(self.context, self.node, self.visit)
        return self.opened

    def close(self, fired: bool) -> None:
        if self.opened is not None:
            self.opened._close(fired, None)

    def term(self, symbol: Symbol) -> Node:
        term = self.terms[symbol.slot]
        assert term is not None
        return term

    def name_of(self, binder: Symbol) -> str:
        term = self.terms[binder.slot]
        return term.name if isinstance(term, Reference) else ""

    def binder_of(self, name: str, around: tuple[Symbol, ...]) -> Symbol | None:
        for binder in around:
            if self.name_of(binder) == name:
                return binder
        return None

    def mentions(self, term: Node, binder: Symbol, around: tuple[Symbol, ...]) -> bool:
        """Whether a term that stands inside the binders `around` uses this one of them."""
        name = self.name_of(binder)
        return bool(name) and is_free(name, term) and self.binder_of(name, around) is binder

    def is_active(self, declared: Type) -> bool:
        """Whether a value of this type can do anything more once it has been computed."""
        return declared.has_function or (self.context.is_lazy and declared.has_sequence)

    def draws(self, term: Node) -> bool:
        """Whether `term` may draw when it is evaluated, or its value when it is called or read."""
        if self.context.is_lazy and term.type_signature.has_sequence:
            return True
        is_inert = not holds(term, kinds.RUNS) and not term.type_signature.has_function
        return not is_inert and self.scope().draws(term)

    def matches(self, pattern: Pattern, given: Node, local: Node | None, is_root: bool) -> bool:
        """`local` refers to the definition that `given` is computed in, if that makes calls."""
        form = pattern.form
        self.steps += 1
        if form == VARIABLE:
            return self._variable(pattern, given, local)
        if form == BOUND:
            if isinstance(given, Reference) and (
                self.binder_of(given.name, pattern.around) is pattern.symbol
            ):
                return self._has_type(pattern, given)
            return self.refuse(_DIFFERS, pattern.text, given)
        node = given
        # Even where nothing is bound, a visit notes the name: a shared node may match elsewhere.
        if (
            isinstance(given, Reference)
            and not is_root
            and (self.visit is not None or self.context.stack)
        ):
            node = self._defined(given, False)
            local = given if holds(node, kinds.RUNS) else None
        if not self._has_head(pattern, node, given):
            return self._differs(pattern, node)
        if form < CALL:
            return self._has_type(pattern, node)
        if isinstance(node, Lambda):
            declared = node.parameter_type
            if node.parameter_name is not None:
                self.terms[pattern.binds[0].slot] = Reference(node.parameter_name, declared)
            return self.matches(pattern.parts[0], node.result, None, False)
        if form == CALL and self.minds_calls and self._is_shared(local):
            self.shared_call = pattern
        children, parts = node.children(), pattern.parts
        for index in range(len(parts)):
            if not self.matches(parts[index], children[index], local, False):
                return False
            if isinstance(node, Block) and index < len(node.names):
                bound = Reference(node.names[index], children[index].type_signature)
                self.terms[pattern.binds[index].slot] = bound
        minds_sizes = self.minds_sizes or self.array is not None
        if minds_sizes and may_stretch(called_uri(node), node.type_signature):
            self.stretching, self.has_unknown_sizes = self.stretching or self.array, True
        if self.losses is not None and pattern in self.losses and self.stretching is None:
            parameter = signature_of(children[0]).parameter
            self.stretching = stretching_operand(self.losses[pattern], parameter, self.term)
        return True

    def _defined(self, reference: Node, used_once: bool) -> Node:
        node = reference
        while isinstance(node, Reference):
            value = self.scope().resolve(node, used_once=used_once)
            if value is node:
                break
            node = value
        return node

    def _is_shared(self, local: Node | None) -> bool:
        if local is None:
            return False
        definition = self._defined(local, False)
        if isinstance(definition, Reference):  # What has been seen since has made it ambiguous.
            return True
        return self._defined(local, True) is not definition and self._is_work(definition)

    def _is_work(self, node: Node) -> bool:
        """All calls are, but for a map that only selects from a name, which is how TFF selects."""
        if not has_trait(called_uri(node), Trait.MAP):
            return True
        pair = self._defined(argument_of(node), False)
        operands = pair.children()
        return not (
            kind_of(pair) == kinds.STRUCT
            and only_selects(self._defined(operands[0], False))
            and is_trivial(operands[1])
        )

    def _differs(self, pattern: Pattern, node: Node) -> bool:
        binding = self.context.visible.get(node.name) if isinstance(node, Reference) else None
        if binding is not None and binding.value is not None:
            uri = called_uri(binding.value)
            if uri and pattern.form == CALL:
                head = pattern.parts[0]
                if head.form == OPERATION and head.label != uri:
                    return self.refuse(_DIFFERS, pattern.text, binding.value)
            reason = (
                "{part} cannot look through the local {found}: its definition draws and is needed"
                " elsewhere, or its names mean something else here"
            )
            return self.refuse(reason, pattern.text, node)
        return self.refuse(_DIFFERS, pattern.text, node)

    def _has_head(self, pattern: Pattern, node: Node, given: Node) -> bool:
        """Whether `node` fits but for its children. A reference, `given`, may add field names."""
        form, label = pattern.form, pattern.label
        if form == OPERATION:
            return isinstance(node, Intrinsic) and node.uri == label
        if form == CONSTANT:
            keys = pattern.keys
            assert keys is not None
            if not isinstance(node, Literal) or key_of_items(node.value) not in keys:
                return False
            if isinstance(node.value, _ARRAY) and node.value.ndim:
                self.array = pattern
            return True
        if form == EXACT:
            return equal(node, label) or (pattern.declared is None and _same_integers(node, label))
        if len(node.children()) != len(pattern.parts):
            return False
        if form == CALL:
            return isinstance(node, Call) and (
                not pattern.has_defaults or not _has_attributes(node)
            )
        if form == STRUCT:
            return kind_of(node) == kinds.STRUCT and (label is None or _has_names(given, label))
        if form == SELECTION and isinstance(node, Selection):
            struct = node.source.type_signature
            assert isinstance(struct, StructType)
            return bool(label == (struct.names[node.index] if type(label) is str else node.index))
        if form == LAMBDA and isinstance(node, Lambda):
            declared = pattern.declared
            if (node.parameter_name is None) != (pattern.binds[0].name == ""):
                return False
            return declared is None or declared.is_assignable_from(node.parameter_type)
        return form == BLOCK and isinstance(node, Block)

    def _has_type(self, pattern: Pattern, node: Node) -> bool:
        declared = pattern.declared
        if declared is None or declared.is_assignable_from(node.type_signature):
            return True
        return self.refuse("{part} does not match {found}, for its type", pattern.text, node)

    def _variable(self, pattern: Pattern, node: Node, local: Node | None) -> bool:
        symbol = symbol_of(pattern)
        if not self._has_type(pattern, node):
            return False
        for binder in pattern.around:
            if binder not in symbol.around and self.mentions(node, binder, pattern.around):
                reason = "{part} occurs twice, and {found} uses a name that only one of them sees"
                return self.refuse(reason, symbol.name, node)
        if pattern.is_repeat:
            return self._is_same(symbol, node)
        self.terms[symbol.slot] = node
        if holds(node, kinds.RUNS) and self._is_shared(local):
            self.shared = (*self.shared, symbol)
        return True

    def _is_same(self, symbol: Symbol, node: Node) -> bool:
        first, second = self.term(symbol), node
        if not alpha_equal(first, second):
            first, second = self._defined(first, False), self._defined(second, False)
            if not alpha_equal(first, second):
                reason = "{part} occurs twice, and {found} is not the term that it matched first"
                return self.refuse(reason, symbol.name, node)
        if self.draws(first):
            return self.refuse("{part} occurs twice, and {found} may draw", symbol.name, node)
        return True


def _same_integers(node: Node, wanted: Node) -> bool:
    """An array of integers, like one integer, matches at any of their dtypes."""
    if not isinstance(node, Literal) or not isinstance(wanted, Literal):
        return False
    arrays = np.asarray(node.value), np.asarray(wanted.value)
    return all(each.dtype.kind in "iu" for each in arrays) and np.array_equal(*arrays)


def _has_attributes(call: Call) -> bool:
    return bool(attribute_names(signature_of(call.function).parameter))


def _has_names(struct: Node, wanted: tuple[str | None, ...]) -> bool:
    declared = struct.type_signature
    assert isinstance(declared, StructType)
    return all(name in (None, found) for name, found in zip(wanted, declared.names, strict=True))
