"""Load TFF's FedAvg, rewrite it, train with it, and compare with TFF's own answer."""

import collections
import sys
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track
from rich.table import Column, Table

sys.path.append(str(Path(__file__).resolve().parents[1]))  # For the corpus and its reader.

import regraft
from regraft.ast import Block, Call, Lambda, Node, Reference, Selection, Struct
from regraft.cli.terminal import import_tensorflow_quietly
from regraft.rewrite import Scope, bottom_up, fixpoint, passes, rule
from tests.cases import Case, case

ROUNDS, CLIENTS = 40, 20
console = Console(markup=False, highlight=False)


@rule(Selection)
def forward_field(node: Selection, scope: Scope) -> Node | None:
    """let s = <x, y> in s[1]  =>  let s = <x, y> in y"""
    match scope.resolve(node.source):
        # Only a name is copied, so no work is done twice.
        case Struct(elements) if isinstance(elements[node.index], Reference):
            return elements[node.index]
    return None


def count_nodes(program: Node) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()

    def count(node: Node) -> tuple[Node, bool]:
        counts["nodes"] += 1
        match node:
            case Call(Lambda()):
                counts["called lambdas"] += 1
            case Block(bindings):
                counts.update({"blocks": 1, "locals": len(bindings)})
            case Selection():
                counts["selections"] += 1
        return node, False

    regraft.transform_postorder(program, count)
    return counts


def rewrite(loaded: Node) -> Node:
    simplified = passes.simplify(loaded)
    forwarded = fixpoint(bottom_up(forward_field) >> passes.simplify)(simplified)
    stages = {"from TFF": loaded, "simplify": simplified, "+ forward_field": forwarded}

    console.print(f"The demo's own rule, forward_field:\n  {forward_field.__doc__}")
    table = Table("", *(Column(stage, justify="right") for stage in stages))
    counts = [count_nodes(program) for program in stages.values()]
    for kind in ("nodes", "called lambdas", "blocks", "locals", "selections"):
        table.add_row(kind, *(str(count[kind]) for count in counts))
    console.print(table)
    return forwarded


def client_data(random: np.random.Generator) -> list[dict[str, np.ndarray]]:
    """A few uneven batches. The label says which of the first three features is the largest."""
    sizes = random.integers(4, 17, random.integers(2, 6))
    batches = [random.standard_normal((size, 4), np.float32) for size in sizes]
    return [{"x": x, "y": x[:, :3].argmax(axis=1).astype(np.int32)} for x in batches]


def train(next_round: "regraft.Computation", state: object) -> None:
    random = np.random.default_rng(0)
    for number in track(range(1, ROUNDS + 1), "training", console=console):
        result = next_round(state, [client_data(random) for _ in range(CLIENTS)])
        state, metrics = result["state"], result["metrics"]["client_work"]["train"]
        if number == 1 or number % 5 == 0:
            loss, accuracy = metrics["loss"], metrics["sparse_categorical_accuracy"]
            console.print(f"round {number:2}  loss {loss:.3f}  accuracy {accuracy:.0%}")


def compare(next_round: "regraft.Computation", recorded: Case) -> None:
    for number, run in enumerate(recorded.runs, 1):
        result = next_round(*run.arguments)
        try:
            recorded.assert_matches(result, run.result)
        except AssertionError as difference:
            sys.exit(f"round {number} differs from TFF's recorded answer: {difference}")
        ours, theirs = (r["metrics"]["client_work"]["train"]["loss"] for r in (result, run.result))
        console.print(f"recorded round {number}  Regraft {ours:.6f}  TFF {theirs:.6f}")
    console.print("Every weight and metric matches TFF's recorded answer.", style="green")


def main() -> None:
    recorded = case("fedavg_adam_momentum")
    console.rule("1. Load and rewrite FedAvg, as TFF 0.87 saved it")
    console.print(recorded.facts["description"])
    program = rewrite(regraft.load(recorded.path))

    console.rule(f"2. Lower it to TensorFlow, and train on {CLIENTS} synthetic clients")
    import_tensorflow_quietly()
    next_round = regraft.lower(program)
    train(next_round, recorded.runs[0].arguments[0]["state"])

    console.rule("3. Compare with what TFF computed")
    compare(next_round, recorded)


if __name__ == "__main__":
    main()
