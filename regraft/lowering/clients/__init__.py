"""The ways to run many clients: in chunks, and vectorized, compiled by XLA, or in a loop."""
