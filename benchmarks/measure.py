"""Timing the contenders of one row against each other."""

import functools
import gc
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

OURS = "regraft"


class DisagreementError(Exception):
    """Two contenders gave different outputs, so their times cannot be compared."""


@dataclass(frozen=True)
class Contender:
    """`sample()` does the work once and gives its seconds and its output.

    `summarize` turns an output into something that all contenders have in common. One that
    takes very long is timed only `most_runs` times.
    """

    sample: Callable[[], tuple[float, Any]]
    summarize: Callable[[Any], Any] = lambda output: output
    most_runs: int | None = None
    memory: Callable[[], tuple[int, int]] | None = None  # Bytes at the peak, and in the output.


@dataclass(frozen=True)
class Row:
    """One piece of work, done by `OURS` and by any number of peers."""

    title: str
    contenders: dict[str, Contender]
    agree: Callable[[Any, Any], bool] = lambda ours, theirs: ours == theirs
    notes: list[str] = field(default_factory=list)


def timed(work: Callable[[], Any]) -> Callable[[], tuple[float, Any]]:
    """The `sample` of work that is done in this process. The garbage collector stays on."""

    def sample() -> tuple[float, Any]:
        gc.collect()
        start = time.perf_counter()
        output = work()
        return time.perf_counter() - start, output

    return sample


def rise_of_peak(work: Callable[[], Any]) -> int:
    """By how many bytes `work` raises this process's resident memory at its peak. Linux only."""

    def peak() -> int:
        lines = Path("/proc/self/status").read_text().splitlines()
        return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))

    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before = peak()
    work()
    return peak() - before


def local(
    work: Callable[..., Any],
    summarize: Callable[[Any], Any],
    prepare: Callable[[], Any] | None = None,
    *,
    most_runs: int | None = None,
    with_memory: bool = False,
) -> Contender:
    """Work in this process. Each run is given a new input from `prepare`, which is not timed."""

    def ready() -> Callable[[], Any]:
        return work if prepare is None else functools.partial(work, prepare())

    def memory() -> tuple[int, int]:
        run = ready()
        tracemalloc.start()
        try:
            _output = run()
            gc.collect()
            kept, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        return peak, kept

    return Contender(
        lambda: timed(ready())(), summarize, most_runs, memory if with_memory else None
    )


def measure(row: Row, repeats: int) -> dict[str, list[float]]:
    """The seconds of each contender, after a first run that warms it up and checks its output."""
    summaries = {name: each.summarize(each.sample()[1]) for name, each in row.contenders.items()}
    for name, summary in summaries.items():
        if name != OURS and not row.agree(summaries[OURS], summary):
            raise DisagreementError(f"{row.title}: {OURS} and {name} give different outputs")
    seconds: dict[str, list[float]] = {name: [] for name in row.contenders}
    gc.collect()
    gc.freeze()  # Nobody pays for the collector scanning another contender's inputs.
    try:
        for run in range(repeats):
            for name, contender in row.contenders.items():
                if run < (contender.most_runs or repeats):
                    seconds[name].append(contender.sample()[0])
    finally:
        gc.unfreeze()
    return seconds
