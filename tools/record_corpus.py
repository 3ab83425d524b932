"""Record cases of tests/corpus with TensorFlow Federated 0.87, in TFF's own environment.

python tools/confine.py .venv-tff/bin/python tools/record_corpus.py [CASE ...]
"""

import argparse
import sys
import traceback
from pathlib import Path

from recording import aggregation, datasets, learning, tensors
from recording.case import record

CASES = {
    build.__name__: build
    for module in (learning, datasets, aggregation, tensors)
    for build in module.CASES
}


def main() -> int:
    parser = argparse.ArgumentParser(description="Record computations with TFF's answers.")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "tests/corpus")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"no such case: {', '.join(unknown)}")
    failures = 0
    for name in options.cases or CASES:
        try:
            record(CASES[name], options.out / name)
            print(f"recorded {name}", flush=True)
        except Exception:
            failures += 1
            print(f"FAILED {name}\n{traceback.format_exc()}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
