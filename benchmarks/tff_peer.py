"""TFF 0.87 as a contender. It needs its own environment, so it runs as `tff_process.py`."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measure import Contender

_ROOT = Path(__file__).parents[1]


class UnavailableError(Exception):
    """TFF is not installed, or cannot start."""


@contextlib.contextmanager
def running(computation: Path, argument: Any) -> Iterator[Contender]:
    """A contender that calls `computation` on `argument`. Its output is the result's leaves."""
    python = os.environ.get("TFF_PYTHON", str(_ROOT / ".venv-tff/bin/python"))
    if shutil.which(python) is None:
        raise UnavailableError(
            f"there is no {python}. Install it as tests/corpus/README.md says, or set TFF_PYTHON."
        )
    script = Path(__file__).with_name("tff_process.py")
    command = [sys.executable, _ROOT / "tools/confine.py", python, script, computation]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stderr=log, **pipes) as process,
    ):

        def receive(failure: type[Exception]) -> Any:
            if reply := process.stdout.readline():
                return json.loads(reply)
            log.seek(0)
            last_line = log.read().strip().rpartition("\n")[2]
            raise failure(f"{python} stopped: {last_line}")

        def ask(request: Any) -> Any:
            encoded = json.dumps(request, default=lambda array: array.tolist())
            print(encoded, file=process.stdin, flush=True)
            return receive(RuntimeError)

        try:
            receive(UnavailableError)
            ask(argument)
            yield Contender(lambda: ask("call"))
        finally:
            process.kill()  # This ends the whole namespace, and TFF's worker with it.
