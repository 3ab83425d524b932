"""How each pass's time and memory grow with ten times the input: `python -m benchmarks.scaling`."""

import argparse
import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable, Sequence

from regraft import parse
from regraft.ast import Block, Call, Lambda, Node, Reference, Struct
from regraft.rewrite import Strategy, passes

_MAP, _PLUS = (
    parse(text).children()[0]
    for text in ("federated_map(<(x:float32 -> x),v:{float32}@CLIENTS>)", "generic_plus(<1.0,1.0>)")
)
_CLIENTS = _MAP.type_signature.result
_V = Reference("v", _CLIENTS)


def _step(value: Node) -> Node:
    """What tracing makes of a map over `value`, with nothing shared with another step."""
    x = Reference("x", "float32")
    doubled = Lambda("x", "float32", Call(_PLUS, Struct([x, x])))
    return Call(_MAP, Struct([doubled, value]))


def live_locals(count: int) -> Node:
    """One block, with every local in its result."""
    names = [Reference(f"v{index}", _CLIENTS) for index in range(count)]
    locals_ = [(new.name, _step(old)) for old, new in zip([_V, *names], names, strict=False)]
    return Lambda("v", _CLIENTS, Block(locals_, Struct(names)))


def nested_in_results(count: int) -> Node:
    node: Node = _V
    for _ in range(count):
        node = Block([("v", _step(_V))], node)
    return Lambda("v", _CLIENTS, node)


def nested_in_values(count: int) -> Node:
    node: Node = _V
    for _ in range(count):
        node = Block([("v", node)], _step(_V))
    return Lambda("v", _CLIENTS, node)


SHAPES = [live_locals, nested_in_results, nested_in_values]


def seconds(strategy: Strategy, program: Node) -> float:
    gc.collect()
    start = time.process_time()
    strategy(program)
    return time.process_time() - start


def peak_megabytes(strategy: Strategy, program: Node) -> float:
    tracemalloc.start()
    strategy(program)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


COSTS = {"seconds": seconds, "MB": peak_megabytes}


def growth(
    cost: Callable[[Strategy, Node], float],
    strategy: Strategy,
    shape: Callable[[int], Node],
    size: int,
    repeats: int,
) -> tuple[float, float]:
    """The cost at `size`, and its ratio to that at a tenth. Each run gets a new program."""
    costs = [[cost(strategy, shape(n)) for n in (size // 10, size)] for _ in range(repeats)]
    small, large = map(statistics.median, zip(*costs, strict=True))
    return large, large / small


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scaling")
    parser.add_argument("passes", nargs="*", default=passes.__all__)
    parser.add_argument("--size", type=int, default=100_000, help="locals, or nested blocks")
    parser.add_argument("--repeats", type=int, default=1, help="runs at each size")
    parser.add_argument("--only", choices=COSTS, action="append", help="measure just this")
    options = parser.parse_args(arguments)
    units = options.only or COSTS
    print(f"{'pass':32}{'shape':20}", *(f"{unit:>9}{'growth':>8}" for unit in units))
    for name in options.passes:
        strategy = getattr(passes, name)
        strategy(live_locals(2))  # Whatever it imports is not counted.
        for shape in SHAPES:
            found = (
                growth(COSTS[unit], strategy, shape, options.size, options.repeats)
                for unit in units
            )
            figures = (f"{cost:9.2f}{ratio:7.1f}x" for cost, ratio in found)
            print(f"{name:32}{shape.__name__:20}", *figures, flush=True)


if __name__ == "__main__":
    main()
