"""Choosing dtypes, shapes and settings at which TensorFlow runs the ops of a pattern.

It goes by trial and error, from the inside out. A call is kept if shape inference accepts it and
its kernel runs on sample values, since the registry allows dtypes for which there is no kernel.
"""

import contextlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regraft.ast import Call, Intrinsic, Literal, Node, Reference, Selection, Struct, TensorType
from regraft.ast.intrinsics.graph_ops import is_op
from regraft.ast.runtimes.registry import graph_runtime
from regraft.ast.values.dtypes import DTYPES, DType, kind_of
from regraft.errors import RegraftError, TypeMismatchError
from regraft.rewrite.engine import patterns as forms
from regraft.rewrite.engine.patterns import Pattern, Symbol, symbol_of
from regraft.rewrite.laws.open_types import constant
from regraft.rewrite.laws.pattern_reading import KINDS
from regraft.testing.generate.choices import Choices
from regraft.testing.generate.ops.calls import READS_SHAPES, argument_from, is_sound, op_call
from regraft.testing.generate.ops.proposals import Sizes, attribute_setting, input_setting
from regraft.testing.generate.ops.ranks import RANKS, attribute_literal, ranks_of
from regraft.testing.generate.ops.schemas import Attribute, Input, schema_of
from regraft.testing.generate.random_values import ordinary_item, tensor_of

_TRIALS = 6  # For one call.
_TRIALS_IN_ALL = 40
_DTYPE_WEIGHTS = {"float32": 16, "int32": 8, "float64": 2, "int64": 2, "uint8": 2, "int8": 2}
_RARER_WEIGHTS = {"bool": 4}
_RANK_WEIGHTS = (3, 4, 8, 4, 2, 1)
# Many slips are well typed only where two sizes are equal, and others show only where none are.
_SIZES = ((2,), (3,), (2, 3), (1, 2, 3), (1, 2, 3, 4), (1, 1, 2), (3, 4, 5), (2, 3), (0, 1, 2))
_OPEN_SIZE = 2  # The size that a type may leave unknown, since most inputs then have this one.
_MOST_ITEMS = 2000


@dataclass(frozen=True)
class Sample:
    """A term, and a value for it. A `Reference` stands for any term of its type."""

    node: Node
    value: Any

    @property
    def tensor(self) -> "Sample":
        """Itself, or the first of a list."""
        is_list = isinstance(self.value, tuple)
        return Sample(Selection(self.node, 0), self.value[0]) if is_list else self

    @property
    def dtype(self) -> DType:
        declared = self.tensor.node.type_signature
        if not isinstance(declared, TensorType):
            raise TypeMismatchError("no op takes a list of lists")
        return declared.dtype

    @property
    def shape(self) -> Sizes:
        return tuple(np.shape(self.tensor.value))


@dataclass(frozen=True)
class _Wish:
    """What is likely to suit a place. In a setting, every leaf has to be a literal."""

    dtype: DType
    shape: Sizes
    is_literal: bool = False


def op_of(part: Pattern) -> str | None:
    """The URI of the op that a part of a pattern calls."""
    head = part.parts[0] if part.form == forms.CALL else part
    is_call = head is not part and head.form == forms.OPERATION and is_op(head.label)
    return head.label if is_call else None


class Solver:
    """`samples` has each call of an op and each of its inputs, by its variable if it is one.

    `meanings` are the parts that some variables must match.
    """

    def __init__(self, meanings: dict[Symbol, Pattern], choices: Choices) -> None:
        self.samples: dict[Pattern | Symbol, Sample] = {}
        self.meanings, self.choices = meanings, choices
        self._trials = _TRIALS_IN_ALL
        self._sizes = choices.one_of(_SIZES)
        self._opens_sizes = choices.chance(20)
        self._weights = _DTYPE_WEIGHTS if choices.chance(75) else _RARER_WEIGHTS
        self._usual = _Wish(self._dtype(tuple(DTYPES.values())), self._shape(RANKS))

    def solve(self, part: Pattern) -> None:
        """Raises `TypeMismatchError` if the choices lead nowhere."""
        part = self._meant(part)
        if op_of(part):
            self._sample(part, self._usual)
        else:
            for each in part.parts:
                self.solve(each)

    def _meant(self, part: Pattern) -> Pattern:
        while part.symbol in self.meanings:
            part = self.meanings[symbol_of(part)]
        return part

    def _known(self, part: Pattern) -> Sample | None:
        part = self._meant(part)
        return self.samples.get(part.symbol or part)

    def _sample(self, part: Pattern, wish: _Wish) -> Sample:
        part = self._meant(part)
        return self._known(part) or self._kept(part, self._new(part, wish))

    def _kept(self, part: Pattern, sample: Sample) -> Sample:
        self.samples[part.symbol or part] = sample
        return sample

    def _new(self, part: Pattern, wish: _Wish) -> Sample:
        if uri := op_of(part):
            return self._call(uri, part, wish)
        if part.form == forms.SELECTION and op_of(self._meant(part.parts[0])):
            source = self._sample(part.parts[0], wish)
            node = Selection(source.node, part.label)
            return Sample(node, source.value[node.index])
        if part.form == forms.EXACT and isinstance(part.label, Literal):
            value = part.label.value
            if part.declared is None and wish.dtype.kind == np.asarray(value).dtype.kind == "i":
                return _literal(value.astype(wish.dtype), wish.dtype)
            return Sample(part.label, value)
        if isinstance(part.declared, TensorType):
            sizes = wish.shape if part.declared.shape is None else part.declared.shape
            shape = tuple(self._size() if size is None else size for size in sizes)
            wish = replace(wish, dtype=part.declared.dtype, shape=shape)
        if part.form == forms.CONSTANT:
            literal = constant(part.label, TensorType(wish.dtype, wish.shape))
            assert isinstance(literal, Literal)
            return Sample(literal, literal.value)
        return self._leaf(wish, may_open=part.declared is None)

    def _leaf(self, wish: _Wish, may_open: bool = True) -> Sample:
        if np.prod(wish.shape) > _MOST_ITEMS:
            raise TypeMismatchError("the operand would be too large")
        value = tensor_of(lambda: ordinary_item(self.choices, wish.dtype), wish.dtype, wish.shape)
        if wish.is_literal:
            return _literal(value, wish.dtype)
        if kind_of(wish.dtype) == "integer":  # It may be a divisor, or an exponent.
            value = np.ones_like(value)[()]
        opens = may_open and self._opens_sizes
        shape = [None if opens and size == _OPEN_SIZE else size for size in wish.shape]
        return Sample(Reference("x", TensorType(wish.dtype, shape)), value)

    # Calls

    def _call(self, uri: str, part: Pattern, wish: _Wish) -> Sample:
        before = self.samples
        for _ in range(_TRIALS if schema_of(uri) else 0):
            self._trials -= 1
            if self._trials < 0:
                break
            self.samples = dict(before)
            with contextlib.suppress(RegraftError):
                return self._trial(uri, part, wish)
            if self.choices.chance(50):
                wish = replace(wish, shape=self._shape(RANKS))
            if self.choices.chance(30):
                wish = replace(wish, dtype=self._dtype(tuple(DTYPES.values())))
        raise TypeMismatchError(f"none of the inputs that were tried suits {uri}")

    def _trial(self, uri: str, part: Pattern, wish: _Wish) -> Sample:
        schema = schema_of(uri)
        assert schema is not None
        argument = self._meant(part.parts[-1])
        fields = (
            list(zip(argument.label or (), argument.parts, strict=False))
            if (argument.form == forms.STRUCT)
            else []
        )
        named = {name: each for name, each in fields if name is not None}
        given = argument.parts[: len(schema.inputs)]
        is_whole = False  # Whether one variable stands for all the inputs.
        if len(schema.inputs) == 1 and not named:
            given = [argument]
        elif argument.form != forms.STRUCT:
            is_whole, given = True, [_variable() for _ in schema.inputs]
        if uri in READS_SHAPES or is_whole:
            wish = replace(wish, is_literal=is_whole)
        if uri == "tf.Cast" and self.choices.chance(50):  # Its place says nothing of its input.
            wish = replace(wish, dtype=self._dtype((*DTYPES.values(), *[DTYPES["bool"]] * 6)))
        inputs = self._inputs(uri, list(zip(schema.inputs, given, strict=True)), wish)
        operands = [x for x, each in zip(inputs, schema.inputs, strict=True) if not each.is_setting]
        like = _Wish(operands[0].dtype, operands[0].shape) if operands else wish
        if not named.keys() <= schema.attributes.keys():
            raise TypeMismatchError("no generated op waits for another")
        attributes = {
            name: self._attribute(uri, schema.attributes[name], each, like)
            for name, each in named.items()
        }
        nodes = [each.node for each in inputs]
        whole = argument_from(uri, nodes, {name: x.node for name, x in attributes.items()})
        call = op_call(uri, whole if len(part.parts) > 1 else None)
        assert isinstance(call, Call) and isinstance(call.function, Intrinsic)
        if not is_sound(call) or len(call.children()[-1].children()) < len(whole.children()):
            raise TypeMismatchError("a setting is too large, or an attribute has its default")
        values = tuple(each.value for each in (*inputs, *attributes.values()))
        value = values[0] if nodes and whole is nodes[0] else values
        if is_whole and argument is not part.parts[0]:
            self._kept(argument, Sample(whole, value))
        return Sample(call, graph_runtime().run_op(call.function, value))

    def _inputs(self, uri: str, pairs: list[tuple[Input, Pattern]], wish: _Wish) -> list[Sample]:
        """Those that leave the least choice come first, and the others are fitted to them."""

        def freedom(index: int) -> tuple[bool, bool, bool]:
            each, part = pairs[index][0], self._meant(pairs[index][1])
            is_free = part.form in (forms.VARIABLE, forms.CONSTANT) and part.declared is None
            return each.is_setting, not self._known(part), is_free

        dtypes: dict[str, DType] = {}
        made: dict[int, Sample] = {}
        shapes: list[Sizes] = []
        for index in sorted(range(len(pairs)), key=freedom):
            (each, part), ranks = pairs[index], ranks_of(uri)[index]
            rivals = [self._meant(x) for other, x in pairs if other.group == each.group]
            dtype = dtypes.get(each.group) or self._dtype_for(each, rivals, wish)
            if each.is_setting:
                first = min((n for n in made if not pairs[n][0].is_setting), default=None)
                like = wish if first is None else replace(wish, shape=made[first].shape)
                if op_of(self._meant(part)) in READS_SHAPES and not like.shape:
                    like = wish  # A scalar is spread to the shape that the place asks for.
                made[index] = self._setting(each, self._meant(part), dtype, ranks, like)
            else:
                fitted = replace(wish, dtype=dtype, shape=self._near(shapes, wish.shape, ranks))
                made[index] = (self._list if each.is_list else self._sample)(part, fitted)
                shapes.append(made[index].shape)
            dtypes[each.group] = made[index].dtype
        return [made[index] for index in range(len(pairs))]

    def _list(self, part: Pattern, wish: _Wish) -> Sample:
        part, choices = self._meant(part), self.choices
        if self._known(part) or op_of(part):
            return self._sample(part, wish)
        is_written = part.form == forms.STRUCT
        items = part.parts if is_written else [_variable() for _ in range(1 + choices.below(3))]
        wish = replace(wish, is_literal=wish.is_literal or not is_written)
        axis, samples = choices.below(2 * len(wish.shape) + 1), []
        for item in items:
            samples.append(self._sample(item, wish))
            sizes = [self._size() if n == axis else x for n, x in enumerate(samples[0].shape)]
            wish = replace(wish, dtype=samples[0].dtype, shape=tuple(sizes))
        whole = Sample(Struct([each.node for each in samples]), tuple(x.value for x in samples))
        return whole if is_written else self._kept(part, whole)

    # Settings

    def _setting(
        self, given: Input, part: Pattern, dtype: DType, ranks: tuple[int, ...], like: _Wish
    ) -> Sample:
        for _ in range(_TRIALS):
            value = np.array(input_setting(self.choices, given.name, like.shape)).astype(dtype)
            if value.ndim in ranks:
                break
        wish = _Wish(dtype, value.shape, is_literal=True)
        if given.is_list:
            return self._list(part, wish)
        if part.form != forms.VARIABLE or self._known(part):
            return self._sample(part, like if op_of(part) in READS_SHAPES else wish)
        if isinstance(part.declared, TensorType):
            value, dtype = value.astype(part.declared.dtype), part.declared.dtype
        sample = _literal(value[()], dtype)
        if self.choices.chance(6):  # In a real graph a setting is not always a constant.
            sample = Sample(op_call("tf.Snapshot", sample.node), sample.value)
        return self._kept(part, sample)

    def _attribute(self, uri: str, attribute: Attribute, part: Pattern, like: _Wish) -> Sample:
        """An op is written without the attributes that have their defaults, so this has not."""
        part = self._meant(part)
        if self._known(part) or part.form == forms.EXACT:
            return self._sample(part, _Wish(DTYPES["int32"], ()))
        for _ in range(_TRIALS):
            value = attribute_setting(self.choices, attribute, like.shape)
            if attribute.kind == "type" and self.choices.chance(60):
                dtype = like.dtype if self.choices.chance(30) else self._dtype((*DTYPES.values(),))
                value = dtype.name.encode() if dtype.name.encode() in attribute.allowed else value
            if part.form == forms.CONSTANT:
                value = np.full(np.shape(value), part.label, object)
            literal = attribute_literal(attribute, value)
            if not graph_runtime().op_named(uri).is_default(attribute.name, literal.value):
                break
        return self._kept(part, Sample(literal, literal.value))

    # Dtypes and shapes

    def _dtype(self, allowed: tuple[DType, ...]) -> DType:
        return self.choices.weighted([(self._weights.get(x.name, 1), x) for x in allowed])

    def _dtype_for(self, given: Input, parts: list[Pattern], wish: _Wish) -> DType:
        """`parts` are those that will have it. An integer among them matches no float."""
        kinds = {KINDS[type(x.label)] for x in parts if x.form == forms.CONSTANT and not x.declared}
        allowed = tuple(x for x in given.dtypes if kinds <= {kind_of(x)}) or given.dtypes
        if given.is_setting and DTYPES["int32"] in allowed and self.choices.chance(70):
            return DTYPES["int32"]
        return wish.dtype if wish.dtype in allowed else self._dtype(allowed)

    def _size(self) -> int:
        return self.choices.one_of(self._sizes)

    def _shape(self, ranks: tuple[int, ...]) -> Sizes:
        rank = self.choices.weighted([(_RANK_WEIGHTS[each], each) for each in ranks])
        return tuple(self._size() for _ in range(rank))

    def _near(self, others: list[Sizes], wished: Sizes, ranks: tuple[int, ...]) -> Sizes:
        """A shape for an operand: that of another, one that broadcasts, or one that follows on."""
        choices = self.choices
        if not others:
            return wished if len(wished) in ranks else self._shape(ranks)
        other = choices.one_of(others)
        last, fresh = other[-1:], self._shape(ranks)
        options = [
            (5, other),
            (4, ()),
            (2, last),
            (1, other[:1]),
            (2, tuple(1 if choices.chance(40) else size for size in other)),
            (1, tuple(self._size() if size == 1 else size for size in (1, *other))),
            (3, (*fresh[:-2], *last, *fresh[-1:])),  # As for a product, or a filter.
            (1, tuple(choices.one_of((*other, size)) for size in fresh)),
        ]
        return choices.weighted([(n, shape) for n, shape in options if len(shape) in ranks])


def _literal(value: Any, dtype: DType) -> Sample:
    return Sample(Literal(value, TensorType(dtype, np.shape(value))), value)


def _variable() -> Pattern:
    """One that occurs nowhere in the pattern."""
    return Pattern("_", 0, ())
