"""Loading, saving and normalising the corpus, beside federated-language and TFF 0.87."""

import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

from federated_language.framework import ComputationBuildingBlock
from federated_language.proto.computation_pb2 import Computation

import regraft
from benchmarks import tff_peer
from benchmarks.measure import OURS, Contender, Row, local
from benchmarks.trees import PEER
from regraft.rewrite import passes
from tests.cases import NAMES, case

TRAINING = [name for name in NAMES if name.startswith(("fedavg", "fedprox", "fedsgd", "speed_fed"))]


def _peer_loads(path: Path) -> Any:
    return ComputationBuildingBlock.from_proto(Computation.FromString(path.read_bytes()))


def _peer_saves(node: Any, path: Path) -> None:
    path.write_bytes(node.to_proto().SerializeToString())


def _types(nodes: list[Any]) -> list[str]:
    return [str(node.type_signature) for node in nodes]


def rows() -> Generator[Row, None, None]:
    paths = [case(name).path for name in NAMES]
    libraries = {OURS: (regraft.load, regraft.save), PEER: (_peer_loads, _peer_saves)}
    with tempfile.TemporaryDirectory() as folder:
        copies = [Path(folder, f"{name}.pb") for name in NAMES]

        def saved(_: object) -> list[Any]:
            return list(map(regraft.load, copies))

        def contenders(load: Any, save: Any) -> dict[str, Contender]:
            def load_all() -> list[Any]:
                return list(map(load, paths))

            def save_all(nodes: list[Any]) -> None:
                for node, path in zip(nodes, copies, strict=True):
                    save(node, path)

            return {
                "load": local(load_all, _types, with_memory=True),
                "save": local(save_all, saved, load_all),
                "load and save": local(lambda: save_all(load_all()), saved),
            }

        made = {name: contenders(*library) for name, library in libraries.items()}
        for work in made[OURS]:
            title = f"{work} the corpus's {len(paths)} .pb files"
            yield Row(title, {name: each[work] for name, each in made.items()})
    yield _in_memory_row([path.read_bytes() for path in paths])
    yield from _call_dominant_row()


def _in_memory_row(files: list[bytes]) -> Row:
    """`save` also waits until each file is safe on the disk, which the peer's writing does not."""

    def ours(data: bytes) -> bytes:
        return regraft.to_proto(regraft.from_proto(data)).SerializeToString()

    def theirs(data: bytes) -> bytes:
        node = ComputationBuildingBlock.from_proto(Computation.FromString(data))
        return node.to_proto().SerializeToString()

    def trees(outputs: list[bytes]) -> list[Any]:
        return list(map(regraft.from_proto, outputs))

    return Row(
        "read and write the same as bytes in memory",
        {
            OURS: local(lambda: list(map(ours, files)), trees),
            PEER: local(lambda: list(map(theirs, files)), trees),
        },
    )


def _call_dominant_row() -> Generator[Row, None, None]:
    title = f"to_call_dominant, {len(TRAINING)} training cases"
    paths = [str(case(name).path) for name in TRAINING]
    ours = local(
        lambda nodes: list(map(passes.to_call_dominant, nodes)),
        lambda nodes: [node.size for node in nodes],
        lambda: list(map(regraft.load, paths)),
    )
    contenders = {OURS: ours}
    with tff_peer.session_if_available() as (ask, notes):
        if ask is not None:
            contenders[tff_peer.TFF] = Contender(
                lambda: ask("to_call_dominant", paths), most_runs=3
            )
        yield Row(title, contenders, notes=notes)
