"""TensorFlow graphs as TFF stores them: `embed` puts one into a trace, `pack` makes one."""

from regraft.lowering.graphs.embedding import embed
from regraft.lowering.graphs.packing import Layout, pack
from regraft.lowering.graphs.values import Rows

__all__ = ["Layout", "Rows", "embed", "pack"]
