"""Calls a computation on TFF 0.87's local runtime, in TFF's own environment.

It speaks in lines of JSON. It says that it has started, takes the argument and says so, and then
answers each further line with the seconds that one call took and the leaves of the result.
"""

import collections
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff
from tensorflow_federated.proto.v0 import computation_pb2


def convert(value: Any, declared: tff.Type) -> Any:
    """JSON as TFF likes its arguments best. The elements of a sequence must have one shape."""
    match declared:
        case tff.FederatedType(all_equal=True):
            return convert(value, declared.member)
        case tff.FederatedType():
            return [convert(member, declared.member) for member in value]
        case tff.SequenceType():
            elements = [convert(element, declared.element) for element in value]
            stacked = tf.nest.map_structure(lambda *leaves: np.stack(leaves), *elements)
            return tf.data.Dataset.from_tensor_slices(stacked)
        case tff.StructType() if isinstance(value, dict):
            return collections.OrderedDict(
                (name, convert(field, declared[name])) for name, field in value.items()
            )
        case tff.StructType():
            return tuple(convert(*pair) for pair in zip(value, declared, strict=True))
    return np.asarray(value, declared.dtype)[()]


def main(path: str) -> None:
    # TFF's worker inherits standard output, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    proto = computation_pb2.Computation.FromString(Path(path).read_bytes())
    computation = tff.framework.deserialize_computation(proto)
    if b"federated_secure_" in proto.SerializeToString():  # The default runtime has none of them.
        tff.backends.test.set_sync_test_cpp_execution_context()
    print(json.dumps("started"), file=replies)
    argument = convert(json.loads(sys.stdin.readline()), computation.type_signature.parameter)
    print(json.dumps("ready"), file=replies)
    for _ in sys.stdin:
        start = time.perf_counter()
        result = computation(argument)
        seconds = time.perf_counter() - start
        leaves = tff.structure.flatten(tff.structure.from_container(result, recursive=True))
        print(json.dumps([seconds, [np.asarray(leaf).tolist() for leaf in leaves]]), file=replies)


if __name__ == "__main__":
    main(sys.argv[1])
