"""How well `check` tells wrong rules from right ones: `python -m benchmarks.mutation`."""

import argparse
import statistics
import time
import warnings

from benchmarks.slips import SLIPS, first_sight, held_out
from benchmarks.slips.as_laws import MENDED, WRONG
from regraft.testing import Counterexample, NeverFired, check
from regraft.testing.subjects import Subject


def outcome(strategy: Subject, seed: int) -> tuple[Exception | None, float]:
    """What `check` raised, if anything, and the seconds that it took."""
    start = time.process_time()
    try:
        check(strategy, seed=seed)
    except (Counterexample, NeverFired) as error:
        return error, time.process_time() - start
    return None, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--only", choices=["wrong", "right"])
    sets = parser.add_mutually_exclusive_group()
    sets.add_argument("--laws", action="store_true", help="take the slips as they are in laws")
    sets.add_argument("--held-out", action="store_true", help="take the second set of slips")
    sets.add_argument("--first-sight", action="store_true", help="take those never tuned on")
    options = parser.parse_args()
    wrong = WRONG if options.laws else {name: make(True) for name, make in SLIPS.items()}
    right = MENDED if options.laws else {name: make(False) for name, make in SLIPS.items()}
    if options.held_out or options.first_sight:
        pairs = (held_out if options.held_out else first_sight).PAIRS
        wrong = {name: pair.wrong for name, pair in pairs.items()}
        right = {name: pair.right for name, pair in pairs.items()}
    warnings.simplefilter("ignore")
    for seed in options.seeds:
        if options.only != "right":
            results = {name: outcome(each, seed) for name, each in wrong.items()}
            caught = {n: r for n, r in results.items() if isinstance(r[0], Counterexample)}
            seconds = [each for _, each in results.values()]
            sizes = [error.before.size for error, _ in caught.values()]
            print(
                f"seed {seed}: caught {len(caught)} of {len(results)} wrong rules; "
                f"median {statistics.median(seconds):.2f} s (most {max(seconds):.1f}), "
                f"median {statistics.median(sizes):g} nodes (most {max(sizes)})"
            )
            for name in sorted(results.keys() - caught.keys()):
                print(f"  missed {name}" + " (never fired)" * bool(results[name][0]))
        if options.only != "wrong":
            results = {name: outcome(each, seed) for name, each in right.items()}
            alarms = {name: error for name, (error, _) in results.items() if error}
            median = statistics.median(each for _, each in results.values())
            print(
                f"seed {seed}: passed {len(results) - len(alarms)} of {len(results)} right rules; "
                f"median {median:.2f} s"
            )
            for name, error in alarms.items():
                print(f"  {name}: {error}")


if __name__ == "__main__":
    main()
