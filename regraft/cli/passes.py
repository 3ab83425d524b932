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
from regraft.rewrite import bottom_up, passes, rules
from regraft.rewrite.strategies import Rule

Pass = Callable[[Node], object]


def apply_passes(node: Node, lists: Iterable[str]) -> Node:
    """Applies comma-separated lists of passes from left to right, once all of them are found."""
    names = [name.strip() for listed in lists for name in listed.split(",")]
    for name, rewrite in [(name, _find(name)) for name in names]:
        with _blamed(f"pass {name} failed"):
            result = rewrite(node)
            if not isinstance(result, Node):
                raise RewriteError(f"it returned {type(result).__name__}, not a node")
            validate(result)
        node = result
    return node


def _find(name: str) -> Pass:
    found = _import(name) if ":" in name else _look_up(name)
    if not callable(found):
        raise InvalidValueError(
            f"{name} is not a rule, a strategy or a function: it is of class {type(found).__name__}"
        )
    return bottom_up(found) if isinstance(found, Rule) else found


def _look_up(name: str) -> Any:
    catalogue = {key: getattr(module, key) for module in (rules, passes) for key in module.__all__}
    if name in catalogue:
        return catalogue[name]
    close = difflib.get_close_matches(name, catalogue, n=1)
    hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(sorted(catalogue))}."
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
