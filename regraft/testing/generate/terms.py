"""Generating well-typed terms directly, from the type down, with nothing filtered out.

There are few names, so that they shadow each other, and each program has few types. A term may
have a narrower type than was asked for. Generated programs do not fail when they are run.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from regraft.ast import (
    CLIENTS,
    SERVER,
    Block,
    Call,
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
from regraft.ast.names.occurrences import sorted_free_names
from regraft.ast.runtimes.registry import graph_runtime, registrations
from regraft.ast.types import is_per_client
from regraft.ast.values.dtypes import DType, kind_of
from regraft.caches import cache_facts
from regraft.errors import TypeMismatchError
from regraft.testing.generate import random_values
from regraft.testing.generate.choices import Choices
from regraft.testing.generate.derived_recipes import DerivedRecipe, recipes_for
from regraft.testing.generate.graphs import some_graph
from regraft.testing.generate.ops.nesting import call_giving, operands_for
from regraft.testing.generate.recipes import Names, Recipe, operators_of_type, operators_on
from regraft.testing.generate.stand_ins import DRAW, PURE, stand_in

NAMES = ("x", "y", "z", "x", "y", "w")


@dataclass(frozen=True)
class Hints:
    """What to make more of: classes of node by name, URIs, numbers, bound names and dtypes.

    Unless `ops` is None, compiled computations are real graphs, and mostly those with these ops.
    `calls` are the URIs of ops that are to be called in the open.
    """

    words: frozenset[str] = frozenset()
    numbers: tuple[int | float, ...] = ()
    names: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    ops: frozenset[str] | None = None
    calls: tuple[str, ...] = ()

    def tensor_type(self, choices: Choices) -> Type:
        favoured = [(40 // len(self.dtypes), name) for name in self.dtypes]
        return random_values.tensor_type(choices, random_values.PROGRAM_DTYPES + favoured)


class Terms:
    def __init__(self, choices: Choices, palette: list[Type], hints: Hints) -> None:
        self.choices: Choices = choices
        self.palette = palette  # The program's data types.
        self.hints = hints
        self.recipes = recipes_for(hints.words)
        self.draws = choices.one_of((0, 0, 15, 45))  # The per cent of leaves that draw.
        self.made: list[tuple[Node, Names]] = []

    def name(self) -> str:
        return self.choices.one_of(NAMES + self.hints.names * 2)

    # Types

    def data_type(self, suits: Callable[[Type], bool] | None = None, otherwise: Any = None) -> Type:
        options = [each for each in self.palette if suits is None or suits(each)]
        return self.choices.one_of(options) if options else TensorType(otherwise)

    def near(self, wanted: Type) -> Type:
        """A data type, often `wanted` itself: slips of order need a function from T to T."""
        if not wanted.is_data or self.choices.chance(30):
            return self.data_type()
        if wanted.size <= 3 and self.choices.chance(25):
            return random_values.struct_type(self.choices, lambda: wanted)
        return wanted

    def local_type(self, wanted: Type, names: Names) -> Type:
        """The type of something to bind on the way to a `wanted`."""
        choices = self.choices
        small = [each for each in (wanted, *names.values()) if each.size <= 5] or self.palette
        match choices.weighted(
            [(5, "same"), (4, "data"), (2, "struct"), (2, "function"), (2, "placed")]
        ):
            case "same":
                return choices.one_of(small[:1] + small)
            case "struct":
                return random_values.struct_type(
                    choices, lambda: choices.one_of(small[:1] * 3 + self.palette)
                )
            case "function":
                return FunctionType(None if choices.chance(20) else self.near(wanted), small[0])
            case "placed" if wanted.has_placement:
                return random_values.placed(choices, self.data_type())
        return self.data_type()

    # Terms

    def term(self, wanted: Type, names: Names, size: int, word: str | None = None) -> Node:
        """A term of about `size` nodes; with `word`, of that class or intrinsic if it can be."""
        return self.choices.nested(lambda: self._term(wanted, names, size, word))

    def _term(self, wanted: Type, names: Names, size: int, word: str | None) -> Node:
        if word is None and (size <= 1 or not self.choices.chance(88)):
            return self.leaf(wanted, names)
        options = _options(wanted, word, self.hints.words, self.hints.ops, registrations())
        if word is None and self.hints.calls:
            options = options + [(20, _op(uri)) for uri in self._ops_giving(wanted)]
        node = self.choices.weighted(options)(self, wanted, names, size - 1)
        self.made.append((node, names))
        return node

    def hinted_words(self, wanted: Type) -> list[str]:
        """The classes and intrinsics among the hints of which there are terms of the type."""
        return _hinted_words(wanted, self.hints.words, registrations())

    def terms(self, wanted: list[Type], names: Names, size: int) -> list[Node]:
        made: list[Node] = []
        for declared in wanted:
            twins = [node for node in made if declared.is_assignable_from(node.type_signature)]
            is_twin = bool(twins) and self.choices.chance(15)
            made.append(twins[-1] if is_twin else self.term(declared, names, size // len(wanted)))
        return made

    def leaf(self, wanted: Type, names: Names, size: int = 0) -> Node:
        """As small a term as there is: mostly a name, or a selection from one."""
        choices = self.choices
        paths = [path for path in paths_in(names) if wanted.is_assignable_from(path.type_signature)]
        if self.draws and wanted.is_data and choices.chance(self.draws):
            return self.draw(wanted)
        if paths and not choices.chance(30 if wanted.is_data else 15):
            path = choices.one_of(paths[::-1] + paths[-1:])
            if isinstance(path, Reference) and choices.chance(30):
                return Reference(path.name, wanted)
            return path
        match wanted:
            case TensorType():
                return self.literal(wanted)
            case StructType():
                return self.struct(wanted, names, 0)
            case FunctionType():
                share = 60 if self.hints.ops is None else 90
                if all(part.is_data for part in wanted.children()) and choices.chance(share):
                    return self.compiled(wanted)
                return self.function(wanted, names, 0)
            case SequenceType():
                return Call(self.compiled(FunctionType(None, wanted)))
            case FederatedType():
                return self._placed_leaf(wanted, names)
        raise TypeMismatchError(f"cannot generate a term of the type {wanted}")

    def draw(self, wanted: Type) -> Node:
        """Mostly by an op, if the hints have one, since a rule may refuse what it cannot see."""
        ops = [uri for uri in self._ops_giving(wanted) if graph_runtime().op_draws(uri)]
        if ops and self.choices.chance(75):
            return _op(self.choices.one_of(ops))(self, wanted, {}, 0)
        return Call(stand_in(DRAW, FunctionType(None, wanted)))

    def _ops_giving(self, wanted: Type) -> list[str]:
        return [uri for uri in self.hints.calls if operands_for(uri, wanted) is not None]

    def _placed_leaf(self, wanted: FederatedType, names: Names) -> Node:
        sources = [path for path in paths_in(names) if is_per_client(path.type_signature)]
        if sources and not wanted.all_equal and not self.choices.chance(25):
            source = self.choices.one_of(sources)
            signature = FunctionType(source.type_signature.children()[0], wanted.member)
            return call_intrinsic("federated_map", self.compiled(signature), source)
        uri = uri_at(Trait.VALUE, wanted.placement)
        return call_intrinsic(uri, self.leaf(wanted.member, unplaced(names)))

    def literal(self, wanted: TensorType, awkward: int = 6) -> Literal:
        usual = random_values.mixed_items(self.choices, awkward)

        def item(dtype: DType) -> Any:
            kinds = {"integer": (int,), "float": (int, float)}.get(kind_of(dtype), ())
            numbers = [
                n
                for n in self.hints.numbers
                if isinstance(n, kinds)
                and (n >= 0 or dtype.kind != "u")
                and abs(n) < 2 ** (8 * dtype.itemsize - 1)
            ]
            return (
                self.choices.one_of(numbers)
                if numbers and self.choices.chance(40)
                else usual(dtype)
            )

        value = random_values.plain_value(self.choices, wanted, 0, item)
        is_exact = hasattr(value, "shape") and self.choices.chance(30)
        return Literal(value, TensorType(wanted.dtype, value.shape) if is_exact else wanted)

    def compiled(self, signature: FunctionType) -> Node:
        if self.hints.ops is not None and self.choices.chance(90):
            graph = some_graph(self.choices, signature, self.hints.ops)
            if graph is not None:
                return graph
        draws = self.draws and self.choices.chance(self.draws + 10)
        return stand_in(DRAW if draws else self.choices.one_of(PURE), signature)

    def struct(self, wanted: StructType, names: Names, size: int) -> Node:
        elements = self.terms(list(wanted.elements), names, size)
        return Struct(elements, names=None if self.choices.chance(8) else wanted.names)

    def respread(self, wanted: StructType, names: Names, size: int) -> Node:
        """`<s[0],s[1]>`, or nearly: of a wider struct, in another order, or of two sources."""
        choices = self.choices
        extra = [self.data_type()] if choices.chance(25) else []
        whole = StructType([*wanted.elements, *extra]) if extra or choices.chance(20) else wanted
        source, elements = self.term(whole, names, size // 2), []
        for index, element in enumerate(wanted.elements):
            alike = [other for other, field in enumerate(whole.elements) if field == element]
            source = self.leaf(whole, names) if index and choices.chance(15) else source
            elements.append(
                Selection(source, choices.one_of(alike) if choices.chance(25) else index)
            )
        return Struct(elements, names=wanted.names)

    def function(self, wanted: FunctionType, names: Names, size: int) -> Node:
        if wanted.parameter is None:
            return Lambda(None, None, self.term(wanted.result, names, size))
        name = self.name()
        body = self.term(wanted.result, bound(names, name, wanted.parameter), size)
        return Lambda(name, wanted.parameter, body)

    def idiom(self, wanted: FunctionType, names: Names, size: int) -> Node:
        """What people write most: `x`, `2`, `x * 2` or `x[0] + x[1]`."""
        assert wanted.parameter is not None
        choices, name, result = self.choices, self.name(), wanted.result
        own = [p for p in paths_in({name: wanted.parameter}) if p.type_signature == result]
        operands = [*own[:2], self.leaf(result, {}), self.leaf(result, {})][:2]
        if len(own) == 1 and choices.chance(20):
            operands[1] = self.leaf(result, bound(names, name, wanted.parameter))
        uris = operators_on(result)
        uris += [uri for uri in uris if uri in self.hints.words] * 4
        if not uris or choices.chance(25):
            return Lambda(name, wanted.parameter, choices.one_of(operands))
        operands = operands[:: -1 if choices.chance(20) else 1]
        operator = Intrinsic(choices.one_of(uris), FunctionType([result, result], result))
        return Lambda(name, wanted.parameter, Call(operator, Struct(operands)))

    def forwarder(self, wanted: FunctionType, names: Names, size: int) -> Node:
        """`(x -> f(x))`, where `f` may use `x` too."""
        if wanted.parameter is None:
            return Lambda(None, None, Call(self.term(wanted, names, size - 2)))
        name = self.name()
        callee = self.term(wanted, bound(names, name, wanted.parameter), size - 2)
        return Lambda(name, wanted.parameter, Call(callee, Reference(name, wanted.parameter)))

    def block(self, wanted: Type, names: Names, size: int) -> Node:
        count = self.choices.weighted([(20, 1), (16, 2), (8, 3), (2, 0), (1, 5)])
        share = size // (count + 1)
        locals_, names = self.locals(count, wanted, names, share)
        return Block(locals_, self.term(wanted, names, share))

    def locals(
        self, count: int, wanted: Type, names: Names, size: int
    ) -> tuple[list[tuple[str, Node]], Names]:
        locals_: list[tuple[str, Node]] = []
        for _ in range(count):
            declared, uri = self._hinted_call(wanted) or (self.local_type(wanted, names), None)
            if locals_ and self.choices.chance(15):
                value = self.again(declared, names, size)
            else:
                value = self.term(declared, names, size, uri)
            updated = [name for name in sorted_free_names(value) if names[name] == declared]
            is_update = bool(updated) and self.choices.chance(30)  # As in `x = f(x)`.
            locals_.append((self.choices.one_of(updated) if is_update else self.name(), value))
            names = bound(names, locals_[-1][0], value.type_signature)
        return locals_, names

    def _hinted_call(self, wanted: Type) -> tuple[Type, str] | None:
        """At times a type and an operation for a local, if a rule looks for calls in a block."""
        uris = sorted(self.hints.words & self.recipes.keys()) if "Block" in self.hints.words else []
        if not uris or self.choices.chance(40):
            return None
        uri, member = self.choices.one_of(uris), self.data_type()
        options = [member, StructType([member, member])]
        if wanted.has_placement:
            options += [FederatedType(t, p) for t in options for p in (CLIENTS, SERVER)]
        return next(((each, uri) for each in options if self.recipes[uri].gives(each)), None)

    def called_lambda(self, wanted: Type, names: Names, size: int) -> Node:
        parameter = None if self.choices.chance(10) else self.local_type(wanted, names)
        function = self.function(FunctionType(parameter, wanted), names, size * 2 // 3)
        return Call(function, parameter and self.term(parameter, names, size // 3))

    def call(self, wanted: Type, names: Names, size: int) -> Node:
        """Mostly of a function that is in scope, or of a compiled one."""
        known = [
            path
            for path in paths_in(names)
            if isinstance(path.type_signature, FunctionType)
            and wanted.is_assignable_from(path.type_signature.result)
        ]
        if known and not self.choices.chance(20):
            function = self.choices.one_of(known)
        else:
            signature = FunctionType(self.near(wanted), wanted)
            function = self.term(signature, names, size // 2 if self.choices.chance(35) else 0)
        *parameter, _ = function.type_signature.children()
        return Call(function, *self.terms(parameter, names, size // 2))

    def selection(self, wanted: Type, names: Names, size: int) -> Node:
        choices = self.choices
        shape = random_values.struct_type(
            choices, lambda: self.data_type() if choices.chance(30) else wanted
        )
        fields = list(shape.elements) or [wanted]
        index = choices.below(len(fields))
        fields[index] = wanted
        source = self.term(StructType(fields, names=shape.names or None), names, size + 2)
        assert isinstance(source.type_signature, StructType)
        name = source.type_signature.names[index]
        return Selection(source, name if name and choices.chance(50) else index)

    def again(self, wanted: Type, names: Names, size: int) -> Node:
        """A subtree that is already in the program, where its names may now mean other things."""
        fitting = [
            node
            for node, there in self.made
            if wanted.is_assignable_from(node.type_signature)
            and all(names.get(name) == there[name] for name in sorted_free_names(node))
        ]
        return self.choices.one_of(fitting[::-1]) if fitting else self.leaf(wanted, names)


_Maker = Callable[[Terms, Any, Names, int], Node]


@cache_facts
def _options(
    wanted: Type, word: str | None, words: frozenset[str], ops: frozenset[str] | None, _: int
) -> list[tuple[int, _Maker]]:
    """The ways to make a `wanted`, with their weights. Those for `word`, if there are any."""
    options = _all_options(wanted, words, ops)
    options = [option for option in options if option[1] == word] or options
    return [(weight * (5 if key in words else 1), make) for weight, key, make in options]


@cache_facts
def _hinted_words(wanted: Type, words: frozenset[str], _: int) -> list[str]:
    return sorted(words.intersection(key for _, key, _ in _all_options(wanted, words, None)))


def _all_options(
    wanted: Type, words: frozenset[str], ops: frozenset[str] | None
) -> list[tuple[int, str, _Maker]]:
    options: list[tuple[int, str, _Maker]] = []
    match wanted:
        case StructType():
            options += [(30, "Struct", Terms.struct), (5, "Struct", Terms.respread)]
        case FunctionType():
            options += [(50, "Lambda", Terms.function), (8, "Lambda", Terms.forwarder)]
            options += [(20, "Lambda", Terms.idiom)] * (wanted.parameter is not None)
            options += [(80, "", Terms.leaf)] * (ops is not None)
            options += [(12, uri, _operator(uri)) for uri in operators_of_type(wanted)]
    options += [(8, "Block", Terms.block), (5, "Call", Terms.called_lambda)]
    options += [(4, "Call", Terms.call), (4, "Selection", Terms.selection), (2, "", Terms.again)]
    options += [(2, key, Terms.leaf) for key in ("Reference", "Literal", "CompiledComputation")]
    recipes = recipes_for(words).items()
    options += [(each.weight, uri, _call(each, uri)) for uri, each in recipes if each.gives(wanted)]
    return options


def _call(recipe: Recipe | DerivedRecipe, uri: str) -> _Maker:
    return lambda terms, wanted, names, size: recipe.maker(uri, terms)(wanted, names, size)


def _op(uri: str) -> _Maker:
    def make(terms: Terms, wanted: TensorType, names: Names, size: int) -> Node:
        operands = terms.terms([wanted] * (operands_for(uri, wanted) or 0), names, size)
        return call_giving(uri, wanted, operands)

    return make


def _operator(uri: str) -> _Maker:
    return lambda _, wanted, names, size: Intrinsic(uri, wanted)


def bound(names: Names, name: str, declared: Type) -> Names:
    """`names` with one more, which comes last."""
    return {other: each for other, each in names.items() if other != name} | {name: declared}


def unplaced(names: Names) -> Names:
    return {name: declared for name, declared in names.items() if not declared.has_placement}


def paths_in(names: Names) -> list[Node]:
    """Each name, and each field and field of a field of those that are structs."""
    return [path for name, declared in names.items() for path in _paths_from(name, declared)]


@cache_facts
def _paths_from(name: str, declared: Type) -> list[Node]:
    paths: list[Node] = []
    level: list[Node] = [Reference(name, declared)]
    for _ in range(3):
        paths += level
        structs = [path for path in level if isinstance(path.type_signature, StructType)]
        level = [Selection(s, i) for s in structs for i in range(len(s.type_signature.children()))]
    return paths
