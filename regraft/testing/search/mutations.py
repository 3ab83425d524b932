"""Changing a program near a place where a rule was tried, in the ways that catch rules out."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from regraft.ast import (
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
    SequenceType,
    Struct,
    StructType,
    TensorType,
    Type,
    call_intrinsic,
)
from regraft.ast.intrinsics.definitions import Trait, uri_at
from regraft.ast.nodes import signature_of
from regraft.ast.values.dtypes import DTYPES, kind_of
from regraft.rewrite.engine.steps import called_uri
from regraft.testing.generate.choices import Choices
from regraft.testing.generate.edits import (
    attempted,
    closed,
    exposed,
    replaced_everywhere,
)
from regraft.testing.generate.recipes import INT32
from regraft.testing.generate.retyping import (
    nested,
    recast,
    retyped,
    with_dtypes,
    with_fields,
    with_sizes_hidden,
)
from regraft.testing.generate.stand_ins import DRAW, stand_in
from regraft.testing.generate.subterms import Subterm, subterms
from regraft.testing.generate.terms import Hints
from regraft.testing.search.name_mutations import NameEdits

_AWKWARD_FIELDS = (TensorType("bool"), TensorType("int32", (None,)), SequenceType(INT32))


def mutated(
    program: Node, place: tuple[int, ...], choices: Choices, hints: Hints, reshape: bool = False
) -> Node | None:
    """With `reshape`, only by the edits that may make a rule match."""
    mutator = _Mutator(program, place, choices, hints)
    edits = [
        *(_RESHAPING if reshape else _EDITS),
        (90 * mutator.has_casts, _Mutator.retype_operands),
    ]
    for _ in range(8):
        edit = choices.weighted(edits)
        result = attempted(lambda: edit(mutator))  # noqa: B023
        if result is not None and result != program:
            return result
    return None


class _Mutator(NameEdits):
    """The edits of what a program computes, and of its types."""

    def regrow(self) -> Node | None:
        subterm = self.near()
        return subterm.replaced(self.new_term(subterm.node.type_signature, subterm))

    def regrow_as_named(self) -> Node | None:
        """Turns a subterm into one of a class or an operation that the rule mentions."""
        options = [
            (subterm, word)
            for subterm in (*self.inside[1:], *self.definitions)
            if not isinstance(subterm.node, Intrinsic)
            for word in self.terms.hinted_words(subterm.node.type_signature)
            if word not in (type(subterm.node).__name__, called_uri(subterm.node))
        ]
        if not options:
            return None
        # Any term can be a call or a struct's field, so the words that fit seldom go first.
        counts = Counter(word for _, word in options)
        subterm, word = self.choices.weighted([(1 + 60 // counts[x[1]], x) for x in options])
        size = self.choices.one_of((2, 4))
        return subterm.replaced(
            self.terms.term(subterm.node.type_signature, subterm.names, size, word)
        )

    def regrow_twins(self) -> Node | None:
        """Keeps equal subterms equal."""
        subterm = self.near()
        new = self.new_term(subterm.node.type_signature, subterm)
        return replaced_everywhere(self.program, subterm.node, new)

    def draw(self) -> Node | None:
        subterm = self.near()
        match declared := subterm.node.type_signature:
            case FunctionType() if all(
                part.is_data for part in declared.children()
            ) and self.choices.chance(60):
                return subterm.replaced(stand_in(DRAW, declared))
            case FunctionType(parameter, result) if result.is_data:
                # This one draws when it is made, not when it is called.
                name = self.terms.name()
                function = Lambda(parameter and "v", parameter, Reference(name, result))
                return subterm.replaced(Block([(name, self.terms.draw(result))], function))
            case FederatedType(member, placement, all_equal):
                if all_equal or self.choices.chance(30):
                    return subterm.replaced(
                        call_intrinsic(uri_at(Trait.VALUE, placement), self.terms.draw(member))
                    )
                thunk = stand_in(DRAW, FunctionType(None, member))
                return subterm.replaced(call_intrinsic("federated_eval_at_clients", thunk))
        return subterm.replaced(self.terms.draw(declared)) if declared.is_data else None

    def copy(self) -> Node | None:
        """Makes two subterms the same."""
        subterm = self.near(lambda node: not isinstance(node, Intrinsic))
        wanted = subterm.node.type_signature
        source = self.near(
            lambda n: n != subterm.node and wanted.is_assignable_from(n.type_signature)
        )
        return subterm.replaced(source.node)

    def wrap(self) -> Node | None:
        """Makes a subterm an operand of a new term of its type, for patterns that nest."""
        subterm = self.focus if self.choices.chance(30) else self.near()
        outer = self.new_term(subterm.node.type_signature, subterm)
        holes = [
            hole
            for hole in subterms(outer)[1:]
            if hole.node.type_signature.is_assignable_from(subterm.node.type_signature)
        ]
        return (
            subterm.replaced(self.choices.one_of(holes).replaced(subterm.node)) if holes else None
        )

    def vary(self) -> Node | None:
        """The same node with another index, order, value, field names or intrinsic."""
        subterm = self.focus if self.choices.chance(25) else self.near()
        match subterm.node:
            case Selection(source, _):
                index = self.choices.below(len(source.type_signature.children()))
                return subterm.replaced(Selection(source, index))
            case Struct(elements) if self.choices.chance(50):
                return subterm.replaced(Struct(elements[::-1], names=subterm.node.names))
            case Struct(elements):
                more = [*elements, self.terms.leaf(self.terms.data_type(), subterm.names)]
                chosen = more if self.choices.chance(50) else more[:-1]
                names = [f"n{index}" for index in range(len(chosen))]
                labels = self.choices.one_of((None, None, names, names[::-1]))
                return subterm.replaced(Struct(chosen, names=labels))
            case Literal(np.floating() | np.signedinteger() as value) if self.choices.chance(35):
                half = 0.5 if isinstance(value, np.floating) else 2
                step = self.choices.one_of((1, -1, half, -half))
                return subterm.replaced(Literal(value.item() + step, subterm.node.type_signature))
            case Literal(_) as literal if isinstance(literal.type_signature, TensorType):
                return subterm.replaced(self.terms.literal(literal.type_signature, awkward=30))
            case CompiledComputation():
                return subterm.replaced(self.terms.compiled(signature_of(subterm.node)))
            case Call(Intrinsic(), Node() as argument):
                known = self.terms.recipes
                uri = self.choices.one_of([w for w in self.words * 8 if w in known] + [*known])
                return subterm.replaced(call_intrinsic(uri, argument))
        return None

    def lookalike(self, subterm: Subterm) -> Node:
        """The same term, but for one leaf."""
        leaves = [each for each in self.below(subterm) if _is_operand(each.node)] or [subterm]
        leaf = self.choices.one_of(leaves)
        return leaf.replaced(self.terms.leaf(leaf.node.type_signature, leaf.names), up_to=subterm)

    def mirror(self) -> Node | None:
        """Makes one element of a struct much like another, as in `a * c + b * c`."""
        struct = self.near(lambda node: isinstance(node, Struct) and len(node.elements) > 1)
        elements = [each for each in self.subterms if each.parent is struct]
        if len(elements) < 2:
            return None
        source = elements.pop(self.choices.below(len(elements)))
        return self.choices.one_of(elements).replaced(self.lookalike(source))

    def widen(self) -> Node | None:
        """Adds to a struct some elements like those that it has, for a rule that looks at few."""
        struct = self.near(lambda node: isinstance(node, Struct) and bool(node.elements))
        if not isinstance(struct.node, Struct) or not struct.node.elements:
            return None
        models = [each for each in self.subterms if each.parent is struct]
        elements = list(struct.node.elements)
        for _ in range(self.choices.one_of((1, 1, 2, 4))):
            new = self.lookalike(self.choices.one_of(models))
            elements.insert(self.choices.below(len(elements) + 1), new)
        if struct.parent is not None and isinstance(struct.parent.node, Selection):
            selection = Selection(Struct(elements), self.choices.below(len(elements)))
            return struct.parent.replaced(selection)
        return struct.replaced(Struct(elements))

    def retype_operands(self) -> Node | None:
        """Takes the focus on its own, so that some operands can have dtypes unlike the others."""
        choices = self.choices
        kinds = choices.weighted([(3, ("integer",)), (1, ("float",)), (3, None)])
        dtypes = [each for each in DTYPES.values() if kinds is None or kind_of(each) in kinds]
        tensors = [
            self.near(lambda node: isinstance(node.type_signature, TensorType)).node
            if choices.chance(25)
            else self.near(_is_a_plain_tensor).node
            for _ in range(choices.one_of((1, 2, 6) if self.has_casts else (1,)))
        ]
        tensors = [each for each in tensors if isinstance(each.type_signature, TensorType)]
        return with_dtypes(self.focus.node, {each: choices.one_of(dtypes) for each in tensors})

    def retype(self) -> Node | None:
        old = self.choices.one_of(self.terms.palette)
        new = self.terms.hints.tensor_type(self.choices)
        if self.choices.chance(25):
            new = self.choices.one_of(
                [StructType([old, old]), StructType({"a": old, "b": old}), SequenceType(INT32)]
            )
        elif isinstance(old, TensorType) and self.choices.chance(40):
            return recast(self.program, old.dtype, self.choices.one_of([*DTYPES.values()]))
        return retyped(self.program, old, new, self.terms)

    def add_a_field(self) -> Node | None:
        """Gives a struct a field that nothing selects, and that few intrinsics could take."""
        struct = self.near(lambda node: isinstance(node, Selection)).node.children()[:1]
        if not struct or not isinstance(declared := struct[0].type_signature, StructType):
            return None
        fields: list[int | Type] = [*range(len(declared))]
        fields.insert(self.choices.one_of((0, len(fields))), self.choices.one_of(_AWKWARD_FIELDS))
        return with_fields(self.program, declared, fields, self.terms)

    def nest(self) -> Node | None:
        """Puts a struct that is selected from inside another, for a rule that follows a path."""
        struct = self.near(lambda node: isinstance(node, Selection)).node.children()[:1]
        if not struct or not isinstance(declared := struct[0].type_signature, StructType):
            return None
        return nested(self.program, declared, self.choices.below(2), self.terms)

    def hide_sizes(self) -> Node | None:
        return with_sizes_hidden(self.program, hides_settings=self.choices.chance(50))

    def prune(self) -> Node | None:
        subterm = self.near(lambda node: node.height > 1)
        return subterm.replaced(self.choices.one_of(self.below(subterm)).node)

    def isolate(self) -> Node | None:
        """Drops the surroundings, which may be hiding the value."""
        return self.choices.one_of((closed, exposed))(self.above(self.focus).node)


def _is_a_plain_tensor(node: Node) -> bool:
    return node.height == 1 and isinstance(node.type_signature, TensorType)


def _is_operand(node: Node) -> bool:
    return node.height == 1 and not isinstance(node, Intrinsic)


_EDITS: list[tuple[int, Callable[[_Mutator], Node | None]]] = [
    (16, _Mutator.regrow),
    (4, _Mutator.regrow_as_named),
    (6, _Mutator.wrap),
    (4, _Mutator.regrow_twins),
    (8, _Mutator.use_what_is_bound),
    (8, _Mutator.use_a_name),
    (4, _Mutator.use_an_outsider),
    (6, _Mutator.also_use_a_name),
    (12, _Mutator.draw),
    (7, _Mutator.copy),
    (8, _Mutator.bind_outside),
    (9, _Mutator.rebind),
    (10, _Mutator.rebind_before_a_use),
    (10, _Mutator.rename),
    (4, _Mutator.unbind),
    (14, _Mutator.collide),
    (7, _Mutator.repeat_a_local),
    (6, _Mutator.observe),
    (6, _Mutator.delay),
    (10, _Mutator.vary),
    (4, _Mutator.retype),
    (3, _Mutator.retype_operands),
    (4, _Mutator.mirror),
    (7, _Mutator.widen),
    (3, _Mutator.add_a_field),
    (6, _Mutator.nest),
    (2, _Mutator.hide_sizes),
    (4, _Mutator.prune),
    (4, _Mutator.isolate),
]
_RESHAPING: list[tuple[int, Callable[[_Mutator], Node | None]]] = [
    (8, _Mutator.regrow),
    (16, _Mutator.regrow_as_named),
    (4, _Mutator.wrap),
    (2, _Mutator.use_a_name),
    (4, _Mutator.vary),
    (3, _Mutator.copy),
    (2, _Mutator.mirror),
    (2, _Mutator.regrow_twins),
    (3, _Mutator.retype),
    (1, _Mutator.retype_operands),
    (1, _Mutator.widen),
    (1, _Mutator.repeat_a_local),
    (1, _Mutator.bind_outside),
]
