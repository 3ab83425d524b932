"""Everything that Regraft uses of TensorFlow's private API."""

from tensorflow.python.eager import context

ANONYMOUS_NAME: bytes = context.anonymous_name().encode()
"""The `shared_name` with which a `VarHandleOp` makes a new variable each time that it runs."""
