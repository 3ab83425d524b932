"""For each intrinsic: which types a call of it can have, and how to make one."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Protocol

import numpy as np

from regraft.ast import (
    CLIENTS,
    SERVER,
    Call,
    FederatedType,
    FunctionType,
    Intrinsic,
    Literal,
    Node,
    SequenceType,
    Struct,
    StructType,
    TensorType,
    Type,
    call_intrinsic,
)
from regraft.ast.intrinsics.definitions import signature_for
from regraft.ast.types import is_per_client
from regraft.ast.values.dtypes import DTYPES, kind_of
from regraft.errors import TypeMismatchError
from regraft.testing.generate.choices import Choices
from regraft.testing.generate.random_values import PROGRAM_DTYPES
from regraft.testing.generate.stand_ins import stand_in

INT32 = TensorType("int32")
_EACH_DTYPE = [(1, name) for name in DTYPES]
_DIVIDENDS = {"float32": ["float32"] * 7 + ["int16", "uint8"], "float64": ["int32", "int64"]}

Names = dict[str, Type]  # What is in scope. It is copied, never changed.


class TermMaker(Protocol):
    """What a recipe can ask of the generator of terms."""

    choices: Choices

    def data_type(self, suits: Callable[[Type], bool] = ..., otherwise: Any = ...) -> Type: ...

    def near(self, wanted: Type) -> Type: ...

    def leaf(self, wanted: Type, names: Names) -> Node: ...

    def term(self, wanted: Type, names: Names, size: int) -> Node: ...

    def terms(self, wanted: list[Type], names: Names, size: int) -> list[Node]: ...


# An argument: a type to make a term of, a list of those for a struct, or the term itself.
Argument = Type | Node | list[Type]


@dataclass(frozen=True)
class Recipe:
    weight: int
    gives: Callable[[Any], bool]
    arguments: Callable[[TermMaker, Any, Names], list[Argument]] | None

    def maker(self, uri: str, terms: TermMaker) -> Callable[[Type, Names, int], Node]:
        def make(wanted: Type, names: Names, size: int) -> Node:
            if self.arguments is None:
                return Intrinsic(uri, wanted)
            given = self.arguments(terms, wanted, names)
            types = [each for each in given if isinstance(each, Type)]
            made = iter(terms.terms(types, names, size))
            nodes = [
                Struct(terms.terms(each, names, size // 2))
                if isinstance(each, list)
                else (each if isinstance(each, Node) else next(made))
                for each in given
            ]
            try:
                call = call_intrinsic(uri, *nodes)
            except TypeMismatchError:  # The operands are narrower than asked, each in its own way.
                declared = [e.type_signature if isinstance(e, Node) else e for e in given]
                call = Call(Intrinsic(uri, signature_for(uri, StructType(declared))), Struct(nodes))
            if len(nodes) == 1 or len(types) < len(nodes) or not terms.choices.chance(8):
                return call
            # The operands need not be spelled out as a struct.
            assert call.argument is not None
            return Call(call.function, terms.term(call.argument.type_signature, names, size))

        return make


def _of(*kinds: str) -> Callable[[Type], bool]:
    """Whether a type is made of tensors of these kinds, with known shapes."""

    def test(declared: Type) -> bool:
        if isinstance(declared, StructType):
            return all(map(test, declared.elements))
        if not isinstance(declared, TensorType) or kind_of(declared.dtype) not in kinds:
            return False
        return declared.shape is not None and None not in declared.shape

    return test


_numeric, _floats, _integers = _of("integer", "float"), _of("float"), _of("integer")
_castable = _of("integer", "float", "bool")
_addable, _known = _of("integer", "float", "string"), _of("integer", "float", "string", "bool")


def _anything(declared: Type) -> bool:
    return True


def _is_data(declared: Type) -> bool:
    return declared.is_data


def _server(test: Callable[[Any], bool] = _anything) -> Callable[[Type], bool]:
    return lambda t: isinstance(t, FederatedType) and t.placement is SERVER and test(t.member)


def _clients(test: Callable[[Any], bool] = _anything) -> Callable[[Type], bool]:
    return lambda t: is_per_client(t) and test(t.member)


def _at_clients(declared: Type) -> bool:
    """All-equal or not."""
    return isinstance(declared, FederatedType) and declared.placement is CLIENTS


def _is_struct(declared: Type) -> bool:
    return isinstance(declared, StructType) and len(declared) > 0


def _is_sequence(declared: Type) -> bool:
    return isinstance(declared, SequenceType)


def _each(member: Type) -> Type:
    return FederatedType(member, CLIENTS)


def _element(terms: TermMaker, wanted: Type) -> Type:
    element = terms.near(wanted)
    return INT32 if element.has_sequence else element


def _mapping(all_equal: bool) -> Callable[..., list[Argument]]:
    def arguments(terms: TermMaker, wanted: FederatedType, _: Names) -> list[Argument]:
        member = terms.near(wanted.member)
        return [
            FunctionType(member, wanted.member),
            FederatedType(member, wanted.placement, all_equal),
        ]

    return arguments


def _zipping(terms: TermMaker, wanted: FederatedType, _: Names) -> list[Argument]:
    def spread(declared: Type, is_top: bool) -> Type:
        if _is_struct(declared) and (is_top or terms.choices.chance(50)):
            return declared.with_children([spread(field, False) for field in declared.children()])
        return FederatedType(declared, wanted.placement)

    return [spread(wanted.member, is_top=True)]


def _reducing(_: TermMaker, wanted: FederatedType, names: Names) -> list[Argument]:
    return [_each(wanted.member)]


def _aggregating(terms: TermMaker, wanted: FederatedType, _: Names) -> list[Argument]:
    member, state = terms.near(wanted.member), terms.near(wanted.member)
    functions = [([state, member], state), ([state, state], state), (state, wanted.member)]
    return [_each(member), state, *(FunctionType(*signature) for signature in functions)]


def _alike(declared: Type, setting: Callable[[Any], int]) -> Node:
    """For each tensor in a type, a scalar of its dtype: `setting(the dtype's limits)`."""
    if isinstance(declared, TensorType):
        return Literal(setting(np.iinfo(declared.dtype)), TensorType(declared.dtype))
    return Struct([_alike(field, setting) for field in declared.children()])


def _bounded(loosest: str, count: Callable[[int], int]) -> Callable[..., list[Argument]]:
    """No input exceeds the bound: it is the dtype's own, or there are `count(setting)` inputs."""

    def arguments(terms: TermMaker, wanted: FederatedType, names: Names) -> list[Argument]:
        if wanted.member != INT32 or not terms.choices.chance(50):
            return [_each(wanted.member), _alike(wanted.member, attrgetter(loosest))]
        setting = terms.choices.one_of((1, 2, 3, 5))
        clip = stand_in(f"mod{count(setting)}", FunctionType(INT32, INT32))
        values = call_intrinsic("federated_map", clip, terms.leaf(_each(INT32), names))
        return [values, Literal(setting, INT32)]

    return arguments


def _modular(terms: TermMaker, wanted: FederatedType, _: Names) -> list[Argument]:
    moduli = _alike(wanted.member, lambda _: terms.choices.one_of((7, 2, 8, 5, 100, 1)))
    return [_each(wanted.member), moduli]


def _selecting(terms: TermMaker, wanted: Any, _: Names) -> list[Argument]:
    table, element = terms.data_type(), wanted.member.element
    keys, server = _each(TensorType("int32", [2])), FederatedType(INT32, SERVER)
    return [keys, server, FederatedType(table, SERVER), FunctionType([table, INT32], element)]


def _sequence_mapping(terms: TermMaker, wanted: SequenceType, _: Names) -> list[Argument]:
    element = _element(terms, wanted.element)
    return [FunctionType(element, wanted.element), SequenceType(element)]


def _folding(terms: TermMaker, wanted: Type, _: Names) -> list[Argument]:
    element = _element(terms, wanted)
    return [SequenceType(element), wanted, FunctionType([wanted, element], wanted)]


def _switching(terms: TermMaker, wanted: Type, names: Names) -> list[Argument]:
    count, argument = terms.choices.one_of((1, 2, 2, 3, 3, 5)), terms.near(wanted)
    index: Node = Literal(terms.choices.below(count), INT32)
    if terms.choices.chance(50):
        index = Call(stand_in(f"mod{count}", FunctionType(INT32, INT32)), terms.leaf(INT32, names))
    return [index, [FunctionType(argument, wanted)] * count, argument]


def _operands(_: TermMaker, wanted: Type, names: Names) -> list[Argument]:
    return [wanted, wanted]


def _dividing(terms: TermMaker, wanted: Type, names: Names) -> list[Argument]:
    """A quotient of integers is a float."""
    if isinstance(wanted, TensorType):
        dtype = wanted.dtype.name
        wanted = TensorType(terms.choices.one_of([dtype, *_DIVIDENDS.get(dtype, ())]), wanted.shape)
    return [wanted, wanted]


def _casting(terms: TermMaker, wanted: TensorType, names: Names) -> list[Argument]:
    """Often the way back from another dtype."""
    dtype = terms.choices.weighted(PROGRAM_DTYPES if terms.choices.chance(40) else _EACH_DTYPE)
    source = TensorType(dtype, wanted.shape)
    source = source if _castable(source) else wanted
    if terms.choices.chance(25):
        there = call_intrinsic("generic_cast", terms.leaf(wanted, names), _zero_like(source))
        return [there, _zero_like(wanted)]
    return [source, _zero_like(wanted)]


def _zero_like(declared: TensorType) -> Node:
    return Literal(np.zeros((), declared.dtype)[()], TensorType(declared.dtype))


def _member(_: TermMaker, wanted: FederatedType, names: Names) -> list[Argument]:
    return [wanted.member]


def _thunk(_: TermMaker, wanted: FederatedType, names: Names) -> list[Argument]:
    return [FunctionType(None, wanted.member)]


RECIPES: dict[str, Recipe] = {
    "generic_plus": Recipe(8, lambda t: _addable(t) or _clients(_numeric)(t), _operands),
    "generic_multiply": Recipe(4, _numeric, _operands),
    "generic_divide": Recipe(2, _floats, _dividing),
    "generic_min": Recipe(1, _numeric, _operands),
    "generic_max": Recipe(1, _numeric, _operands),
    "generic_cast": Recipe(1, lambda t: isinstance(t, TensorType) and _numeric(t), _casting),
    "generic_zero": Recipe(1, _known, None),
    "federated_map": Recipe(16, _clients(), _mapping(all_equal=False)),
    "federated_apply": Recipe(14, _server(), _mapping(all_equal=True)),
    "federated_map_all_equal": Recipe(3, _at_clients, _mapping(all_equal=True)),
    "federated_broadcast": Recipe(
        6, _at_clients, lambda _, t, names: [FederatedType(t.member, SERVER)]
    ),
    "federated_value_at_clients": Recipe(3, _at_clients, _member),
    "federated_value_at_server": Recipe(3, _server(), _member),
    "federated_eval_at_clients": Recipe(3, _clients(), _thunk),
    "federated_eval_at_server": Recipe(2, _server(), _thunk),
    "federated_zip_at_clients": Recipe(16, _clients(_is_struct), _zipping),
    "federated_zip_at_server": Recipe(16, _server(_is_struct), _zipping),
    "federated_sum": Recipe(8, _server(_numeric), _reducing),
    "federated_min": Recipe(2, _server(_numeric), _reducing),
    "federated_max": Recipe(2, _server(_numeric), _reducing),
    "federated_mean": Recipe(5, _server(_floats), _reducing),
    "federated_weighted_mean": Recipe(
        4,
        _server(_floats),
        lambda terms, t, _: [
            _each(t.member),
            _each(TensorType(terms.choices.one_of(("float32", "int32")))),
        ],
    ),
    "federated_aggregate": Recipe(3, _server(), _aggregating),
    "federated_secure_sum": Recipe(2, _server(_integers), _bounded("max", lambda most: most + 1)),
    "federated_secure_sum_bitwidth": Recipe(
        2, _server(_integers), _bounded("bits", lambda bits: 2**bits)
    ),
    "federated_secure_modular_sum": Recipe(2, _server(_integers), _modular),
    "federated_select": Recipe(10, _clients(_is_sequence), _selecting),
    "federated_secure_select": Recipe(10, _clients(_is_sequence), _selecting),
    "sequence_map": Recipe(20, _is_sequence, _sequence_mapping),
    "sequence_reduce": Recipe(1, _is_data, _folding),
    "sequence_sum": Recipe(1, _numeric, lambda _, t, names: [SequenceType(t)]),
    "switch": Recipe(1, _is_data, _switching),
}


def operators_of_type(wanted: FunctionType) -> list[str]:
    """The intrinsics that can be passed as a function of this type, like the step of a fold."""
    result = wanted.result
    if wanted.parameter != StructType([result, result]):
        return []
    return operators_on(result)


def operators_on(operand: Type) -> list[str]:
    """The intrinsics that make one value of this type out of two."""
    binary = (_operands, _dividing)
    return [uri for uri, r in RECIPES.items() if r.arguments in binary and r.gives(operand)]
