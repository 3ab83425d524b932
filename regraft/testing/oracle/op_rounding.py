"""Which of TensorFlow's ops round, and what they leave to their kernels."""

from typing import Any

import numpy as np

from regraft.ast.intrinsics.graph_ops import PREFIX
from regraft.testing.oracle.closeness import is_inexact

_MOVING = """
    BatchToSpaceND BroadcastTo ConcatV2 DepthToSpace Diag DiagPart DynamicPartition DynamicStitch
    EnsureShape ExpandDims Fill Gather GatherNd GatherV2 Identity IdentityN MatrixBandPart
    MatrixDiag MatrixDiagPart MatrixDiagPartV3 MatrixDiagV3 MirrorPad OneHot OnesLike Pack Pad PadV2
    PreventGradient Reshape Reverse ReverseSequence ReverseV2 Roll Select SelectV2 Slice Snapshot
    SpaceToBatchND SpaceToDepth Split SplitV Squeeze StopGradient StridedSlice StridedSliceGrad
    TensorScatterUpdate Tile Transpose Unpack ZerosLike
"""
_EXACT = """
    Bitcast Cast Ceil Complex Conj Floor Imag Neg Real Rint Round Sign Abs
    Equal NotEqual Greater GreaterEqual Less LessEqual IsFinite IsInf IsNan
"""
_CHOOSING = """
    ArgMax ArgMin ClipByValue Max Maximum MaxPool MaxPool3D MaxPoolV2 Min Minimum Relu Relu6
    ReluGrad Relu6Grad SegmentMax SegmentMin TopKV2 UnsortedSegmentMax UnsortedSegmentMin
"""
_GROWING = """
    AddN BesselI0 BesselI1 BiasAddGrad Conv2D Conv2DBackpropFilter Conv2DBackpropInput Conv3D Cosh
    Cumsum DepthwiseConv2dNative Exp Expm1 L2Loss MatrixDeterminant Pow SegmentProd SegmentSum Sinh
    SquaredDifference Sum UnsortedSegmentProd UnsortedSegmentSum
"""
_ARITHMETIC = "Add AddV2 BiasAdd Div Inv Mul RealDiv Reciprocal Square Sub"


def _uris(*names: str) -> frozenset[str]:
    return frozenset(PREFIX + name for name in " ".join(names).split())


NEVER_ROUND = _uris(_MOVING, _EXACT, _CHOOSING)
"""Any other op may. To excuse rounding here would be to take `>` for `>=`."""

SIGN_THEIR_ZEROS = _uris(_MOVING, _EXACT, _ARITHMETIC)
"""IEEE 754 says which zero these give. That of a sum or an extreme depends on the order of work."""

MULTIPLY_IN_ANY_ORDER = _uris("BatchMatMul BatchMatMulV2 BatchMatMulV3 Cumprod Einsum MatMul Prod")

GROW = MULTIPLY_IN_ANY_ORDER | _uris(_GROWING)
"""These can overflow though no operand is near the end of its range. Another op is at a pole."""

NEVER_OVERFLOW = _uris("Acos Acosh Asin Atanh Log Log1p Rsqrt Sqrt")
"""An infinity or a NaN from one of these is a pole, or outside its domain."""


def is_undefined_cast(uri: str | None, argument: Any, result: Any) -> bool:
    """Of a float to an integer that cannot hold it. One kernel gives different answers for that."""
    if uri != "tf.Cast" or not is_inexact(argument[0]) or np.asarray(result).dtype.kind not in "iu":
        return False
    limits, whole = np.iinfo(result.dtype), np.trunc(argument[0].astype(np.complex128).real)
    return not np.all((whole >= limits.min) & (whole < float(limits.max + 1)))
