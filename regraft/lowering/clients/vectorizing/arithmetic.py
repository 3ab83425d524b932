"""Rules for ops that work element by element, reduce, multiply matrices, draw or check."""

import string
from typing import Any

import tensorflow as tf

from regraft.lowering.clients.operations import SHAPED_DRAWS
from regraft.lowering.clients.vectorizing.calls import Call, Rule, Unsuited
from regraft.lowering.leaves import opaque

# These take any number of leading axes, and all their inputs have them.
_ALIKE = """
    Abs Acos Acosh AddN Angle AsString Asin Asinh Atan Atanh Bitcast Bucketize Cast Ceil
    CheckNumerics CheckNumericsV2 Cholesky ComplexAbs Conj Cos Cosh Digamma Elu EluGrad Erf Erfc
    Erfinv Exp Expm1 FFT Floor IFFT Imag Inv Invert IsFinite IsInf IsNan LeakyRelu LeakyReluGrad
    Lgamma Log Log1p LogSoftmax LogicalNot MatrixDeterminant MatrixInverse MatrixSolve
    MatrixTriangularSolve Ndtri Neg OnesLike PopulationCount PreventGradient Real Reciprocal
    ReciprocalGrad Relu Relu6 Relu6Grad ReluGrad Rint Round Rsqrt RsqrtGrad Selu SeluGrad Sigmoid
    SigmoidGrad Sign Sin Sinh Snapshot Softmax Softplus SoftplusGrad Softsign SoftsignGrad Sqrt
    SqrtGrad Square StaticRegexFullMatch StaticRegexReplace StopGradient StringLength StringLower
    StringStrip StringToHashBucket StringToHashBucketFast StringToHashBucketStrong StringToNumber
    StringUpper Tan Tanh TanhGrad ZerosLike
"""
_BROADCASTING = """
    Add AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Complex Div DivNoNan FloorDiv FloorMod Greater
    GreaterEqual Igamma Igammac LeftShift Less LessEqual LogicalAnd LogicalOr Maximum Minimum Mod
    Mul MulNoNan Pow RealDiv RightShift SelectV2 SquaredDifference Sub TruncateDiv TruncateMod Xdivy
    Xlog1py Xlogy BatchMatMulV3
"""
_ALONG_AXES = "All Any ArgMax ArgMin Cumprod Cumsum EuclideanNorm Max Mean Min Prod ReverseV2 Sum"


def _alike(call: Call) -> Any:
    return call.op.copy([call.rows(position) for position in range(len(call.lanes))])


def _broadcasting(call: Call) -> Any:
    positions = range(len(call.lanes))
    rank = max(map(call.rank, positions))
    return call.op.copy([call.aligned(position, rank) for position in positions])


def _compare(call: Call) -> Any:
    if not call.attribute("incompatible_shape_error"):
        raise Unsuited
    return _broadcasting(call)


def _select(call: Call) -> Any:
    """Unlike in `SelectV2`, a condition of lower rank goes along the first axes."""
    condition = call.rows(0)
    for _ in range(call.rank(1) - call.rank(0)):
        condition = tf.expand_dims(condition, -1)
    return tf.where(condition, call.tensors[1], call.tensors[2])


def _clip(call: Call) -> Any:
    if any(call.varies(bound) or call.rank(bound) for bound in (1, 2)):
        whole = tf.shape(call.rows(0))
        bounds = [tf.broadcast_to(call.aligned(bound, call.rank(0)), whole) for bound in (1, 2)]
        return call.op.copy([call.rows(0), *bounds])
    return call.op.copy(call.tensors)


def _along_axes(call: Call) -> Any:
    return call.op.copy([call.rows(0), call.axis(1)])


def _l2_loss(call: Call) -> Any:
    return tf.reduce_sum(tf.square(call.rows(0)), list(range(1, call.rank(0) + 1))) / 2


def _matmul(call: Call) -> Any:
    first, second = (call.attribute(f"transpose_{side}") for side in "ab")
    if not call.varies(1) and not first:
        return call.parted(call.op.copy([call.merged(0), call.shared(1)])[0])
    if call.tensors[0].dtype.is_complex and (first or second):
        raise Unsuited
    return batch_product(call.tensors[0], call.tensors[1], first, second)


def _batch_matmul(call: Call) -> Any:
    rank = max(call.rank(0), call.rank(1))
    x, y = call.aligned(0, rank), call.aligned(1, rank)
    return batch_product(x, y, call.attribute("adj_x"), call.attribute("adj_y"))


def batch_product(
    x: tf.Tensor, y: tf.Tensor, adj_x: bool = False, adj_y: bool = False
) -> tf.Tensor:
    """The op of `tf.matmul` goes to oneDNN, which generates code for each new size of a group."""
    return tf.raw_ops.BatchMatMulV3(x=x, y=y, Tout=x.dtype, adj_x=adj_x, adj_y=adj_y)


def _einsum(call: Call) -> Any:
    equation = call.attribute("equation").decode()
    label = min(set(string.ascii_letters) - set(equation))
    inputs, output = equation.split("->")
    terms = [label * call.varies(i) + term for i, term in enumerate(inputs.split(","))]
    return tf.raw_ops.Einsum(inputs=call.tensors, equation=f"{','.join(terms)}->{label}{output}")


def _draw(call: Call) -> Any:
    """One draw of a larger shape. Its rows are as independent as the draws of a loop are."""
    rest = map(call.shared, range(1, len(call.lanes)))
    return call.op.copy([call.after(call.count, 0), *rest])


def _assert(call: Call) -> Any:
    holds = tf.reshape(call.rows(0), [-1])
    client = tf.argmin(tf.cast(holds, tf.int32))
    data = [tf.gather(it.tensor, client) if it.varies else it.tensor for it in call.lanes[1:]]
    return call.op.copy([tf.reduce_all(holds), *data])


def _join_strings(call: Call) -> Any:
    positions = range(len(call.lanes))
    widest = max(positions, key=call.rank)
    whole = tf.shape(call.rows(widest))
    rank = call.rank(widest)
    return call.op.copy([tf.broadcast_to(call.aligned(i, rank), whole) for i in positions])


def _look_up(call: Call) -> Any:
    return call.op.copy([call.shared(0), call.rows(1), call.shared(2)])


RULES: dict[str, Rule] = {
    **dict.fromkeys(_ALIKE.split(), _alike),
    **dict.fromkeys(_BROADCASTING.split(), _broadcasting),
    **dict.fromkeys(_ALONG_AXES.split(), _along_axes),
    **dict.fromkeys(SHAPED_DRAWS, _draw),
    "Assert": _assert,
    "BatchMatMulV2": _batch_matmul,
    "ClipByValue": _clip,
    "Einsum": _einsum,
    "Equal": _compare,
    "L2Loss": _l2_loss,
    "LookupTableFindV2": _look_up,
    "MatMul": _matmul,
    "NotEqual": _compare,
    "PlaceholderWithDefault": lambda call: opaque(call.rows(0)),
    "Select": _select,
    "StringJoin": _join_strings,
    "TopKV2": lambda call: call.op.copy([call.rows(0), call.shared(1)]),
}
