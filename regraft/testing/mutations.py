"""Changing a program near a place where a rule was tried, in the ways that catch rules out."""

from collections.abc import Callable

from regraft.ast import (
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
    Type,
    call_intrinsic,
    free_names,
    substitute,
)
from regraft.ast.bindings import bound_names
from regraft.ast.term import distinct
from regraft.testing import data
from regraft.testing.choices import Choices
from regraft.testing.edits import attempted, closed, replaced_everywhere, retyped
from regraft.testing.generators import shown
from regraft.testing.recipes import INT32, RECIPES
from regraft.testing.sites import Site, sites
from regraft.testing.stand_ins import DRAW, stand_in
from regraft.testing.terms import NAMES, Hints, Terms, bound, paths_in


def mutated(program: Node, place: tuple[int, ...], choices: Choices, hints: Hints) -> Node | None:
    mutator = _Mutator(program, place, choices, hints)
    for _ in range(8):
        edit = choices.weighted(_EDITS)
        result = attempted(lambda: edit(mutator))  # noqa: B023
        if result is not None and result != program:
            return result
    return None


class _Mutator:
    """Each edit gives a whole program, or None where it does not apply."""

    def __init__(
        self, program: Node, place: tuple[int, ...], choices: Choices, hints: Hints
    ) -> None:
        self.program, self.choices = program, choices
        self.sites = sites(program)
        self.focus = [site for site in self.sites if site.path == place[: len(site.path)]][-1]
        types = (part for part in distinct(program) if isinstance(part, Type) and part.size <= 4)
        self.terms = Terms(
            choices, [*dict.fromkeys(each for each in types if each.is_data)] or [INT32], hints
        )
        self.terms.made = [(site.node, site.names) for site in self.sites if site.node.size <= 12]
        self.words = sorted(hints.words)
        self.inside = self.below(self.focus)
        used = free_names(self.focus.node)
        self.definitions = [
            inner
            for site in self.sites
            if site.parent and self.is_above(site.parent, self.focus) and _local_name(site) in used
            for inner in self.below(site)
        ]

    def is_above(self, outer: Site, inner: Site) -> bool:
        return inner.path[: len(outer.path)] == outer.path

    def below(self, top: Site) -> list[Site]:
        return [site for site in self.sites if self.is_above(top, site)]

    def near(self, suits: Callable[[Node], bool] = lambda _: True) -> Site:
        """Mostly within the focus, then in the definitions that it uses, then anywhere."""
        groups = [(6, self.inside[1:]), (3, self.definitions), (2, self.sites[1:])]
        fitting = [(weight, [s for s in group if suits(s.node)]) for weight, group in groups]
        fitting = [(weight, group) for weight, group in fitting if group]
        return self.choices.one_of(self.choices.weighted(fitting)) if fitting else self.focus

    def above(self, site: Site) -> Site:
        while (
            site.parent is not None and site.parent.parent is not None and self.choices.chance(60)
        ):
            site = site.parent
        return site

    def new_term(self, declared: Type, site: Site) -> Node:
        word = self.choices.one_of(self.words) if self.words and self.choices.chance(50) else None
        return self.terms.term(declared, site.names, self.choices.one_of((1, 3, 5, 8)), word)

    def regrow(self) -> Node | None:
        site = self.near()
        return site.replaced(self.new_term(site.node.type_signature, site))

    def regrow_twins(self) -> Node | None:
        """Keeps equal subterms equal."""
        site = self.near()
        new = self.new_term(site.node.type_signature, site)
        return replaced_everywhere(self.program, site.node, new)

    def use_what_is_bound(self) -> Node | None:
        """Makes the body of a binder depend on the names that it binds."""
        binder = self.near_binder()
        body = next((site for site in self.sites[::-1] if site.parent is binder), binder)
        names = {name: body.names[name] for name in bound_names(binder.node)}
        uses = [
            Reference(name, declared) for name, declared in names.items() if self.choices.chance(70)
        ]
        return self.combine(body, Struct(uses * self.choices.one_of((1, 1, 2))))

    def near_binder(self) -> Site:
        if bound_names(self.focus.node) and self.choices.chance(60):
            return self.focus
        return self.near(lambda node: bool(bound_names(node)))

    def use_a_name(self) -> Node | None:
        site = self.near()
        wanted = site.node.type_signature
        paths = [p for p in paths_in(site.names) if wanted.is_assignable_from(p.type_signature)]
        if paths or not site.names:
            return site.replaced(self.choices.one_of(paths)) if paths else None
        return self.combine(site, self.choices.one_of(paths_in(site.names)))

    def also_use_a_name(self) -> Node | None:
        site = self.near()
        return self.combine(site, self.choices.one_of(paths_in(site.names))) if site.names else None

    def combine(self, site: Site, other: Node) -> Node | None:
        """Makes the value at `site` depend on `other` too."""
        declared = site.node.type_signature
        if other.type_signature.has_function:
            other = shown(self.terms, other, site.names)
        if not declared.is_data or not other.type_signature.is_data:
            return None
        pair = Struct([site.node, other])
        return site.replaced(Call(stand_in("h", FunctionType(pair.type_signature, declared)), pair))

    def draw(self) -> Node | None:
        site = self.near()
        match declared := site.node.type_signature:
            case FunctionType() if all(
                part.is_data for part in declared.children()
            ) and self.choices.chance(60):
                return site.replaced(stand_in(DRAW, declared))
            case FunctionType(parameter, result) if result.is_data:
                # This one draws when it is made, not when it is called.
                name = self.choices.one_of(NAMES)
                function = Lambda(parameter and "v", parameter, Reference(name, result))
                return site.replaced(Block([(name, _draw(result))], function))
            case FederatedType(member, placement, all_equal):
                if all_equal or self.choices.chance(30):
                    return site.replaced(
                        call_intrinsic(f"federated_value_at_{placement.uri}", _draw(member))
                    )
                thunk = stand_in(DRAW, FunctionType(None, member))
                return site.replaced(call_intrinsic("federated_eval_at_clients", thunk))
        return site.replaced(_draw(declared)) if declared.is_data else None

    def copy(self) -> Node | None:
        """Makes two subterms the same."""
        site = self.near(lambda node: not isinstance(node, Intrinsic))
        wanted = site.node.type_signature
        source = self.near(lambda n: n != site.node and wanted.is_assignable_from(n.type_signature))
        return site.replaced(source.node)

    def bind_outside(self) -> Node | None:
        """Moves a subterm, or a new one, into a local further out, as tracing would."""
        site = self.near(lambda node: not isinstance(node, Intrinsic) or self.choices.chance(10))
        outer = self.above(self.focus if self.is_above(self.focus, site) else site)
        declared, name = site.node.type_signature, self.choices.one_of((*NAMES, "a", "b", "c"))
        value = site.node if self.choices.chance(70) else self.new_term(declared, outer)
        body = site.replaced(Reference(name, declared), up_to=outer)
        if isinstance(body, Block) and self.choices.chance(60):
            return outer.replaced(Block([(name, value), *body.locals], body.result))
        return outer.replaced(Block([(name, value)], body))

    def rebind(self) -> Node | None:
        """Gives a name that is in scope another value, just before a subterm."""
        site = self.above(self.focus) if self.choices.chance(50) else self.near()
        names = (
            site.names | {self.choices.one_of(NAMES): self.terms.data_type()}
            if not site.names or self.choices.chance(15)
            else site.names
        )
        name = self.choices.one_of(list(names))
        value = self.terms.term(names[name], site.names, self.choices.one_of((1, 1, 4)))
        if isinstance(site.node, Block) and self.choices.chance(70):
            locals_ = list(site.node.locals)
            locals_.insert(self.choices.below(len(locals_) + 1), (name, value))
            return site.replaced(Block(locals_, site.node.result))
        if self.choices.chance(30):
            return site.replaced(Call(Lambda(name, names[name], site.node), value))
        return site.replaced(Block([(name, value)], site.node))

    def rename(self) -> Node | None:
        """Gives a binder the name of another, whatever that captures."""
        site = self.near_binder()
        used = sorted(free_names(site.node) | free_names(self.focus.node))
        new = self.choices.one_of([*used * 4, *site.names, *NAMES[:3]])
        match site.node:
            case Lambda(str() as name, Type() as parameter, body):
                return site.replaced(Lambda(new, parameter, _renamed(body, name, new, parameter)))
            case Block(locals_, result) if locals_:
                index = self.choices.below(len(locals_))
                name, value = locals_[index]
                rest = _renamed(
                    Block(locals_[index + 1 :], result), name, new, value.type_signature
                )
                assert isinstance(rest, Block)
                return site.replaced(
                    Block([*locals_[:index], (new, value), *rest.locals], rest.result)
                )
        return None

    def repeat_a_local(self) -> Node | None:
        site = (
            self.near(lambda node: isinstance(node, Block))
            if self.choices.chance(40)
            else self.focus
        )
        if not isinstance(site.node, Block) or not site.node.locals:
            return None
        locals_, name = list(site.node.locals), self.choices.one_of(NAMES)
        index = self.choices.below(len(locals_))
        locals_.insert(
            index + 1 + self.choices.below(len(locals_) - index), (name, locals_[index][1])
        )
        return site.replaced(Block(locals_, site.node.result))

    def observe(self) -> Node | None:
        """Puts more names into the program's result, so that they are used again, and seen."""
        spine = [site for site in self.sites[1:] if _is_result(site)]
        if not spine:
            return None
        site = self.choices.one_of(spine + spine[-1:] * 2)
        paths = paths_in(site.names) if site.names else []
        others = [
            self.choices.one_of(paths) for _ in range(self.choices.one_of((1, 1, 2))) if paths
        ]
        parts = [site.node, *(shown(self.terms, other, {}) for other in others)]
        return site.replaced(Struct(parts[:: self.choices.one_of((1, -1))]))

    def delay(self) -> Node | None:
        """Puts a subterm under a lambda that is called more than once."""
        site = self.above(self.focus) if self.choices.chance(50) else self.near()
        declared, name = site.node.type_signature, self.choices.one_of(NAMES)
        if not declared.is_data:
            return None
        if _is_result(site) and self.choices.chance(40):
            return site.replaced(
                call_intrinsic("federated_eval_at_clients", Lambda(None, None, site.node))
            )
        parameter = site.names.get(name, INT32)
        function = Lambda(name, parameter, site.node)
        callee, names = (
            Reference("f", function.type_signature),
            bound(site.names, "f", function.type_signature),
        )
        calls = Struct([Call(callee, self.terms.leaf(parameter, names)) for _ in range(2)])
        joined = Call(stand_in("g", FunctionType(calls.type_signature, declared)), calls)
        return site.replaced(Block([("f", function)], joined))

    def vary(self) -> Node | None:
        """The same node with another index, order, value, field names or intrinsic."""
        site = self.focus if self.choices.chance(25) else self.near()
        match site.node:
            case Selection(source, _):
                index = self.choices.below(len(source.type_signature.children()))
                return site.replaced(Selection(source, index))
            case Struct(elements) if self.choices.chance(50):
                return site.replaced(Struct(elements[::-1], names=site.node.names))
            case Struct(elements):
                more = [*elements, self.terms.leaf(self.terms.data_type(), site.names)]
                chosen = more if self.choices.chance(50) else more[:-1]
                return site.replaced(
                    Struct(
                        chosen,
                        names=list("abcdefgh"[: len(chosen)]) if self.choices.chance(50) else None,
                    )
                )
            case Literal():
                return site.replaced(self.terms.leaf(site.node.type_signature, {}))
            case Call(Intrinsic(), Node() as argument):
                uri = self.choices.one_of([w for w in self.words * 8 if w in RECIPES] + [*RECIPES])
                return site.replaced(call_intrinsic(uri, argument))
        return None

    def retype(self) -> Node | None:
        old = self.choices.one_of(self.terms.palette)
        new = data.tensor_type(self.choices)
        if self.choices.chance(25):
            new = self.choices.one_of(
                [StructType([old, old]), StructType({"a": old, "b": old}), SequenceType(INT32)]
            )
        return retyped(self.program, old, new, self.terms)

    def prune(self) -> Node | None:
        site = self.near(lambda node: node.height > 1)
        return site.replaced(self.choices.one_of(self.below(site)).node)

    def isolate(self) -> Node | None:
        """Drops the surroundings, which may be hiding the value."""
        return closed(self.above(self.focus).node)


def _draw(declared: Type) -> Node:
    return Call(stand_in(DRAW, FunctionType(None, declared)))


def _renamed(node: Node, old: str, new: str, declared: Type) -> Node:
    return substitute(node, {old: Reference(new, declared)})


def _local_name(site: Site) -> str | None:
    block = site.parent and site.parent.node
    return (*block.names, None)[site.path[-1]] if isinstance(block, Block) else None


def _is_result(site: Site) -> bool:
    """Whether the node's value is the program's result, so that its type can be anything."""
    while site.parent is not None and site.parent.parent is not None:
        if not isinstance(site.parent.node, Block) or _local_name(site) is not None:
            return False
        site = site.parent
    return site.parent is not None and isinstance(site.parent.node, Lambda)


_EDITS: list[tuple[int, Callable[[_Mutator], Node | None]]] = [
    (20, _Mutator.regrow),
    (4, _Mutator.regrow_twins),
    (8, _Mutator.use_what_is_bound),
    (8, _Mutator.use_a_name),
    (6, _Mutator.also_use_a_name),
    (12, _Mutator.draw),
    (7, _Mutator.copy),
    (8, _Mutator.bind_outside),
    (8, _Mutator.rebind),
    (8, _Mutator.rename),
    (4, _Mutator.repeat_a_local),
    (6, _Mutator.observe),
    (3, _Mutator.delay),
    (10, _Mutator.vary),
    (4, _Mutator.retype),
    (4, _Mutator.prune),
    (4, _Mutator.isolate),
]
