"""What each atomic rule does, and where it holds back. `test_catalogue` tries to break them."""

import numpy as np
import pytest

from regraft import bottom_up, parse
from regraft.ast import (
    Call,
    Literal,
    Reference,
    Selection,
    Struct,
    TensorType,
    call_intrinsic,
    substitute,
)
from regraft.rewrite import count, rules
from regraft.testing import assert_rewrites, assert_unchanged
from tests.terms import DRAW, PURE

TYPES = {
    "x": "int32",
    "y": "int32",
    "p": "<int32,int32>",
    "n": "<a=int32,b=int32>",
    "v": "{int32}@CLIENTS",
    "w": "{int32}@CLIENTS",
    "u": "{<int32,int32>}@CLIENTS",
    "r": "{float32}@CLIENTS",
    "s": "int32@SERVER",
    "t": "int32@SERVER",
    "q": "int32*",
    "f": "(int32 -> int32)",
    "g": "(int32 -> int32)",
    "draw": "( -> int32)",
}
SHORT = {
    "map(": "federated_map(",
    "apply(": "federated_apply(",
    "zip(": "federated_zip_at_clients(",
    "sum(": "federated_sum(",
    "broadcast(": "federated_broadcast(",
    "plus(": "generic_plus(",
}


def term(text):
    """The free names have the `TYPES`. `f` is pure and `draw` draws; `g` is unknown."""
    for short, uri in SHORT.items():
        text = text.replace(f"@{short}", uri)
    binders = "".join(f"({name}:{declared} -> " for name, declared in TYPES.items())
    node = parse(binders + text + ")" * len(TYPES))
    for _ in TYPES:
        node = node.result
    return substitute(node, {"f": PURE, "draw": DRAW})


REWRITES = [
    (
        "merge_duplicate_locals",
        "let a=f(x),b=f(x),c=f(a),d=f(b) in <c,d>",
        "let a=f(x),c=f(a) in <c,c>",
    ),
    (
        "merge_duplicate_locals",
        "let a=(i:int32 -> i),b=(j:int32 -> j) in b(a(x))",
        "let a=(i:int32 -> i) in a(a(x))",
    ),
    (
        "merge_duplicate_locals",
        "let a=f(x),c=a,a=y,b=f(x) in <a,b,c>",
        "let a=f(x),c=a,d=y in <d,a,c>",
    ),
    ("rename_hiding_locals", "let x=f(x) in x", "let a=f(x) in a"),
    ("lift_blocks", "<let x=y in x,x>", "let a=y in <a,x>"),
    ("lift_blocks", "<let a=x in a,let a=y in a>", "let a=x,b=y in <a,b>"),
    ("lift_blocks", "f(let a=x in a)", "let a=x in f(a)"),
    ("inline_values", "let a=p[0] in <a,a>", "let a=p[0] in <p[0],p[0]>"),
    (
        "inline_values",
        "let h=(i:int32 -> i) in ( -> h)",
        "let h=(i:int32 -> i) in ( -> (i:int32 -> i))",
    ),
    ("inline_locals", "let a=f(x) in <a>", "let a=f(x) in <f(x)>"),
    ("inline_last_local", "let a=x,b=f(a) in b", "let a=x in f(a)"),
    ("inline_selections", "let a=<x,f(y)> in <a[0],a[1]>", "let a=<x,f(y)> in <x,a[1]>"),
    ("name_struct_fields", "let a=<x,draw()> in a[1]", "let b=draw(),a=<x,b> in a[1]"),
    ("name_struct_fields", "let a=<<<f(x)>,y>> in a", "let b=f(x),a=<<<b>,y>> in a"),
    ("inline_selections", "let a=<<x,f(y)>> in a[0][0]", "let a=<<x,f(y)>> in x"),
    ("eta_reduce", "(i:int32 -> g(i))", "g"),
    ("fold_switch", "switch(<1,<f,g>,x>)", "g(x)"),
    ("fold_switch", "let a=<f,g> in switch(<1,a,x>)", "let a=<f,g> in g(x)"),
    ("eta_reduce", "( -> draw())", "draw"),
    ("reuse_rebuilt_struct", "<p[0],p[1]>", "p"),
    ("reuse_rebuilt_struct", "<a=n.a,b=n.b>", "n"),
    ("fold_constants", "let a=2 in generic_multiply(<@plus(<1,a>),7>)", "let a=2 in 21"),
    ("fold_constants", "@plus(<<2147483647,'a'>,<1,'b'>>)", "<-2147483648,'ab'>"),
    ("fold_constants", "generic_divide(<7,2>)", "3.5:float64"),
    ("fold_constants", "generic_divide(<1.0,0.0>)", "inf"),
    ("drop_identity_map", "let h=(i:int32 -> i) in @map(<h,v>)", "let h=(i:int32 -> i) in v"),
    ("drop_identity_map", "sequence_map(<(i:int32 -> i),q>)", "q"),
    ("fuse_maps", "@apply(<g,@apply(<f,s>)>)", "@apply(<(i:int32 -> g(f(i))),s>)"),
    (
        "fuse_maps",
        "let a=@map(<f,v>) in @map(<(i:int32 -> x),a>)",
        "let a=@map(<f,v>) in @map(<(j:int32 -> (i:int32 -> x)(f(j))),v>)",
    ),
    (
        "fuse_maps",
        "let a=@map(<(i:<int32,int32> -> i[1]),u>) in <a,@map(<(i:int32 -> <i>),a>)>",
        "let a=@map(<(i:<int32,int32> -> i[1]),u>) in <a,@map(<(i:<int32,int32> -> <i[1]>),u>)>",
    ),
    (
        "fuse_zipped_maps",
        "@zip(<a=@map(<f,v>),b=w>)",
        "@map(<(i:<int32,int32> -> <a=f(i[0]),b=i[1]>),@zip(<v,w>)>)",
    ),
    (
        "fuse_zipped_maps",
        "@zip(<@map(<f,v>),<@map(<g,v>)>>)",
        "@map(<(i:int32 -> <f(i),<g(i)>>),v>)",
    ),
    (
        "merge_aggregations",
        "let a=@sum(v),b=@sum(w) in <a,b>",
        "let m=@sum(@zip(<v,w>)),a=@apply(<(i:<int32,int32> -> i[0]),m>),"
        "b=@apply(<(i:<int32,int32> -> i[1]),m>) in <a,b>",
    ),
]

HELD_BACK = [
    ("merge_duplicate_locals", "let a=draw(),b=draw() in <a,b>"),
    ("merge_duplicate_locals", "let a=g(x),b=g(x) in <a,b>"),
    ("merge_duplicate_locals", "let a=f(x),x=y,b=f(x) in <a,b>"),
    ("lift_blocks", "( -> let a=draw() in a)"),
    ("inline_values", "let a=f(x) in <a>"),
    ("inline_values", "let a=x in (x:int32 -> a)"),
    ("inline_locals", "let a=f(x) in <a,a>"),
    ("inline_locals", "let a=f(x) in ( -> a)"),
    ("inline_selections", "let a=<draw()> in <a[0],a[0]>"),
    ("eta_reduce", "(i:int32 -> (j:int32 -> i)(i))"),
    ("eta_reduce", "(i:int32 -> (let a=draw() in (j:int32 -> a))(i))"),
    ("reuse_rebuilt_struct", "<p[1],p[0]>"),
    ("reuse_rebuilt_struct", "<p[0]>"),
    ("reuse_rebuilt_struct", "<n.a,n.b>"),
    ("reuse_rebuilt_struct", "<<draw(),draw()>[0],<draw(),draw()>[1]>"),
    ("fold_constants", "@plus(<1,x>)"),
    ("fold_switch", "switch(<2,<f,g>,x>)"),
    ("drop_identity_map", "@map(<(i:int32 -> x),v>)"),
    ("fuse_maps", "let a=@map(<f,v>) in <a,@map(<g,a>)>"),
    ("fuse_maps", "let a=@map(<f,v>),v=w in @map(<g,a>)"),
    ("fuse_maps", "@map(<let a=draw() in (i:int32 -> a),@map(<f,v>)>)"),
    ("fuse_maps", "@map(<f,federated_map_all_equal(<g,@broadcast(s)>)>)"),
    ("fuse_zipped_maps", "let a=@map(<g,v>) in @zip(<a,a>)"),
    ("merge_aggregations", "let a=@sum(v),b=@sum(@broadcast(a)) in <a,b>"),
    ("merge_aggregations", "let a=@sum(v),b=federated_max(w) in <a,b>"),
    ("merge_aggregations", "let a=federated_secure_sum(<v,1>),b=federated_secure_sum(<w,9>) in b"),
    (
        "merge_aggregations",
        "let a=federated_weighted_mean(<r,v>),b=federated_weighted_mean(<r,w>) in <a,b>",
    ),
    ("merge_broadcasts", "let a=@broadcast(s),c=@sum(a),b=@broadcast(c) in b"),
]


@pytest.mark.parametrize(("name", "before", "after"), REWRITES)
def test_it_rewrites(name, before, after):
    assert_rewrites(getattr(rules, name), term(before), term(after))


@pytest.mark.parametrize(("name", "text"), HELD_BACK)
def test_it_holds_back(name, text):
    assert_unchanged(getattr(rules, name), term(text))


def test_an_identity_behind_a_block_is_no_error():
    assert_unchanged(rules.drop_identity_map, term("@map(let a=<(i:int32 -> i),v> in a)"))


def test_constants_of_unlike_shapes_are_not_folded():
    vector = TensorType(np.int32, [None])
    two, three = (Literal(np.ones(n, np.int32), vector) for n in (2, 3))
    assert_unchanged(rules.fold_constants, call_intrinsic("generic_multiply", two, three))
    folded = rules.fold_constants(call_intrinsic("generic_multiply", two, two))
    assert folded.value.tolist() == [1, 1]


def test_calls_are_merged_round_by_round():
    node = term(
        "let a=@broadcast(s),b=@sum(a),c=@broadcast(t),d=@broadcast(b),e=@sum(c),"
        "h=@broadcast(e) in <d,h>"
    )
    merged = bottom_up(rules.merge_broadcasts >> rules.merge_aggregations)(node)
    assert (count(merged, "federated_broadcast"), count(merged, "federated_sum")) == (2, 1)


def test_equal_draws_are_zipped_twice():
    drawn = "federated_eval_at_clients(draw)"
    fused = rules.fuse_zipped_maps(term(f"@zip(<@map(<f,{drawn}>),{drawn}>)"))
    assert count(fused, "federated_map") == 1
    assert count(fused, "federated_eval_at_clients") == 2


def test_a_rebuilt_struct_keeps_its_container():
    p = term("p")
    node = Call(parse("(i:<int32,int32> -> i)"), Struct([Selection(p, 0), Selection(p, 1)], list))
    assert isinstance(bottom_up(rules.reuse_rebuilt_struct)(node).argument, Reference)
    assert rules.reuse_rebuilt_struct(node.argument).type_signature.container_type is list
