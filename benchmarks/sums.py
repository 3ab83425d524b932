"""Simplifying a large sum with 1, 10 and 100 rules, beside tinygrad and xDSL.

Every fourth term is zero, and one rule removes it. The others are about products, of which there
are none, as most rules of a compiler are about something else. In the last row they are about sums
too, so that no library can pass them over.
"""

import collections
import functools
import operator
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

from tinygrad.dtype import dtypes
from tinygrad.uop.ops import Ops, PatternMatcher, UOp, UPat, graph_rewrite
from xdsl import ir
from xdsl.dialects import arith, builtin, func
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)

import regraft
from benchmarks.measure import OURS, Row, local
from regraft.ast import Call, Literal, Reference, Struct, TensorType
from regraft.rewrite import walk

# Each rule says that a sum or a product with some constant on its right is its left operand.
Law = tuple[str, int]


def _total(terms: list[Any], plus: Callable[[Any, Any], Any]) -> Any:
    """A balanced sum."""
    queue = collections.deque(terms)
    while len(queue) > 1:
        queue.append(plus(queue.popleft(), queue.popleft()))
    return queue[0]


def _terms(count: int, variable: Callable[[int], Any], zero: Callable[[], Any]) -> list[Any]:
    return [zero() if index % 4 == 3 else variable(index) for index in range(count)]


class Regraft:
    def build(self, count: int) -> Any:
        int32, plus = TensorType("int32"), regraft.parse("generic_plus(<1,1>)").children()[0]
        terms = _terms(count, lambda i: Reference(f"x{i}", int32), lambda: Literal(0, int32))
        return _total(terms, lambda left, right: Call(plus, Struct([left, right])))

    def rewriter(self, laws: list[Law]) -> Callable[[Any], Any]:
        def neutral(operation: str, constant: int) -> Any:
            @regraft.rule(f"generic_{operation}")
            def drop_constant(node: Any) -> Any:
                match node.argument.elements:
                    case left, Literal(value) if value == constant:
                        return left

            return drop_constant

        return regraft.bottom_up(functools.reduce(operator.or_, [neutral(*law) for law in laws]))

    def variables(self, total: Any) -> list[Any]:
        leaves = (node for node in walk(total) if isinstance(node, Reference | Literal))
        return [int(leaf.name[1:]) if isinstance(leaf, Reference) else None for leaf in leaves]


class Tinygrad:
    def build(self, count: int) -> Any:
        terms = _terms(
            count,
            lambda index: UOp(Ops.NOOP, dtypes.int32, (), index),
            lambda: UOp.const(0, dtypes.int32),
        )
        return _total(terms, lambda left, right: UOp(Ops.ADD, dtypes.int32, (left, right)))

    def rewriter(self, laws: list[Law]) -> Callable[[Any], Any]:
        kinds = {"plus": Ops.ADD, "multiply": Ops.MUL}
        patterns = PatternMatcher(
            [
                (UPat(kinds[name], src=(UPat.var("x"), UPat(Ops.CONST, arg=constant))), lambda x: x)
                for name, constant in laws
            ]
        )
        return lambda total: graph_rewrite(total, patterns)

    def variables(self, total: Any) -> list[Any]:
        leaves = (node for node in total.toposort() if not node.src)
        return [leaf.arg if leaf.op is Ops.NOOP else None for leaf in leaves]


def _replace_by_left(op: Any, constant: int, rewriter: PatternRewriter) -> None:
    owner = op.rhs.owner
    if isinstance(owner, arith.ConstantOp) and owner.value.value.data == constant:
        rewriter.replace(op, [], [op.lhs])


@dataclass
class _DropTerm(RewritePattern):
    constant: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.AddiOp, rewriter: PatternRewriter) -> None:
        _replace_by_left(op, self.constant, rewriter)


@dataclass
class _DropFactor(RewritePattern):
    constant: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.MuliOp, rewriter: PatternRewriter) -> None:
        _replace_by_left(op, self.constant, rewriter)


class Xdsl:
    def build(self, count: int) -> Any:
        block = ir.Block(arg_types=[builtin.i32] * count)

        def emitted(op: Any) -> Any:
            block.add_op(op)
            return op.result

        zero = emitted(arith.ConstantOp.from_int_and_width(0, 32))
        terms = _terms(count, block.args.__getitem__, lambda: zero)
        block.add_op(func.ReturnOp(_total(terms, lambda *pair: emitted(arith.AddiOp(*pair)))))
        signature = ([builtin.i32] * count, [builtin.i32])
        return builtin.ModuleOp([func.FuncOp("total", signature, ir.Region(block))])

    def rewriter(self, laws: list[Law]) -> Callable[[Any], Any]:
        kinds = {"plus": _DropTerm, "multiply": _DropFactor}
        patterns = [kinds[name](constant) for name, constant in laws]
        # One walk is enough, and nothing here needs dead code removed.
        applier = GreedyRewritePatternApplier(patterns, dce_enabled=False)
        walker = PatternRewriteWalker(applier, apply_recursively=False)
        return lambda module: (walker.rewrite_module(module), module)[1]

    def variables(self, module: Any) -> list[Any]:
        found, pending = [], [*module.body.block.first_op.body.block.last_op.operands]
        while pending:
            value = pending.pop()
            if isinstance(value.owner, arith.AddiOp):
                pending += value.owner.rhs, value.owner.lhs
            else:
                found.append(value.index if isinstance(value, ir.BlockArgument) else None)
        return found


LIBRARIES = {OURS: Regraft(), "tinygrad": Tinygrad(), "xDSL": Xdsl()}


def terms_for(nodes: int) -> int:
    """A term is three nodes of ours, and they come in fours."""
    return max(4, nodes // 12 * 4)


def rows(nodes: int) -> Generator[Row, None, None]:
    terms = terms_for(nodes)
    for count, others in ((1, "multiply"), (10, "multiply"), (100, "multiply"), (10, "plus")):
        laws = [*[(others, constant) for constant in range(1, count)], ("plus", 0)]
        rules = f"{count} rule{'s' * (count > 1)}{', all on sums' * (others == 'plus')}"
        yield Row(
            f"simplify a sum of {terms:,} terms, {rules}",
            {
                name: local(
                    each.rewriter(laws), each.variables, functools.partial(each.build, terms)
                )
                for name, each in LIBRARIES.items()
            },
        )
