"""Depth never matters."""

import pickle

import pytest

from regraft import bottom_up, rule, save, top_down, transform_postorder, transform_preorder
from regraft.ast import Literal, Struct, alpha_equal, free_names, substitute, validate
from regraft.ast.term import COMPILED
from regraft.errors import LimitError
from regraft.rewrite import passes
from tests.cases import TEST_ALL
from tests.terms import chain, fn, let, lit, ref

DEPTH = (1_000_000 if TEST_ALL else 200_000) if COMPILED else 20_000


@rule(Literal)
def increment(node):
    return lit(int(node.value) + 1)


def test_a_deep_tree_is_built_compared_printed_rewritten_and_freed(tmp_path):
    one, two = chain(DEPTH, lit(1)), chain(DEPTH, lit(2))
    assert one.height == DEPTH + 1
    assert one != two
    assert str(one) == "comp#pure(" * DEPTH + "1" + ")" * DEPTH
    assert bottom_up(increment)(one) == top_down(increment)(one) == two
    for transform in (transform_postorder, transform_preorder):
        assert transform(
            one, lambda n: (lit(2), True) if n.height == 1 and n == lit(1) else (n, False)
        ) == (two, True)
    assert hash(pickle.loads(pickle.dumps(one))) == hash(one)
    with pytest.raises(LimitError, match="too deep"):
        save(one, tmp_path / "deep.pb")


def test_names_in_a_deep_tree():
    node, x = ref("x"), ref("x")
    for _ in range(DEPTH):
        node = let("x", x, node)
    assert free_names(node) == {"x"}
    closed = fn("y", substitute(node, {"x": ref("y")}))
    validate(closed)
    assert alpha_equal(closed, fn("x", node))
    assert passes.simplify(closed).height <= 3


def test_a_deep_type():
    def nested(leaf):
        for _ in range(DEPTH):
            leaf = Struct([leaf])
        return leaf

    one = nested(lit(1))
    assert str(one.type_signature) == "<" * DEPTH + "int32" + ">" * DEPTH
    assert bottom_up(increment)(one) == nested(lit(2))


@pytest.mark.parametrize("wrappers", range(4))
def test_freeing_a_deep_tree_leaves_its_neighbours_in_memory_alone(wrappers):
    """See `remove_trashcans` in setup.py. The lists shift the level at which freeing is put off."""
    doomed, kept = lit(1), lit(1)
    for _ in range(2_000):
        doomed, kept = let("x", lit(1), doomed), let("x", lit(1), kept)
    for _ in range(wrappers):
        doomed = [doomed]
    del doomed
    assert str(kept) == "(let x=1 in " * 2_000 + "1" + ")" * 2_000
