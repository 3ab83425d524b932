"""Everything that Regraft uses of TensorFlow's private API."""

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.eager import context
from tensorflow.python.ops import resource_variable_ops

ANONYMOUS_NAME: bytes = context.anonymous_name().encode()
"""The `shared_name` with which a `VarHandleOp` makes a new variable each time that it runs."""

SavedModel = saved_model_pb2.SavedModel
"""The message in a `saved_model.pb`."""


def variable_dtype(handle: tf.Tensor) -> tf.DType:
    """The dtype of the variable behind a handle, which a function captures without the variable."""
    return tf.as_dtype(
        resource_variable_ops.get_eager_safe_handle_data(handle).shape_and_type[0].dtype
    )
