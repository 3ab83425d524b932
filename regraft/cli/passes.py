"""The `--passes` option: finding passes by name, and applying them."""

import contextlib
import difflib
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from regraft.ast import Node, validate
from regraft.errors import InvalidValueError, RegraftError, RewriteError
from regraft.lowering import transformations
from regraft.rewrite import Strategy, Trace, bottom_up, passes, rules
from regraft.rewrite.strategies import Rule

Pass = Callable[[Node], object]

_SECTIONS = {"Passes": passes, "Rules": rules, "On TensorFlow graphs": transformations}


def _strategies_of(module: Any) -> dict[str, Strategy]:
    members = ((name, getattr(module, name)) for name in module.__all__)
    return {name: member for name, member in members if isinstance(member, Strategy)}


CATALOGUE = {
    name: each for module in _SECTIONS.values() for name, each in _strategies_of(module).items()
}


def describe_catalogue() -> str:
    """Each name that `--passes` takes, with its law."""
    lines = []
    for title, module in _SECTIONS.items():
        lines += ["", title]
        for name, strategy in _strategies_of(module).items():
            law = (strategy.__doc__ or "").partition("\n")[0]
            lines += [f"  {name}", f"      {law}"]
    return "\n".join(lines[1:])


def find_passes(lists: Iterable[str]) -> list[tuple[str, Pass]]:
    """The passes that comma-separated lists name, from left to right."""
    names = [name.strip() for listed in lists for name in listed.split(",")]
    return [(name, _find(name)) for name in names]


def apply_passes(
    node: Node,
    lists: Iterable[str],
    verify: bool = False,
    budget: int | None = None,
    on_trace: Callable[[str, Trace], None] | None = None,
) -> Node:
    """Applies the passes once all of them are found. Only a strategy has a trace."""
    for name, rewrite in find_passes(lists):
        node = apply_pass(name, rewrite, node, verify, budget, on_trace)
    return node


def apply_pass(
    name: str,
    rewrite: Pass,
    node: Node,
    verify: bool = False,
    budget: int | None = None,
    on_trace: Callable[[str, Trace], None] | None = None,
) -> Node:
    with _blamed(f"pass {name} failed"):
        if not isinstance(rewrite, Strategy):
            result = rewrite(node)
        elif on_trace is None:
            result = rewrite(node, verify=verify, budget=budget)
        else:
            trace = rewrite.trace(node, verify=verify, budget=budget)
            on_trace(name, trace)
            result = trace.result
        if not isinstance(result, Node):
            raise RewriteError(f"it returned {type(result).__name__}, not a node")
        validate(result)
    return result


def _find(name: str) -> Pass:
    found = _import(name) if ":" in name else _look_up(name)
    if not callable(found):
        raise InvalidValueError(
            f"{name} is not a rule, a strategy or a function: it is of class {type(found).__name__}"
        )
    return bottom_up(found) if isinstance(found, Rule) else found


def _look_up(name: str) -> Any:
    if name in CATALOGUE:
        return CATALOGUE[name]
    close = difflib.get_close_matches(name, CATALOGUE, n=1)
    hint = f"did you mean {close[0]}?" if close else "`regraft passes` lists them."
    raise InvalidValueError(
        f"no pass is named {name!r}; {hint} Name one of your own as module:attribute."
    )


def _import(name: str) -> Any:
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    module = name.partition(":")[0]
    if module.endswith(".py") and os.path.isfile(module):
        raise InvalidValueError(f"cannot load pass {name}: name the module, without .py")
    with _blamed(f"cannot load pass {name}"):
        return pkgutil.resolve_name(name)


@contextlib.contextmanager
def _blamed(context: str) -> Iterator[None]:
    """Turns whatever a user's code raises into one error, with its line but no traceback."""
    try:
        yield
    except RewriteError as error:
        raise RewriteError(f"{context}: {error}") from error
    except (Exception, SystemExit) as error:
        kind = "" if isinstance(error, RegraftError) else f"{type(error).__name__}: "
        raise RewriteError(f"{context}: {kind}{error}{_users_line(error)}") from error


def _users_line(error: BaseException) -> str:
    """The last place in the traceback that is neither Regraft's nor the standard library's."""
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "regraft").partition(".")[0]
        if package != "regraft" and package not in sys.stdlib_module_names:
            place = f" ({frame.f_code.co_filename}, line {line})"
    return place
