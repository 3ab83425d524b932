"""What a rule looks for, going by the names and constants in its code."""

import contextlib
import functools
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from regraft.ast.intrinsics.definitions import DEFINITIONS
from regraft.ast.intrinsics.graph_ops import is_op
from regraft.ast.nodes import KIND_OF_CLASS
from regraft.ast.values.dtypes import DTYPES
from regraft.ast.walking import kinds
from regraft.rewrite.engine.fused_pass import FusedPass
from regraft.rewrite.engine.patterns import patterns_in
from regraft.rewrite.engine.steps import Guard, RuleStep, Step, rule_steps, steps_in
from regraft.rewrite.laws.law_step import LawStep, laws_in
from regraft.rewrite.strategies import Strategy, step_of
from regraft.testing.generate.goals import hints_from
from regraft.testing.generate.graphs import OPS
from regraft.testing.generate.ops.sketches import ops_among
from regraft.testing.generate.ops.solving import op_of
from regraft.testing.generate.recipes import RECIPES
from regraft.testing.generate.terms import Hints

_CLASSES = {kind.__name__: bit for kind, bit in KIND_OF_CLASS.items()}
# Code says `str` and `bool` for other reasons.
_DTYPES = {name: name for name in DTYPES if name[-1].isdigit()} | {"bytes": "str", "bool_": "bool"}
_OF_GRAPHS = {"tensorflow", "is_graph", "graph_ops", "graph_def", "payload", "proto"}
_MOST_THINGS = 3000
_SHORTEST_PART = 6  # Of a URI, as in `uri.startswith("federated_zip")`.
_LIBRARIES = {"regraft", "numpy", "pyrsistent", "tensorflow", *sys.stdlib_module_names}


@dataclass(frozen=True)
class Aim:
    """`targets` are the classes and intrinsics to build programs around. `files` hold the code."""

    rule: RuleStep
    hints: Hints
    targets: list[str]
    files: frozenset[str]
    laws: list[LawStep]  # All the rules of the strategy that have patterns.
    ops: list[str]  # The URIs of the ops that its code or its patterns name.

    @property
    def is_at_ops(self) -> bool:
        """Whether the rule is after the ops themselves, and not after what may hold them."""
        uris, can_be_call = self.rule.uris, self.rule.kinds & (kinds.CALL | kinds.INTRINSIC)
        return bool(self.ops) and (any(map(is_op, uris)) if uris else bool(can_be_call))


def aim_at(rule: RuleStep, strategy: Step) -> Aim:
    guards = [
        step.test if isinstance(step, Guard) else step.only_at
        for step in steps_in(strategy)
        if isinstance(step, Guard | FusedPass) and rule in rule_steps(step)
    ]
    own = list(_Reader().things(rule.source.function))
    found: list[Any] = [
        *sorted(rule.uris),
        *own,
        *(thing for each in guards for thing in _Reader().things(each)),
    ]
    words = {word for each in found if isinstance(each, str) for word in _words(each)}
    words |= rule.uris.union(_strings_in(found)) & DEFINITIONS.keys()
    numbers = {each for each in found if type(each) in (int, float) and abs(each) < 2**63}
    # A slip is often one off at a threshold.
    numbers |= {each + step for each in numbers if abs(each) > 4 for step in (-1, 1)}
    if rule.kinds == kinds.ANY_KIND:
        targets = sorted(words)
    else:
        targets = [name for name, bit in _CLASSES.items() if rule.kinds & bit] + sorted(rule.uris)
        if rule.kinds & (kinds.CALL | kinds.INTRINSIC):
            targets += sorted(words & DEFINITIONS.keys())
        if rule.kinds & kinds.LAMBDA:  # Every program is one, so the rule may be after its body.
            targets += sorted(words)
    words |= {"Block"} if "Block" in targets else set()
    files = frozenset(each.co_filename for each in own if isinstance(each, CodeType))
    dtypes = {_DTYPES[each] for each in found if isinstance(each, str) and each in _DTYPES}
    hints = Hints(frozenset(words), tuple(sorted(numbers)), (), tuple(sorted(dtypes)), _ops(found))
    own_laws = laws_in(rule)
    for each in own_laws:
        hints = hints_from(each.left, hints)
    laws = laws_in(strategy)
    heads = [op_of(part) for each in own_laws for part in patterns_in(each.left)]
    # The reader meets a function's constants from the last to the first.
    ops = ops_among(each for each in (*found[::-1], *heads) if isinstance(each, str))
    if ops and (not rule.uris or not all(map(is_op, rule.uris))):
        hints = replace(hints, calls=tuple(ops), dtypes=hints.dtypes or ("float32",))
    return Aim(rule, hints, targets, files, laws, ops)


def _ops(found: list[Any]) -> frozenset[str] | None:
    """The ops that a rule names, or None if nothing says that it looks inside graphs."""
    strings = {each for each in found if isinstance(each, str)}
    ops = OPS & strings
    return ops if strings & _OF_GRAPHS or (ops and "CompiledComputation" in strings) else None


def _strings_in(found: list[Any]) -> set[str]:
    """Those that are values. A function that happens to be named as an operation means nothing."""
    codes = [each for each in found if isinstance(each, CodeType)]
    strings = {each for each in found if isinstance(each, str)}
    names = {name for code in codes for name in code.co_names}
    constants = {each for code in codes for each in code.co_consts if isinstance(each, str)}
    return (strings - names) | constants


def _words(text: str) -> list[str]:
    if text in _CLASSES:
        return [text]
    part = text.lower()
    if part in RECIPES:
        return [part]
    return [uri for uri in RECIPES if part in uri] if len(part) >= _SHORTEST_PART else []


class _Reader:
    """Finds the code, names and constants of a function and of its helpers, but no library's."""

    def __init__(self) -> None:
        self._seen: dict[int, Any] = {}
        self._home: str | None = None

    def things(self, root: object) -> Iterator[Any]:
        pending = [root]
        while pending and len(self._seen) < _MOST_THINGS:
            thing = pending.pop()
            if id(thing) not in self._seen:
                self._seen[id(thing)] = thing
                if isinstance(thing, type):
                    yield thing.__name__
                elif isinstance(thing, str | int | float | CodeType):
                    yield thing
                pending += self._parts(thing)

    def _parts(self, thing: object) -> list[Any]:
        match thing:
            case FunctionType():
                return self._parts_of_function(thing)
            case ModuleType():
                return [thing.__name__]
            case CodeType():
                return [*thing.co_consts, *thing.co_names]
            case MethodType():
                return [thing.__self__, thing.__func__]
            case Strategy():  # A plain function may do no more than call one.
                rules = rule_steps(step_of(thing))
                return [*(each.uris for each in rules), *(each.source.function for each in rules)]
            case functools.partial():
                return [thing.args, thing.keywords, thing.func]
            case Mapping():
                return [*thing, *thing.values()]
            case set() | frozenset():
                return sorted(thing, key=repr)
            case tuple() | list():
                return list(thing)
            case type():
                return [vars(each) for each in thing.__mro__ if self._is_ours(each.__module__)]
        is_ours = self._is_ours(type(thing).__module__)
        return [getattr(thing, "__dict__", None), type(thing)] if is_ours else []

    def _parts_of_function(self, function: FunctionType) -> list[Any]:
        parts: list[Any] = [function.__defaults__]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # It is empty.
                parts.append(cell.cell_contents)
        if hasattr(function, "__wrapped__"):
            return [*parts, function.__wrapped__]
        module = function.__globals__.get("__name__", "")
        self._home = self._home or module
        if not self._is_ours(module):
            return ["tensorflow"] if module.startswith("regraft.lowering.transformations") else []
        names = _names(function.__code__)
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        modules = [vars(m) for m in used if isinstance(m, ModuleType) and self._is_ours(m.__name__)]
        used += [module[name] for module in modules for name in names if name in module]
        return [*parts, function.__code__, *used]

    def _is_ours(self, module: str) -> bool:
        return module == self._home or module.partition(".")[0] not in _LIBRARIES


def _names(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]
