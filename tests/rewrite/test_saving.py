import pytest

from regraft import from_proto, lower, parse, to_proto
from regraft.errors import ExecutionError, FormatError
from regraft.rewrite import passes

DOUBLE, NEGATE = "(x:int32 -> generic_plus(<x,x>))", "(x:int32 -> generic_multiply(<x,-1>))"


@pytest.mark.parametrize(
    "body",
    [
        f"switch(<p.i,<{DOUBLE},{NEGATE}>,p.x>)",
        "switch(<p.i,<(x:int32 -> generic_plus(<x,p.x>)),"
        "(x:int32 -> generic_multiply(<p.x,-1>))>,p.x>)",
        f"let f={DOUBLE}, both=<f,{NEGATE}> in switch(<p.i,both,p.x>)",
        f"(g:(int32 -> int32) -> switch(<p.i,<g,{NEGATE}>,p.x>))({DOUBLE})",
    ],
)
def test_switch_is_saved_as_a_graph(body):
    node = parse(f"(p:<i=int32,x=int32,s=int32@SERVER> -> {body})")
    saved = from_proto(to_proto(node))
    assert "switch" not in str(saved)
    assert saved.type_signature == node.type_signature
    computation = lower(saved)
    assert [computation(index, 5, 0) for index in (0, 1)] == [10, -5]
    with pytest.raises(ExecutionError):
        computation(2, 5, 0)


def test_a_switch_over_unknown_functions_cannot_be_saved():
    with pytest.raises(FormatError, match="TFF has no `switch`"):
        to_proto(parse("(f:(int32 -> int32) -> switch(<0,<f>,1>))"))


def test_a_constant_index_folds_away_unless_it_is_out_of_range():
    template = f"(y:int32 -> let i={{}} in switch(<i,<{DOUBLE},{NEGATE}>,y>))"
    assert "switch" not in str(passes.simplify(parse(template.format(1))))
    assert "generic_plus" not in str(passes.simplify(parse(template.format(1))))
    assert "switch" in str(passes.simplify(parse(template.format(-1))))
