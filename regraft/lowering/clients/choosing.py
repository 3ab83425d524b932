"""Which way is worth trying. It follows from the sizes of the data alone, never from a clock."""

from collections.abc import Mapping
from dataclasses import dataclass

from regraft.lowering.clients.data import Extent

WAYS = ("vectorized", "xla", "loop")

# Tracing the vectorized work takes about as long as a thousand steps of the loop, which a job of
# this size wins back in some ten rounds. Compiling by XLA takes several times as long.
_FEWEST_STEPS = {"vectorized": 64, "xla": 10_000}
# A vectorized step costs about as much as this many steps of the loop, plus the arithmetic.
_FEWEST_TOGETHER = 4
# Past this, the loop's cost for each op is small beside the arithmetic.
LARGEST_TENSOR_BYTES = 2**19
# The largest tensor of a chunk, which stays in a core's cache or near it.
_CHUNK_BYTES = {"vectorized": 2**21, "xla": 2**23, "loop": 2**25}
_MOST_CLIENTS_IN_A_CHUNK = 4096


@dataclass(frozen=True)
class Explanation:
    """The way that a call runs its clients, and for each faster way, why it does not."""

    way: str
    blocked: Mapping[str, str]

    def __str__(self) -> str:
        return "\n".join([self.way, *(f"not {way}: {why}" for way, why in self.blocked.items())])


def drawback(way: str, extent: Extent, client_bytes: int) -> str | None:
    """Why a way would not pay, if it would not."""
    if extent.steps < _FEWEST_STEPS[way]:
        return (
            f"the job is too small to win back the compiling (under {_FEWEST_STEPS[way]:,} steps)"
        )
    if client_bytes > LARGEST_TENSOR_BYTES:
        return "each client's tensors are so large that the loop costs little beside them"
    if way == "vectorized" and extent.steps < _FEWEST_TOGETHER * extent.longest * extent.shapes:
        return "too few clients have batches of the same shape at the same time"
    return None


def chunk_size(way: str, clients: int, client_bytes: int) -> int:
    """Chunks are about equal, so that the last is not a small one."""
    most = min(max(_CHUNK_BYTES[way] // max(client_bytes, 1), 1), _MOST_CLIENTS_IN_A_CHUNK)
    chunks = -(-clients // most)
    return -(-clients // chunks)
