"""Patterns for a rule that has none, put together from the ops that its code names."""

from collections.abc import Iterable, Sequence

from regraft.ast.intrinsics.graph_ops import PREFIX, is_op
from regraft.testing.generate.choices import Choices
from regraft.testing.generate.ops.calls import READS_SHAPES
from regraft.testing.generate.ops.schemas import Input, schema_of

# For a rule that asks only whether something is an op.
_USUAL = ("AddV2", "Mul", "Neg", "Relu", "Sum", "MatMul", "Reshape", "Transpose", "Cast", "Shape")
_CALLS_IN_OPERANDS = (55, 25, 0)  # Per cent, at each depth. Only a chain goes deeper.
_CHAIN_LENGTHS = (3, 3, 3, 4, 4, 5)  # In calls under the root.
_OUTPUTS = (0, 1, 0, 1, 0, 1, 2, 2, 3)  # Which is selected, of several.


def ops_among(strings: Iterable[str]) -> list[str]:
    """The URIs of those that calls can be generated for, in the order in which they come."""
    found = dict.fromkeys(strings)
    named = [each for each in found if schema_of(each)]
    takes_any = PREFIX in found or (named and is_op.__name__ in found)
    return named + [PREFIX + name for name in _USUAL if takes_any]


def sketch(choices: Choices, roots: Sequence[str], ops: Sequence[str]) -> str:
    """The text of a pattern: a call of one of `roots`, whose operands may be calls of `ops`."""
    operands: list[str] = []
    several: set[str] = set()
    inner = [*ops, *[uri for uri in ops if uri not in roots] * 2]
    readers = [uri for uri in ops if uri in READS_SHAPES]
    repeats, count = choices.one_of((0, 0, 50)), iter(range(1000))

    def variable() -> str:
        return f"v{next(count)}"

    def operand(depth: int) -> str:
        if operands and choices.chance(repeats):
            return choices.one_of(operands)
        is_call = choices.chance(_CALLS_IN_OPERANDS[depth])
        operands.append(call(choices.one_of(inner), depth + 1) if is_call else variable())
        return operands[-1]

    def given(each: Input, depth: int) -> list[str]:
        count = choices.one_of((2, 1, 2, 3)) if each.is_list else 1
        if not each.is_setting:
            return [operand(depth) for _ in range(count)]
        if readers and choices.chance(40):
            return [call(choices.one_of(readers), len(_CALLS_IN_OPERANDS) - 1)]
        return [variable() for _ in range(count)]

    def written(each: Input, items: list[str]) -> str:
        """An op with several outputs gives a whole list, or one of them is selected."""
        if each.is_list and items[0] in several and choices.chance(70):
            return items[0]
        tensors = [f"{x}[{choices.one_of(_OUTPUTS)}]" if x in several else x for x in items]
        return f"<{', '.join(tensors)}>" if each.is_list else tensors[0]

    def call(uri: str, depth: int, chain: Sequence[str] = ()) -> str:
        """One operand is a call of the first op of `chain`, on a call of the next, and so on."""
        schema = schema_of(uri)
        assert schema is not None
        parts = [(each, given(each, depth)) for each in schema.inputs]
        if chain and (places := [items for each, items in parts if not each.is_setting]):
            items = choices.one_of([places[0], *places])
            items[choices.below(len(items))] = call(chain[0], depth, chain[1:])
        inputs = [written(each, items) for each, items in parts]
        attributes = [
            f"{name}={variable()}"
            for name, each in schema.attributes.items()
            if each.is_required or choices.chance(min(35, 100 // len(schema.attributes)))
        ]
        fields = ", ".join(inputs + attributes)
        text = f"{uri}({fields})" if len(inputs) == 1 and not attributes else f"{uri}(<{fields}>)"
        if not schema.has_one_output:
            several.add(text)
        return text

    root = choices.one_of(roots)
    others = [uri for uri in ops if uri != root]
    if len(others) >= min(_CHAIN_LENGTHS) and choices.chance(30):
        return call(root, len(_CALLS_IN_OPERANDS) - 1, _chain(choices, others))
    return call(root, 0)


def _chain(choices: Choices, ops: Sequence[str]) -> list[str]:
    """Some of the ops, mostly in their order, since a `match` names them from the outside in."""
    left, length = list(ops), min(choices.one_of(_CHAIN_LENGTHS), len(ops))
    return [left.pop(0 if choices.chance(70) else choices.below(len(left))) for _ in range(length)]
