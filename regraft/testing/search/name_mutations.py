"""The mutations that bind, use, shadow and capture names."""

from regraft.ast import (
    Block,
    Call,
    FunctionType,
    Intrinsic,
    Lambda,
    Node,
    Reference,
    Struct,
    Type,
    call_intrinsic,
    free_names,
    substitute,
)
from regraft.ast.names.binding import bound_names
from regraft.testing.generate.edits import (
    combined,
    conflated,
    exposed,
    replaced_everywhere,
)
from regraft.testing.generate.generators import shown
from regraft.testing.generate.recipes import INT32
from regraft.testing.generate.stand_ins import stand_in
from regraft.testing.generate.subterms import Subterm
from regraft.testing.generate.terms import NAMES, bound, paths_in
from regraft.testing.search.neighbourhood import Neighbourhood, is_result


class NameEdits(Neighbourhood):
    """Each edit gives a whole program, or None where it does not apply."""

    def use_what_is_bound(self) -> Node | None:
        """Makes the body of a binder depend on the names that it binds."""
        binder = self.near_binder()
        body = next(
            (subterm for subterm in self.subterms[::-1] if subterm.parent is binder), binder
        )
        names = {name: body.names[name] for name in bound_names(binder.node)}
        uses = [
            Reference(name, declared) for name, declared in names.items() if self.choices.chance(70)
        ]
        return self.combine(body, Struct(uses * self.choices.one_of((1, 1, 2))))

    def use_a_name(self) -> Node | None:
        subterm = self.near()
        wanted = subterm.node.type_signature
        paths = [p for p in paths_in(subterm.names) if wanted.is_assignable_from(p.type_signature)]
        if paths or not subterm.names:
            return subterm.replaced(self.choices.one_of(paths)) if paths else None
        return self.combine(subterm, self.choices.one_of(paths_in(subterm.names)))

    def use_an_outsider(self) -> Node | None:
        """Makes one reference mean something else, in case a rule takes any name for another."""
        subterm = self.near(lambda node: isinstance(node, Reference))
        outer = self.above(self.focus if self.is_above(self.focus, subterm) else subterm)
        declared, name = subterm.node.type_signature, self.choices.one_of(("u", "v"))
        body = subterm.replaced(Reference(name, declared), up_to=outer)
        return outer.replaced(Block([(name, self.new_term(declared, outer))], body))

    def also_use_a_name(self) -> Node | None:
        subterm = self.near()
        return (
            self.combine(subterm, self.choices.one_of(paths_in(subterm.names)))
            if subterm.names
            else None
        )

    def combine(self, subterm: Subterm, other: Node) -> Node | None:
        """Makes the value at `subterm` depend on `other` too."""
        if other.type_signature.has_function:
            other = shown(self.terms, other, subterm.names)
        both = combined(subterm.node, other)
        return None if both is None else subterm.replaced(both)

    def bind_outside(self) -> Node | None:
        """Moves a subterm, or a new one, into a local further out, as tracing would."""
        subterm = self.near(lambda node: not isinstance(node, Intrinsic) or self.choices.chance(10))
        outer = self.above(self.focus if self.is_above(self.focus, subterm) else subterm)
        declared, name = subterm.node.type_signature, self.choices.one_of((*NAMES, "a", "b", "c"))
        value = subterm.node if self.choices.chance(70) else self.new_term(declared, outer)
        body = subterm.replaced(Reference(name, declared), up_to=outer)
        if isinstance(body, Block) and self.choices.chance(60):
            return outer.replaced(Block([(name, value), *body.locals], body.result))
        return outer.replaced(Block([(name, value)], body))

    def rebind(self) -> Node | None:
        """Gives a name that is in scope another value, just before a subterm."""
        subterm = self.above(self.focus) if self.choices.chance(50) else self.near()
        names = (
            subterm.names | {self.terms.name(): self.terms.data_type()}
            if not subterm.names or self.choices.chance(15)
            else subterm.names
        )
        used = [name for name in names if name in free_names(self.focus.node)]
        name = self.choices.one_of([*names, *used * 3])
        others = {other: each for other, each in subterm.names.items() if other != name}
        size = self.choices.one_of((1, 1, 4))
        value = self.terms.term(names[name], others if size == 1 else subterm.names, size)
        if isinstance(subterm.node, Block) and self.choices.chance(70):
            locals_ = list(subterm.node.locals)
            locals_.insert(self.choices.below(len(locals_) + 1), (name, value))
            return subterm.replaced(Block(locals_, subterm.node.result))
        if self.choices.chance(30):
            return subterm.replaced(Call(Lambda(name, names[name], subterm.node), value))
        return subterm.replaced(Block([(name, value)], subterm.node))

    def rebind_before_a_use(self) -> Node | None:
        """Between a definition and its use, gives another value to a name that it depends on."""
        uses = [(subterm, self.definition_of(subterm)) for subterm in self.inside]
        options = [(use, d, name) for use, d in uses if d for name in sorted(free_names(d.node))]
        if not options:
            return None
        subterm, definition, name = self.choices.one_of(options)
        while (
            subterm.parent
            and self.choices.chance(70)
            and not self.is_above(subterm.parent, definition)
        ):
            subterm = subterm.parent
        local = name, self.terms.leaf(definition.names[name], {})
        if (
            subterm.parent
            and isinstance(block := subterm.parent.node, Block)
            and self.choices.chance(70)
        ):
            earlier, later = block.locals[: subterm.path[-1]], block.locals[subterm.path[-1] :]
            return subterm.parent.replaced(Block([*earlier, local, *later], block.result))
        if self.choices.chance(40):
            return subterm.replaced(
                Call(Lambda(name, definition.names[name], subterm.node), local[1])
            )
        return subterm.replaced(Block([local], subterm.node))

    def rename(self) -> Node | None:
        """Gives a binder the name of another, whatever that captures."""
        subterm = self.near_binder()
        used = sorted(free_names(subterm.node) | free_names(self.focus.node))
        new = self.choices.one_of(
            [*used * 4, *subterm.names, *NAMES[:3], *self.terms.hints.names * 3]
        )
        match subterm.node:
            case Lambda(str() as name, Type() as parameter, body):
                return subterm.replaced(
                    Lambda(new, parameter, _renamed(body, name, new, parameter))
                )
            case Block(locals_, result) if locals_:
                index = self.choices.below(len(locals_))
                name, value = locals_[index]
                rest = _renamed(
                    Block(locals_[index + 1 :], result), name, new, value.type_signature
                )
                assert isinstance(rest, Block)
                return subterm.replaced(
                    Block([*locals_[:index], (new, value), *rest.locals], rest.result)
                )
        return None

    def unbind(self) -> Node | None:
        """Gives a parameter another name, so that its uses, unchanged, mean something outside."""
        subterm = self.near(lambda node: isinstance(node, Lambda))
        match subterm.node:
            case Lambda(str() as name, Type() as parameter, body) if subterm in self.inside:
                other = Lambda(self.choices.one_of(("u", "v")), parameter, body)
                whole = subterm.replaced(other, up_to=self.focus)
                return self.focus.replaced(Block([(name, self.terms.leaf(parameter, {}))], whole))
        return None

    def collide(self) -> Node | None:
        """Takes a term on its own, and makes a name that it binds stand for something else too."""
        top = self.focus if self.choices.chance(60) else self.above(self.focus)
        inside = self.below(top)[1:]
        collisions = [
            (Reference(name, subterm.names[name]), other.node)
            for subterm in inside
            for name in bound_names((subterm.parent or subterm).node)
            for other in inside
            if other.node.type_signature == subterm.names.get(name)
        ]
        if not collisions:
            return None
        use, other = self.choices.one_of(collisions)
        if isinstance(other, Reference) and other.name != use.name:
            return exposed(conflated(top.node, other.name, use.name))
        declared = use.type_signature
        is_wrapped = declared.is_data and self.choices.chance(50)
        new = Call(stand_in("f", FunctionType(declared, declared)), use) if is_wrapped else use
        return exposed(replaced_everywhere(top.node, other, new))

    def repeat_a_local(self) -> Node | None:
        subterm = (
            self.near(lambda node: isinstance(node, Block))
            if not isinstance(self.focus.node, Block) or self.choices.chance(40)
            else self.focus
        )
        if not isinstance(subterm.node, Block) or not subterm.node.locals:
            return None
        locals_, name = list(subterm.node.locals), self.terms.name()
        index = self.choices.below(len(locals_))
        value, at = locals_[index][1], index + 1 + self.choices.below(len(locals_) - index)
        locals_.insert(at, (name, value))
        if free_names(value) and self.choices.chance(50):  # It then means something else.
            names = next(each.names for each in self.subterms if each.node is value)
            used = self.choices.one_of(sorted(free_names(value)))
            locals_.insert(at, (used, self.terms.leaf(names[used], {})))
        block = Block(locals_, subterm.node.result)
        result = combined(block.result, Reference(name, value.type_signature))
        return subterm.replaced(
            Block(locals_, result) if result is not None and self.choices.chance(80) else block
        )

    def observe(self) -> Node | None:
        """Puts more names into the program's result, so that they are used again, and seen."""
        spine = [subterm for subterm in self.subterms[1:] if is_result(subterm)]
        if not spine:
            return None
        subterm = self.choices.one_of(spine + spine[-1:] * 2)
        paths = paths_in(subterm.names) if subterm.names else []
        others = [
            self.choices.one_of(paths) for _ in range(self.choices.one_of((1, 1, 2))) if paths
        ]
        parts = [subterm.node, *(shown(self.terms, other, {}) for other in others)]
        return subterm.replaced(Struct(parts[:: self.choices.one_of((1, -1))]))

    def delay(self) -> Node | None:
        """Puts a subterm under a lambda that is called more than once."""
        subterm = self.above(self.focus) if self.choices.chance(50) else self.near()
        declared, name = subterm.node.type_signature, self.terms.name()
        if not declared.is_data:
            return None
        if is_result(subterm) and self.choices.chance(40):
            return subterm.replaced(
                call_intrinsic("federated_eval_at_clients", Lambda(None, None, subterm.node))
            )
        parameter = subterm.names.get(name, INT32)
        function = Lambda(name, parameter, subterm.node)
        callee, names = (
            Reference("f", function.type_signature),
            bound(subterm.names, "f", function.type_signature),
        )
        calls = Struct([Call(callee, self.terms.leaf(parameter, names)) for _ in range(2)])
        joined = Call(stand_in("g", FunctionType(calls.type_signature, declared)), calls)
        return subterm.replaced(Block([("f", function)], joined))


def _renamed(node: Node, old: str, new: str, declared: Type) -> Node:
    return substitute(node, {old: Reference(new, declared)})
