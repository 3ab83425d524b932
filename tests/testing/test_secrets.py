"""A secure sum that is made plain is found, whatever it takes to make its secret vary."""

import numpy as np
import pytest

from regraft.testing import Counterexample, assert_equivalent

COUNT = "sequence_reduce(<x, 0, (q:<int32,int32> -> generic_plus(<q[0],1>))>)"


def field(index, member):
    return f"federated_map(<(x:{member} -> x[{index}]), v>)"


def secure(values):
    return f"federated_secure_sum(<{values}, 2147483647>)"


def assert_exposes(member, before, after, **options):
    before, after = (f"(v:{{{member}}}@CLIENTS -> {body})" for body in (before, after))
    assert_equivalent(before, before, seed=0)
    with pytest.raises(Counterexample, match="shows the server more"):
        assert_equivalent(before, after, seed=0, **options)


@pytest.mark.parametrize(
    ("member", "secret"),
    [
        ("int32*", COUNT),
        ("int32[?]", "tf.Size(x)"),
        ("float32[3]", "tf.ArgMax(<x, 0, output_type='int32'>)"),
        ("int32[3]", "tf.Sub(<tf.Max(<x, 0>), tf.Min(<x, 0>)>)"),
        ("int32", "tf.Cast(<tf.Equal(<x, 777>), DstT='int32'>)"),
        ("int32", "tf.Cast(<tf.Greater(<x, 100000>), DstT='int32'>)"),
        ("float32", "tf.Cast(<tf.Less(<x, -1e6>), DstT='int32'>)"),
    ],
)
def test_a_secret_may_be_a_length_a_vote_or_past_a_threshold(member, secret):
    if "tf." in secret:
        pytest.importorskip("tensorflow")
    values = f"federated_map(<(x:{member} -> {secret}), v>)"
    hidden, plain = secure(values), f"federated_sum({values})"
    assert_exposes(member, hidden, plain)
    assert_exposes(member, f"<{hidden}, {hidden}>", f"<{hidden}, {plain}>")
    negate = "(n:int32 -> generic_multiply(<n, -1>))"
    disguised = f"federated_sum(federated_map(<{negate}, {values}>))"
    assert_exposes(member, hidden, f"federated_apply(<{negate}, {disguised}>)")


@pytest.mark.parametrize("width", [4, 20])
def test_a_public_field_that_looks_like_the_secret_does_not_hide_it(width):
    member = f"<{','.join(['int32'] * width)}>"
    public, secret = f"federated_sum({field(width - 2, member)})", field(width - 1, member)
    assert_exposes(member, f"<{public}, {secure(secret)}>", f"<{public}, federated_sum({secret})>")
    assert_exposes(
        member,
        f"<{public}, {public}, {secure(secret)}>",
        f"let n={public} in <n, n, federated_sum({secret})>",
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"<{secure('v')}, {secure('v')}>", f"let s={secure('v')} in <s, s>"),
        (f"<{secure('v')}, federated_sum(v)>", "<federated_sum(v), federated_sum(v)>"),
        (secure("federated_value_at_clients(7)"), "federated_sum(federated_value_at_clients(7))"),
    ],
)
def test_nothing_is_lost_if_it_is_still_hidden_was_public_or_is_shared(before, after):
    programs = (f"(v:{{int32}}@CLIENTS -> {body})" for body in (before, after))
    assert assert_equivalent(*programs, seed=0) is None


@pytest.mark.parametrize("width", [4, 20])
def test_the_secure_field_may_not_change_places_with_a_public_one(width):
    member = f"<{','.join(['int32'] * width)}>"
    public, secret = field(width - 2, member), field(width - 1, member)
    assert_exposes(
        member,
        f"<federated_sum({public}), {secure(secret)}>",
        f"<{secure(public)}, federated_sum({secret})>",
        assume=lambda x: x >= 0,
    )


def test_the_server_learns_nothing_from_its_own_state():
    both = f"federated_zip_at_server(<s, {secure('federated_value_at_clients(1)')}>)"
    before = f"federated_apply(<(q:<int32,int32> -> generic_multiply(q)), {both}>)"
    after = "federated_sum(federated_broadcast(s))"
    programs = (f"(s:int32@SERVER -> {body})" for body in (before, after))
    assert assert_equivalent(*programs, seed=0) is None


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64"])
def test_a_modulus_may_be_the_largest_integer(dtype):
    total = f"federated_secure_modular_sum(<v, {np.iinfo(dtype).max}:{dtype}>)"
    bodies = f"<{total}, {total}>", f"let s={total} in <s, s>"
    programs = (f"(v:{{{dtype}}}@CLIENTS -> {body})" for body in bodies)
    assert assert_equivalent(*programs, seed=0) is None
    assert_exposes(dtype, total, f"<{total}, federated_sum(v)>[0]")
