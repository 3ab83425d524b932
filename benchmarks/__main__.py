"""Runs the benchmarks and prints one table. To add rows, add a generator of them to `SUITES`."""

import argparse
import contextlib
import os
import platform
import statistics
import sys
from collections.abc import Callable, Generator, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks import rounds, trees
from benchmarks.measure import OURS, DisagreementError, Row, measure
from regraft.ast.term import COMPILED

SUITES: dict[str, Callable[[argparse.Namespace], Generator[Row, None, None]]] = {
    "trees": lambda options: trees.rows(options.nodes),
    "rounds": lambda options: rounds.rows(options.clients),
}


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parse(arguments)
    numbers = (Column(name, justify="right") for name in ("median ms", "min-max ms", "ratio"))
    table = Table("work", "library", *numbers, box=box.SIMPLE_HEAD)
    notes = [
        f"{options.repeats} interleaved runs each; ratio is the peer's median over ours.",
        f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores; "
        f"Regraft's core is {'compiled' if COMPILED else 'NOT compiled'}.",
    ]
    for suite in options.only or SUITES:
        with contextlib.closing(SUITES[suite](options)) as rows:
            for row in rows:
                print(f"measuring: {row.title}", file=sys.stderr)
                try:
                    _add_lines(table, row.title, measure(row, options.repeats))
                except DisagreementError as error:
                    sys.exit(f"error: {error}")
                notes += row.notes
    Console(width=120).print(table)
    print(*notes, sep="\n")


def _add_lines(table: Table, title: str, seconds: dict[str, list[float]]) -> None:
    """A peer gets a ratio to each of our contenders, whose names all start alike."""
    ours = [statistics.median(each) for name, each in seconds.items() if name.startswith(OURS)]
    for name, samples in seconds.items():
        median = statistics.median(samples)
        table.add_row(
            title if name == OURS else "",
            name,
            f"{1000 * median:,.1f}",
            f"{1000 * min(samples):,.1f}-{1000 * max(samples):,.1f}",
            "" if name.startswith(OURS) else ", ".join(f"{median / each:,.2f}x" for each in ours),
        )


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    def positive(text: str) -> int:
        if int(text) < 1:
            raise ValueError(text)
        return int(text)

    parser = argparse.ArgumentParser(
        "python -m benchmarks", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--only", choices=SUITES, action="append", help="run just this suite")
    parser.add_argument("--nodes", type=positive, default=100_000, help="size of the tree")
    parser.add_argument("--clients", type=positive, default=1000, help="clients in a large round")
    parser.add_argument("--repeats", type=positive, default=7, help="timed runs of each")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    main()
