"""Run one computation on TFF's runtime and write it as tests/corpus/README.md lays out."""

import dataclasses
import functools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

_MOST_NODES_FORMATTED = 120


@dataclasses.dataclass
class Case:
    """A computation and one argument per run; sequences and clients are given as lists.

    With a `state`, each argument is a round's client data, and the state is threaded through.
    """

    description: str
    computation: tff.Computation
    arguments: Sequence[Any]
    state: Any = None
    num_clients: int | None = None
    deterministic: bool = True
    rtol: float = 1e-5
    atol: float = 1e-6


def record(build: Callable[[], Case], folder: Path) -> None:
    case = build()
    proto = tff.framework.serialize_computation(case.computation)
    tree = tff.framework.ComputationBuildingBlock.from_proto(proto)
    nodes = _nodes(tree)
    forms = tff.backends.mapreduce
    fields = {
        "description": case.description,
        "type_signature": str(tree.type_signature),
        "nodes": len(nodes),
        "depth": _depth(tree),
        "intrinsics": sorted({n.uri for n in nodes if isinstance(n, tff.framework.Intrinsic)}),
        "num_clients": case.num_clients,
        "deterministic": case.deterministic,
        "rtol": case.rtol,
        "atol": case.atol,
        "map_reduce_form": _converts(forms.get_map_reduce_form_for_computation, case),
        "distribute_aggregate_form": _converts(
            forms.get_distribute_aggregate_form_for_computation, case
        ),
        "call_dominant_nodes": len(_nodes(tff.framework.to_call_dominant(tree))),
    }
    secure = any("secure" in uri for uri in fields["intrinsics"])
    fields["runs"] = _runs(case, secure)
    lines = (f' "{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in fields.items())

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "computation.pb").write_bytes(proto.SerializeToString())
    (folder / "compact.txt").write_text(tree.compact_representation(), "utf-8")
    if len(nodes) <= _MOST_NODES_FORMATTED:
        (folder / "formatted.txt").write_text(tree.formatted_representation(), "utf-8")
    (folder / "case.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def _runs(case: Case, secure: bool) -> list[dict[str, Any]]:
    create_context = (
        tff.backends.test.create_sync_test_cpp_execution_context
        if secure
        else tff.backends.native.create_sync_local_cpp_execution_context
    )
    signature = case.computation.type_signature
    state, runs = case.state, []
    context = create_context(default_num_clients=case.num_clients or 0)
    with tff.framework.get_context_stack().install(context):
        for argument in case.arguments:
            if state is not None:
                argument = (state, argument)
            result = case.computation(_with_datasets(argument, signature.parameter))
            if state is not None:
                state = _fields(result, signature.result)[0]
            runs.append(
                {
                    "argument": _encode(argument, signature.parameter),
                    "result": _encode(result, signature.result),
                }
            )
    return runs


def _nodes(tree: Any) -> list[Any]:
    return [tree, *(node for child in tree.children() for node in _nodes(child))]


def _depth(tree: Any) -> int:
    return 1 + max(map(_depth, tree.children()), default=0)


def _converts(convert: Callable[[Any], Any], case: Case) -> bool:
    try:
        convert(case.computation)
    except Exception:  # TFF refuses with errors of many classes.
        return False
    return True


def _fields(value: Any, struct: tff.StructType) -> list[Any]:
    if isinstance(value, Mapping):
        return [value[name] for name, _ in tff.structure.iter_elements(struct)]
    return list(tff.structure.from_container(value))


def _with_datasets(value: Any, type_: tff.Type) -> Any:
    """Turn sequences into datasets: TFF's own conversion stacks elements, so uneven ones fail."""
    match type_:
        case tff.FederatedType(all_equal=False):
            return [_with_datasets(member, type_.member) for member in value]
        case tff.SequenceType() if value:
            singles = map(tf.data.Dataset.from_tensors, value)
            return functools.reduce(tf.data.Dataset.concatenate, singles)
        case tff.StructType():
            pairs = zip(_fields(value, type_), type_, strict=True)
            return tuple(_with_datasets(*pair) for pair in pairs)
    return value


def _encode(value: Any, type_: tff.Type) -> Any:
    match type_:
        case tff.FederatedType(all_equal=True):
            return _encode(value, type_.member)
        case tff.FederatedType():
            return {"clients": [_encode(member, type_.member) for member in value]}
        case tff.SequenceType():
            return {"sequence": [_encode(element, type_.element) for element in value]}
        case tff.StructType():
            return [_encode(*pair) for pair in zip(_fields(value, type_), type_, strict=True)]
    is_text = np.dtype(type_.dtype).kind == "U"
    array = np.asarray(value, object if is_text else type_.dtype)
    return {
        "dtype": "string" if is_text else array.dtype.name,
        "shape": list(array.shape),
        "data": [_encode_item(item) for item in array.flat],
    }


def _encode_item(item: Any) -> Any:
    match item:
        case bytes():
            return item.decode()
        case str():
            return item
        case np.complexfloating():
            return [_encode_item(item.real), _encode_item(item.imag)]
        case np.floating():
            # NumPy prints the shortest decimal that reads back exactly in the item's dtype.
            return float(str(item)) if math.isfinite(item) else str(item)
    return item.item()
