"""Edits that change the types of a whole program, and keep it well typed if they can."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from regraft.ast import (
    CompiledComputation,
    FunctionType,
    Intrinsic,
    Lambda,
    Literal,
    Node,
    Reference,
    Selection,
    Struct,
    StructType,
    TensorType,
    Type,
)
from regraft.ast.intrinsics.definitions import signature_for
from regraft.ast.intrinsics.graph_ops import is_op
from regraft.ast.names.fresh import FreshNames
from regraft.ast.values.dtypes import DType, kind_of
from regraft.ast.walking.walk import Walk
from regraft.errors import InvalidValueError
from regraft.rewrite import walk
from regraft.testing.generate import stand_ins
from regraft.testing.generate.edits import closed, plain_terms
from regraft.testing.generate.graphs import like
from regraft.testing.generate.ops.calls import op_call, settings_of
from regraft.testing.generate.recipes import INT32
from regraft.testing.generate.subterms import with_refitted_children
from regraft.testing.generate.terms import Terms


def retyped(program: Node, old: Type, new: Type, terms: Terms) -> Node:
    """The program with `new` wherever it had the type `old`."""
    return _Retyping(old, new, terms).run(program)


def with_dtypes(term: Node, dtypes: dict[Node, DType]) -> Node:
    """A program around the term, in which some tensors are literals or inputs of other dtypes."""
    changes, names = {}, FreshNames(term)
    for old, dtype in dtypes.items():
        assert isinstance(old.type_signature, TensorType)
        declared = TensorType(dtype, old.type_signature.shape)
        new = literal_like(old.value, declared) if isinstance(old, Literal) else None
        changes[old] = new or Reference(names.make("u"), declared)
    return closed(_Refitting(changes).run(term))


def recast(program: Node, old: DType, new: DType) -> Node:
    """The program with the dtype `new` for `old`, in tensors of any shape and in attributes."""
    return _Recasting(program, old, new).run(program)


def resized(program: Node, old: int | None, new: int) -> Node:
    """The program with the size `new` in every shape that had `old`, as its ops need."""

    def change(declared: TensorType) -> TensorType:
        sizes = declared.shape and [new if size == old else size for size in declared.shape]
        return TensorType(declared.dtype, sizes)

    return _Resizing(program, change).run(program)


def without_axis(program: Node, axis: int) -> Node:
    def change(declared: TensorType) -> TensorType:
        sizes = declared.shape
        return TensorType(declared.dtype, sizes and sizes[:axis] + sizes[axis + 1 :])

    return _Resizing(program, change).run(program)


def with_sizes_hidden(program: Node, hides_settings: bool) -> Node:
    """The same values, but no name tells the sizes of its own, so that unlike shapes look alike.

    With `hides_settings`, no op is told its axes or its shape by a literal either.
    """
    return _Hiding(program, hides_settings).run(program)


def with_fields(
    program: Node, struct: StructType, fields: Sequence[int | Type], terms: Terms
) -> Node:
    """The program with other fields in each struct of a type: old ones by index, new ones by type.

    Nothing may select a field that is left out.
    """
    return _Reshaping(struct, fields, terms).run(program)


def nested(program: Node, struct: StructType, index: int, terms: Terms) -> Node:
    """The program with each struct of a type, placed or not, as field `index` of a pair of them."""
    return _Nesting(struct, index, terms).run(program)


class _Refitting(Walk):
    def __init__(self, changes: dict[Node, Node]) -> None:
        super().__init__()
        self.changes = changes

    def leave(self, node: Node, entered: Node, results: list[Node] | None, mark: int) -> Node:
        return self.changes.get(node) or with_refitted_children(node, results)


class _Hiding(Walk):
    def __init__(self, program: Node, hides_settings: bool) -> None:
        super().__init__()
        calls = walk(program) if hides_settings else ()
        self.settings = {id(x) for each in calls for x in settings_of(each, attributes=False)}

    def leave(self, node: Node, entered: Node, results: list[Node] | None, mark: int) -> Node:
        if isinstance(node, Reference) and node.type_signature.has_values:
            return Reference(node.name, _without_sizes(node.type_signature))
        if isinstance(node, Literal) and id(node) in self.settings:
            return op_call("tf.Snapshot", node)
        return with_refitted_children(node, results)


def _without_sizes(declared: Type) -> Type:
    if isinstance(declared, TensorType):
        return TensorType(declared.dtype, declared.shape and [None] * len(declared.shape))
    return declared.with_children([_without_sizes(each) for each in declared.children()])


class _Retyping(Walk):
    def __init__(self, old: Type, new: Type, terms: Terms) -> None:
        super().__init__()
        self.old, self.new, self.terms = old, new, terms
        self._literals: dict[Node, Node] = {}  # Those that were equal stay so.

    def changed(self, declared: Type) -> Type:
        if declared == self.old or not declared.children():
            return self.new if declared == self.old else declared
        return declared.with_children([self.changed(part) for part in declared.children()])

    def leave(self, node: Node, entered: Node, results: list[Node] | None, mark: int) -> Node:
        node = with_refitted_children(node, results)
        declared = self.changed(node.type_signature)
        match node:
            case Intrinsic(uri) if is_op(uri):  # Its call infers it again.
                return node
            case Intrinsic("generic_divide"):  # A quotient of integers is no integer.
                return Intrinsic(node.uri, signature_for(node.uri, declared.children()[0]))
            case Reference(label) | Intrinsic(label):
                return type(node)(label, declared)
            case Lambda(name, Type() as parameter, _):
                return Lambda(name, self.changed(parameter), node.result)
            case CompiledComputation(stand_ins.RUNTIME) if isinstance(declared, FunctionType):
                return stand_ins.stand_in(node.name, declared)
            case CompiledComputation() if isinstance(declared, FunctionType):
                return node if declared == node.type_signature else like(node, declared) or node
            case Literal(value) if declared != node.type_signature:
                new = literal_like(value, declared) or self.terms.leaf(declared, {})
                return self._literals.setdefault(node, new)
        return node


class _Resizing(_Retyping):
    """The settings of ops stay as they are, and the other literals keep their first items."""

    def __init__(self, program: Node, change: Callable[[TensorType], TensorType]) -> None:
        super().__init__(INT32, INT32, plain_terms())
        self.change = change
        self.settings = {id(x) for each in walk(program) for x in settings_of(each)}

    def changed(self, declared: Type) -> Type:
        return (
            self.change(declared) if isinstance(declared, TensorType) else super().changed(declared)
        )

    def leave(self, node: Node, entered: Node, results: list[Node] | None, mark: int) -> Node:
        if not isinstance(node, Literal):
            return super().leave(node, entered, results, mark)
        if id(node) in self.settings or not np.ndim(node.value):
            return node
        assert isinstance(node.type_signature, TensorType)
        declared = self.change(TensorType(node.type_signature.dtype, node.value.shape))
        return Literal(np.resize(node.value, [x or 0 for x in declared.shape or ()])[()], declared)


class _Recasting(_Resizing):
    def __init__(self, program: Node, old: DType, new: DType) -> None:
        super().__init__(program, lambda t: TensorType(new if t.dtype == old else t.dtype, t.shape))
        self.names = {old.name.encode(): new.name.encode()}

    def leave(self, node: Node, entered: Node, results: list[Node] | None, mark: int) -> Node:
        if not isinstance(node, Literal) or id(node) not in self.settings:
            return _Retyping.leave(self, node, entered, results, mark)
        name = self.names.get(node.value) if isinstance(node.value, bytes) else None
        return node if name is None else Literal(name, node.type_signature)


class _Reshaping(_Retyping):
    def __init__(self, struct: StructType, fields: Sequence[int | Type], terms: Terms) -> None:
        self.fields = fields
        self.names = [struct.names[each] if isinstance(each, int) else None for each in fields]
        types = [struct[each] if isinstance(each, int) else each for each in fields]
        super().__init__(struct, StructType(types, names=self.names), terms)

    def leave(self, node: Node, entered: Node, results: list[Node] | None, mark: int) -> Node:
        children = results or node.children()
        match node:
            case Struct() if node.type_signature == self.old:
                elements = (
                    children[each] if isinstance(each, int) else self.terms.leaf(each, {})
                    for each in self.fields
                )
                return Struct(elements, names=self.names)
            case Selection(source, index) if source.type_signature == self.old:
                if index not in self.fields:
                    raise InvalidValueError("the field is in use")
                return Selection(children[0], node.name or self.fields.index(index))
        return super().leave(node, entered, results, mark)


class _Nesting(_Retyping):
    def __init__(self, struct: StructType, index: int, terms: Terms) -> None:
        self.index = index
        super().__init__(struct, StructType([struct, struct]), terms)

    def leave(self, node: Node, entered: Node, results: list[Node] | None, mark: int) -> Node:
        children = results or node.children()
        match node:
            case Struct() if self._is_old(node.type_signature):
                inner = node.with_children(children)
                pair = [inner, self.terms.leaf(inner.type_signature, {})]
                return Struct(pair[::-1] if self.index else pair)
            case Selection(source, index) if self._is_old(source.type_signature):
                return Selection(Selection(children[0], self.index), index)
        return super().leave(node, entered, results, mark)

    def changed(self, declared: Type) -> Type:
        return StructType([declared] * 2) if self._is_old(declared) else super().changed(declared)

    def _is_old(self, declared: Type) -> bool:
        if not isinstance(declared, StructType):
            return False
        fields = [getattr(each, "member", each) for each in declared.elements]
        return fields == list(self.old.children())


def literal_like(value: Any, declared: Type) -> Node | None:
    """Rules look for small numbers, so those keep their value when their type changes."""
    if isinstance(declared, StructType):
        fields = [literal_like(value, each) for each in declared.elements]
        whole = [each for each in fields if each is not None]
        return Struct(whole, names=declared.names) if len(whole) == len(fields) else None
    if not isinstance(declared, TensorType) or isinstance(value, bytes) or not np.size(value):
        return None
    item, kind = np.ravel(value)[0], kind_of(declared.dtype)
    if value.dtype == object or kind_of(value.dtype) not in ("integer", "float"):
        return None
    is_whole = float(item) in range(0 if declared.dtype.kind == "u" else -100, 101)
    if kind not in ("float", "complex") and not (kind == "integer" and is_whole):
        return None
    shape = [2 if size is None else size for size in declared.shape or ()]
    with np.errstate(all="ignore"):
        return Literal(np.full(shape, float(item)).astype(declared.dtype)[()], declared)
