"""TFF's wire format: the `Computation` message of `computation.proto`."""
