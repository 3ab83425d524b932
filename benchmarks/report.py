"""What was measured, as a table and as plain data."""

import statistics
from typing import Any

from rich import box
from rich.table import Column, Table

from benchmarks.measure import OURS, Row


def record(suite: str, row: Row, seconds: dict[str, list[float]]) -> dict[str, Any]:
    """A peer gets a ratio to each of our contenders, whose names all start alike."""
    medians = {name: statistics.median(samples) for name, samples in seconds.items()}
    ours = [median for name, median in medians.items() if name.startswith(OURS)]
    contenders = [
        {
            "name": name,
            "seconds": [float(f"{sample:.4g}") for sample in seconds[name]],
            "ratios": []
            if name.startswith(OURS)
            else [round(medians[name] / each, 2) for each in ours],
            "bytes": contender.memory and contender.memory(),
        }
        for name, contender in row.contenders.items()
    ]
    return {"suite": suite, "title": row.title, "contenders": contenders}


def table(records: list[dict[str, Any]]) -> Table:
    headings = ("median ms", "min-max ms", "ratio", "peak MB", "kept MB")
    numbers = (Column(heading, justify="right", no_wrap=True) for heading in headings)
    made = Table("work", "library", *numbers, box=box.SIMPLE_HEAD)
    for each in records:
        for index, contender in enumerate(each["contenders"]):
            samples = [1000 * sample for sample in contender["seconds"]]
            made.add_row(
                "" if index else each["title"],
                contender["name"],
                f"{statistics.median(samples):,.2f}",
                f"{min(samples):,.2f}-{max(samples):,.2f}",
                ", ".join(f"{ratio:,.2f}x" for ratio in contender["ratios"]),
                *(f"{count / 1e6:,.2f}" for count in contender["bytes"] or ()),
            )
    return made
