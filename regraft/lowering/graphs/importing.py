"""Import: TensorFlow's own way to take in a graph. It is general, but slow on datasets."""

import functools
from typing import Any

import tensorflow as tf

from regraft.errors import LoweringError
from regraft.lowering.graphs.source import Source


@functools.lru_cache(maxsize=256)
def imported(source: Source, specs: tuple[tf.TensorSpec, ...]) -> Any:
    """The graph as a concrete function."""

    def build(*arguments: tf.Tensor) -> list[tf.Tensor]:
        names = [f"{name}:0" for name in source.main.arguments]
        outputs: list[tf.Tensor] | None = tf.graph_util.import_graph_def(
            source.graph,
            input_map=dict(zip(names, arguments, strict=True)),
            return_elements=[f"{name}:0" for name, _ in source.main.results],
            name="imported",
        )
        return outputs or []

    # Imported straight into a `tf.function`, the graph's library would never be registered.
    with tf.init_scope():
        try:
            return tf.compat.v1.wrap_function(build, specs)
        except (ValueError, TypeError, tf.errors.OpError) as error:
            raise LoweringError(f"TensorFlow rejects the graph: {error}") from None
