"""Laws on ops that broadcast: they fire only where no shape can change."""

import pytest

from regraft import bottom_up, law, parse
from regraft.rewrite import why_not

pytest.importorskip("tensorflow")

ONES = "tf.Mul(<x, tf.OnesLike(y)>) => x"
LOG1P = "tf.Log(tf.AddV2(<x, 1.0>)) => tf.Log1p(x)"
LOG1P_OF_ONES = "tf.Log(tf.AddV2(<x, tf.OnesLike(y)>)) => tf.Log1p(x)"
PLUS_ONES = "tf.Log(tf.AddV2(<x, tf.OnesLike([[3.0],[4.0]])>))"
SPREAD = "tf.Mul(<x, tf.BroadcastTo(<y, s>)>) => tf.Mul(<x, y>)"
FILL = "tf.Mul(<x, tf.Fill(<tf.Shape(y), c>)>) => tf.Mul(<x, c>)"
FILLED = "tf.Mul(<x, tf.Fill(<tf.Shape(y), 5.0>)>)"
BATCHED = "tf.BatchMatMulV2(<x, tf.BroadcastTo(<y, s>)>) => tf.BatchMatMulV2(<x, y>)"
OVER_BATCH = "tf.BatchMatMulV2(<x, tf.BroadcastTo(<y, [4, 2, 3]>)>)"
FOLD = "tf.MatMul(<tf.Transpose(<x, [1, 0]>), y>) => tf.MatMul(<x, y, transpose_a=True>)"


def instance(text, shapes, body=None):
    fields = ", ".join(f"{name}=float32{shape}" for name, shape in zip("xy", shapes, strict=False))
    names = ", ".join(f"{name}=p.{name}" for name in "xy"[: len(shapes)])
    return parse(f"(p:<{fields}> -> let {names} in {body or text.split(' => ')[0]})")


@pytest.mark.parametrize(
    ("text", "shapes", "body"),
    [
        (ONES, ("[?]", "[?]"), None),
        (ONES, ("[?,3]", "[?,3]"), None),
        (ONES, ("[1]", "[?]"), None),
        (ONES, ("[?]", "[3]"), None),
        ("tf.Sub(<tf.AddV2(<x, y>), y>) => x", ("[?]", "[?]"), None),
        (
            "tf.SelectV2(<c, x, x>) => x",
            ("[?]", "[?]"),
            "tf.SelectV2(<tf.IsNan(y), x, x>)",
        ),
        (
            "tf.Size(tf.Mul(<x, tf.OnesLike(y)>)) => tf.Size(x)",
            ("[1]", "[3]"),
            None,
        ),
        (LOG1P, ("[?,1]",), "tf.Log(tf.AddV2(<x, [[1.0],[1.0]]>))"),
        (LOG1P_OF_ONES, ("[?,1]",), PLUS_ONES),
        (SPREAD, ("[?]", ""), "tf.Mul(<x, tf.BroadcastTo(<y, [3]>)>)"),
        ("tf.BatchMatMulV2(<x, tf.OnesLike(y)>) => x", ("[?,2,1]", "[?,1,1]"), None),
        (FILL, ("[?]", "[?]"), FILLED),
        (BATCHED, ("[4,1,2]", "[2,?]"), OVER_BATCH),
        (BATCHED, ("[4,1,2]", "[2,1]"), OVER_BATCH),
        (
            "tf.Mul(<x, tf.BroadcastTo(<1.0, tf.Maximum(<tf.Shape(x), s>)>)>) => x",
            ("[?]", "[?]"),
            "tf.Mul(<x, tf.BroadcastTo(<1.0, tf.Maximum(<tf.Shape(x), tf.Shape(y)>)>)>)",
        ),
        (SPREAD, ("[1]", ""), "tf.Mul(<x, tf.BroadcastTo(<y, [3]>)>)"),
        (
            "tf.AddV2(<x, tf.Tile(<y, m>)>) => tf.AddV2(<x, y>)",
            ("[?]", "[1]"),
            "tf.AddV2(<x, tf.Tile(<y, tf.Shape(tf.Unique(x)[0])>)>)",
        ),
        (
            "tf.Mul(<x, tf.Neg(tf.Mul(<tf.Fill(<tf.Shape(y), c>), -1.0>))>) => tf.Mul(<x, c>)",
            ("[?]", "[?]"),
            "tf.Mul(<x, tf.Neg(tf.Mul(<tf.Fill(<tf.Shape(y), 5.0>), -1.0>))>)",
        ),
        (
            "tf.Sum(<tf.Mul(<tf.BroadcastTo(<x, [3]>), tf.BroadcastTo(<y, [3]>)>), 0>)"
            " => tf.Sum(<tf.Mul(<x, y>), 0>)",
            ("[1]", "[1]"),
            None,
        ),
        (
            "tf.AddV2(<x, tf.Mul(<y, -1.0>)>) => tf.Sub(<x, y>)",
            ("[?]", "[1]"),
            "tf.AddV2(<x, tf.Mul(<y, [-1.0, -1.0]>)>)",
        ),
        (
            "tf.SoftmaxCrossEntropyWithLogits(<x, tf.ZerosLike(y)>)[1] => tf.Softmax(x)",
            ("[?,2]", "[?,2]"),
            None,
        ),
    ],
)
def test_it_is_refused(text, shapes, body):
    stated, program = law("stated", text), instance(text, shapes, body)
    assert bottom_up(stated)(program) is program
    assert "may stretch" in why_not(stated, program).reasons[0]


@pytest.mark.parametrize(
    ("text", "shapes", "body"),
    [
        (ONES, ("[3]", "[?]"), None),
        (ONES, ("[?,3]", "[3]"), None),
        (ONES, ("[?,3]", "[1,1]"), None),
        ("tf.Mul(<x, tf.OnesLike(x)>) => x", ("[?]",), None),
        (LOG1P, ("[2,1]",), "tf.Log(tf.AddV2(<x, [[1.0],[1.0]]>))"),
        (LOG1P, ("[?,1]",), None),
        (LOG1P_OF_ONES, ("[2,1]",), PLUS_ONES),
        (SPREAD, ("[3]", ""), "tf.Mul(<x, tf.BroadcastTo(<y, [3]>)>)"),
        (SPREAD, ("[1,3]", "[2,1]"), "tf.Mul(<x, tf.BroadcastTo(<y, [2, 3]>)>)"),
        (FILL, ("[3]", "[?]"), FILLED),
        (BATCHED, ("[4,1,2]", "[2,3]"), OVER_BATCH),
        ("tf.Mul(<x, tf.Fill(<tf.Shape(x), 1.0>)>) => x", ("[?]",), None),
        ("tf.AddV2(<x, tf.Mul(<y, -1.0>)>) => tf.Sub(<x, y>)", ("[?,4]", "[8,4]"), None),
        ("tf.Mul(<x, tf.RealDiv(<1.0, y>)>) => tf.RealDiv(<x, y>)", ("[?,?]", "[4]"), None),
        ("tf.RealDiv(<x, tf.Pow(<y, 0.5>)>) => tf.Mul(<x, tf.Rsqrt(y)>)", ("[?]", "[4]"), None),
        (
            "tf.AddV2(<tf.Mul(<x, 2.0>), tf.Mul(<y, 2.0>)>) => tf.Mul(<tf.AddV2(<x, y>), 2.0>)",
            ("[?,4]", "[8,4]"),
            None,
        ),
        (FOLD, ("[?,4]", "[?,4]"), None),
        ("tf.Transpose(<tf.Transpose(<x, [1, 0]>), [1, 0]>) => x", ("[?,2]",), None),
        (
            "tf.Reshape(<tf.Reshape(<x, s>), t>) => tf.Reshape(<x, t>)",
            ("[?]",),
            "tf.Reshape(<tf.Reshape(<x, [-1, 2]>), [-1, 4]>)",
        ),
        (
            "tf.AddV2(<tf.Transpose(<tf.Transpose(<x, [1, 0]>), [1, 0]>), y>) => tf.AddV2(<x, y>)",
            ("[?,2]", "[?,2]"),
            None,
        ),
    ],
)
def test_it_fires(text, shapes, body):
    program = instance(text, shapes, body)
    assert bottom_up(law("stated", text))(program, verify=True).size < program.size
