"""Runs generated programs through the catalogue and the lowering, and then the `soak` tests.

Each rule and pass is applied to each program, and what it makes is compared with the original by
the reference interpreter. Then the program is lowered, and TensorFlow's answers are compared too.
`compile_local` makes graphs, so it is the lowering that runs its result, for every other program.
A program follows from the seed and its number, so `--seed S --first N --programs 1` repeats one,
and `--first` takes up a run where it was stopped. Tracing takes most of the time.
"""

import argparse
import functools
import gc
import multiprocessing
import os
import secrets
import subprocess
import sys
import time
import traceback
from collections import Counter
from collections.abc import Iterator

import regraft
from regraft.ast import Node, validate
from regraft.ast.nodes import signature_of
from regraft.ast.runtimes.draws import holds_draw
from regraft.ast.values.containers import present_value, read_value
from regraft.errors import InvalidValueError
from regraft.rewrite import Property, Strategy, passes, rules, transform_postorder
from regraft.rewrite.strategies import as_pass, step_of
from regraft.testing import evaluate
from regraft.testing.generate.choices import Seeded
from regraft.testing.generate.generators import any_program
from regraft.testing.generate.stand_ins import stand_in
from regraft.testing.oracle.associativity import merges_associate
from regraft.testing.oracle.comparison import is_result_of
from regraft.testing.oracle.inputs import USUAL, Input, each_input
from regraft.testing.oracle.judging import Judge
from regraft.testing.oracle.privacy import may_expose
from regraft.testing.oracle.probes import Inconclusive, Trial
from regraft.testing.search.claims import assumptions_of

_SIZES = (4, 8, 12, 16, 30)
_BATCH = 50
_BATCHES_PER_PROCESS = 400  # TensorFlow does not give back all the memory of a trace.
_SECONDS_BETWEEN_LINES = 60
_SECONDS_FOR_A_BATCH = 300  # A pool would wait for ever for a process that has died.


@functools.cache
def catalogue() -> list[tuple[str, Strategy, list[Property]]]:
    """The rules and passes that make no graph, each with what it assumes of a program."""
    found = {
        name: as_pass(getattr(part, name)) for part in (rules, passes) for name in part.__all__
    }
    del found["compile_local"]
    return [(name, each, assumptions_of(step_of(each))) for name, each in found.items()]


def without_draws(program: Node) -> Node:
    def fixed(node: Node) -> tuple[Node, bool]:
        if node.children() or not holds_draw(node):
            return node, False
        return stand_in("fixed", signature_of(node)), True

    return transform_postorder(program, fixed)[0]


def rewriting_faults(program: Node, inputs: list[Input], counts: Counter[str]) -> Iterator[str]:
    judge, seen = Judge(), {program}
    for name, strategy, assumptions in catalogue():
        if not all(each.holds(program) for each in assumptions):
            continue
        after = strategy(program)
        if after in seen:
            continue
        seen.add(after)
        validate(after)
        try:
            found = judge.difference(program, after, inputs)
            if found is None and may_expose(program, after):
                found = judge.exposure(program, after)
        except Inconclusive:
            counts["rewrites not compared"] += 1
            continue
        counts["rewrites compared"] += 1
        if found and merges_associate(Trial(program, found.input, judge.graphs)):
            yield f"{name} {found.problem} on {found.input}: {found.before} became {found.after}"


def lowering_faults(
    program: Node, inputs: list[Input], counts: Counter[str], as_graphs: bool
) -> Iterator[str]:
    """The inputs have one number of clients, so that one trace serves them all."""
    parameter, result = program.type_signature.children()
    source = passes.compile_local(program) if as_graphs else program
    lowered = regraft.lower(source, num_clients=inputs[0].clients)
    counts.update({"lowered": 1, "lowered with graphs": source is not program})
    for given in inputs:
        argument = present_value(given.argument, parameter)
        try:
            got = lowered(argument)
        except InvalidValueError as error:  # An all-equal result needs a client.
            if given.clients or "with no clients" not in str(error):
                raise
            continue
        counts["runs compared"] += 1
        if not is_result_of(program, given, read_value(got, result)):
            expected = evaluate(program, argument, num_clients=given.clients)
            yield f"the lowering gave {got} for {given}, and the interpreter {expected}"


def soak(seed: int, lower_every: int, numbers: range) -> tuple[Counter[str], list[str]]:
    counts, faults, start = Counter[str](), [], int(time.process_time())
    for number in numbers:
        choices = Seeded(f"{seed} {number}")
        program = any_program(choices, choices.one_of(_SIZES))
        first, *others = each_input(program, [choices.one_of(USUAL) for _ in range(8)], number)
        counts.update({"programs": 1, "nodes": program.size})
        try:
            found = [*rewriting_faults(program, [first, *others[:1]], counts)]
            if number % lower_every == 0:
                alike = [first, *(each for each in others if each.clients == first.clients)]
                as_graphs = number // lower_every % 2 == 1
                found += lowering_faults(without_draws(program), alike[:3], counts, as_graphs)
        except Exception:
            found = [traceback.format_exc()]
        faults += [f"program {number}: {each}\n{regraft.to_text(program)}\n" for each in found]
    counts["CPU seconds"] = int(time.process_time()) - start
    return counts, faults


def prepare_worker() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.debugging.disable_traceback_filtering()
    gc.freeze()  # Or each full collection would go through all of TensorFlow.
    gc.set_threshold(50_000)  # Most of what a trace makes is garbage by its end.


def soak_programs(numbers: range, seed: int, lower_every: int, processes: int) -> bool:
    print(f"Seed {seed}, programs {numbers.start:,} to {numbers.stop - 1:,}", flush=True)
    batches = [numbers[start : start + _BATCH] for start in range(0, len(numbers), _BATCH)]
    totals = Counter({"programs": 0, "disagreements": 0})
    start = shown = time.monotonic()
    context = multiprocessing.get_context("spawn")
    with context.Pool(processes, prepare_worker, maxtasksperchild=_BATCHES_PER_PROCESS) as pool:
        results = pool.imap(functools.partial(soak, seed, lower_every), batches)
        for batch in batches:
            try:
                counts, faults = results.next(_SECONDS_FOR_A_BATCH)
            except multiprocessing.TimeoutError:
                print(f"One of the programs {batch[0]} to {batch[-1]} hangs, or kills its process")
                return False
            totals.update(counts, disagreements=len(faults))
            print(*faults, sep="\n", end="\n" * bool(faults), flush=True)
            now = time.monotonic()
            if now - shown > _SECONDS_BETWEEN_LINES or totals["programs"] == len(numbers):
                shown, rate = now, totals["programs"] / (now - start)
                tally = ", ".join(f"{count:,} {label}" for label, count in totals.items())
                print(f"{now - start:,.0f} s, {rate:.1f} programs a second: {tally}", flush=True)
    return not totals["disagreements"]


def soak_tests(minutes: float, options: list[str]) -> bool:
    """Runs them again and again, each time with a fresh seed."""
    deadline, rounds = time.monotonic() + 60 * minutes, 0
    while time.monotonic() < deadline:
        seed = secrets.randbits(32)
        arguments = ["-q", "-m", "soak", "--hypothesis-profile=soak", f"--hypothesis-seed={seed}"]
        command = [sys.executable, "-m", "pytest", *arguments, *options]
        if subprocess.run(command, check=False).returncode:
            print("To repeat this round:", *command)
            return False
        rounds += 1
        print(f"Clean rounds: {rounds}")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=10_000, help="how many to generate")
    parser.add_argument("--first", type=int, default=0, help="the number of the first")
    parser.add_argument("--seed", type=int, default=secrets.randbits(32))
    parser.add_argument("--lower-every", type=int, default=1, help="trace only each Nth program")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--minutes", type=float, default=0, help="for the tests marked `soak`")
    options, others = parser.parse_known_args()
    if min(options.lower_every, options.processes) < 1 or options.programs < 0:
        parser.error("--lower-every and --processes start from 1, and --programs from 0")
    if others and not options.minutes:
        parser.error(f"{' '.join(others)} would go to pytest, which runs only with --minutes")
    numbers = range(options.first, options.first + options.programs)
    if numbers and not soak_programs(numbers, options.seed, options.lower_every, options.processes):
        return 1
    return 0 if soak_tests(options.minutes, others) else 1


if __name__ == "__main__":
    sys.exit(main())
