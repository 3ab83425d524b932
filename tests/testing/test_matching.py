"""Programs that are built from a pattern, and the checks that start from them."""

import pytest
from hypothesis import Phase, given, settings
from hypothesis import find as find_example
from hypothesis import strategies as st

from regraft import bottom_up, law, rule
from regraft.ast import Block, Lambda, Literal, Reference, TensorType, validate
from regraft.ast.names.binding import bound_names
from regraft.ast.runtimes.draws import holds_draw
from regraft.errors import InvalidValueError, TypeMismatchError
from regraft.rewrite import find, rules, walk, when
from regraft.rewrite.strategies import step_of
from regraft.testing import (
    Counterexample,
    NeverFired,
    check,
    check_commute,
    evaluate,
    programs,
    values,
)
from regraft.testing.generate.choices import Seeded
from regraft.testing.generate.generators import program_for, program_matching
from regraft.testing.generate.goals import overlaps, step_with_pattern
from regraft.testing.generate.terms import Hints
from tests.cases import TEST_ALL
from tests.operations import fresh
from tests.patterns import cut_patterns

pytestmark = pytest.mark.filterwarnings("ignore::regraft.testing.LostFieldNames")

EXAMPLES = None if TEST_ALL else 60
fuse = law(
    "fuse", "federated_map(<g, federated_map(<f, v>)>) => federated_map(<(x -> g(f(x))), v>)"
)
eta = law("eta", "(x -> f(x)) => f")
plus_zero = law("plus_zero", "generic_plus(<x, 0>) => x")
SWAP = "generic_plus(<a, b>) => generic_plus(<b, a>)"


def is_out_of_order(a, b):
    return isinstance(a, Literal) and not isinstance(b, Literal)


def sample(pattern, count):
    step = step_with_pattern(pattern)
    return [program_matching(step, 12, Seeded(seed)) for seed in range(count)]


@pytest.mark.parametrize(
    "pattern",
    [
        "generic_plus(<x, generic_zero>)",
        "federated_mean(federated_map(<(p -> p.loss), federated_zip_at_clients(<a, b>)>))",
        "federated_secure_sum(<v, bound>)",
        "switch(<i, <f, g, f>, x>)",
        "let a=x, b=x in generic_divide(<a, b>)",
    ],
)
@settings(max_examples=15, deadline=None, derandomize=True)
@given(data=st.data())
def test_each_program_has_a_match_and_runs(pattern, data):
    program = data.draw(programs(matching=pattern))
    validate(program)
    assert find(program, pattern)
    argument = data.draw(values(program.parameter_type, num_clients=2))
    assert evaluate(program, argument, num_clients=2, seed=0) is not None


def test_a_program_is_built_for_any_pattern_that_is_cut_from_one():
    for _, pattern in cut_patterns(1000 if TEST_ALL else 80, depth=4):
        assert find(sample(pattern, 1)[0], pattern), pattern


def test_the_programs_vary_in_types_and_in_what_surrounds_the_match():
    seen = set()
    for program in sample("generic_plus(<generic_multiply(<a, b>), c>)", 200):
        found = find(program, "generic_plus(<generic_multiply(<a, b>), c>)")[0]
        declared, above = found.node.type_signature, [program]
        for index in found.place:
            above.append(above[-1].children()[index])
        names = [name for node in walk(program) for name in bound_names(node)]
        locals_ = [x for node in above if isinstance(node, Block) for _, x in node.locals]
        facts = {
            "placed": declared.has_placement,
            "array": isinstance(declared, TensorType) and declared.shape,
            "through let": isinstance(found.node.argument, Reference),
            "alias": any(isinstance(each, Reference) for each in locals_),
            "shadowing": len(set(names)) < len(names),
            "under a lambda": any(isinstance(each, Lambda) for each in above[1:]),
            "draws": holds_draw(found.node),
            "literals": all(isinstance(each, Literal) for each in found.variables.values()),
        }
        seen |= {fact for fact, is_true in facts.items() if is_true}
        seen |= {declared.dtype.name} if isinstance(declared, TensorType) else set()
    assert seen >= {*facts, "int32", "float32", "uint8", "float64"}


def test_a_law_stands_for_its_left_side_and_the_simplest_program_is_small():
    options = settings(database=None, derandomize=True, phases=[Phase.generate])
    program = find_example(programs(matching=plus_zero), lambda _: True, settings=options)
    assert program.size <= 6 and bottom_up(plus_zero)(program) != program


def test_what_cannot_be_matched_is_refused():
    with pytest.raises(TypeMismatchError, match="a law or a rule with a pattern"):
        programs(matching=rules.call_to_block)
    with pytest.raises(TypeMismatchError, match="no well-typed program"):
        programs(matching="<a, b>[2]")
    picky = fresh(lambda _: None).uri
    with pytest.raises(InvalidValueError, match=f"cannot build a program that matches {picky}"):
        sample(f"{picky}(x)", 1)


@pytest.mark.parametrize("made", [fuse, eta, plus_zero], ids=lambda each: each.name)
def test_the_laws_of_the_manual_pass(made):
    assert check(made, max_examples=EXAMPLES, seed=0).rewritten == (EXAMPLES or 1000)


def test_a_sum_commutes_unless_it_is_of_strings():
    with pytest.raises(Counterexample) as caught:
        check(law("swap", SWAP, where=is_out_of_order), seed=0)
    assert "str" in str(caught.value.before.type_signature)

    def on_numbers(a, b):
        return is_out_of_order(a, b) and a.type_signature.dtype.kind != "U"

    assert check(law("swap", SWAP, where=on_numbers), max_examples=EXAMPLES, seed=0).rewritten >= 60


@pytest.mark.parametrize(
    ("text", "guard"),
    [
        (  # Every operand is a literal.
            "generic_max(<generic_max(<a:int8, b>), generic_max(<c, d>)>)"
            " => generic_max(<generic_max(<a, c>), generic_max(<b, d>)>)",
            lambda **terms: all(isinstance(each, Literal) for each in terms.values()),
        ),
        # Only the right side says that `v` holds floats, and that `s` has a fifth field.
        ("federated_sum(v) => let unused=federated_mean(v) in federated_sum(v)", None),
        ("<s, t> => let unused=s[4].name(t) in <s, t>", None),
        ("generic_multiply(<x:complex64[3], 1+0j>) => generic_multiply(<1+0j, x>)", None),
        ("<<a, <b, <c, <d, 77>>>>, e>[0][1][1][1][1] => 77", None),
    ],
)
def test_a_law_with_a_rare_shape_fires_at_once(text, guard):
    summary = check(law("rare", text, where=guard), max_examples=10, seed=0)
    assert summary.rewritten == 10 and summary.programs < 100


def test_a_law_on_a_defined_operation_is_checked():
    double = fresh(
        lambda t: t if t == TensorType("int32", [2]) else None, numpy=lambda x: x * 2
    ).uri
    right = law("right", f"{double}({double}(x)) => generic_multiply(<x, 4>)")
    assert check(right, max_examples=20, seed=0).rewritten == 20
    with pytest.raises(Counterexample):
        check(law("wrong", f"{double}({double}(x)) => generic_multiply(<x, 2>)"), seed=0)


@pytest.mark.parametrize(
    ("subject", "reason"),
    [
        (law("idle", SWAP, where=lambda: False), "the guard said no"),
        (law("idle", "<a, b>[0] => <a>", where=lambda a: a.size > 3), "in place of a"),
        (law("idle", "f(a) => f(a)"), "gives the node as it is"),
        (rule(pattern="<a, b>[0]")(lambda a: None), "the function left it alone"),
        (when(lambda node: False, eta), "On its own eta does fire"),
    ],
)
def test_a_law_that_never_fires_is_told_its_nearest_miss(subject, reason, monkeypatch):
    monkeypatch.setattr("regraft.testing.search.fuzzer._TRIES_TO_FIRE", 20)
    with pytest.raises(NeverFired, match=reason) as caught:
        check(subject, max_examples=10, seed=0)
    assert "`return` missing" not in str(caught.value)


@pytest.mark.parametrize(
    ("outer", "inner", "common"),
    [
        ("generic_plus(<x, x>)", "generic_plus(<y, 7>)", ["generic_plus(<7, 7>)"]),
        ("generic_plus(<x, 1>)", "generic_plus(<y, 7>)", []),
        ("<x, x>", "<y, generic_plus(<y, y>)>", []),
        ("generic_plus(<x:int32, y>)", "generic_plus(<z, 0.5>)", []),
        ("(x -> f(x))", "(y -> federated_sum(y))", ["(z -> federated_sum(z))"]),
        ("(x -> f(x))", "(y -> body)(a)", ["(x -> (y -> body)(x))"]),
        (
            "<federated_sum(v), federated_sum(w)>",
            "federated_sum(federated_broadcast(x))",
            [
                "<federated_sum(federated_broadcast(x)), _>",
                "<_, federated_sum(federated_broadcast(x))>",
            ],
        ),
    ],
)
def test_overlaps_are_the_terms_that_match_both(outer, inner, common):
    goals = overlaps(step_with_pattern(outer), step_with_pattern(inner))
    assert len(goals) == len(common)
    for goal, pattern in zip(goals, common, strict=True):
        made = [program_for(goal, Seeded(n), Hints(), 8, False) for n in range(20)]
        assert sum(bool(each and find(each, pattern)) for each in made) >= 8


def test_a_law_overlaps_itself_below_its_root():
    assert len(overlaps(step_of(fuse), step_of(fuse))) == 1


def test_order_is_seen_to_matter_where_two_laws_overlap_deep_down():
    outer = law("outer", "generic_max(<generic_min(<a, <b, <c, 41>>>), d>)[1] => d[1]")
    inner = law("inner", "generic_min(<<<43, p>, q>, r>) => generic_min(<r, <<43, p>, q>>)")
    with pytest.raises(Counterexample) as caught:
        check_commute(outer, inner, max_examples=100, seed=0)
    assert "41" in str(caught.value.before) and "43" in str(caught.value.before)


def test_laws_that_do_not_overlap_commute():
    times_one = law("times_one", "generic_multiply(<x:float32, 1.0>) => x")
    assert all(check_commute(plus_zero, times_one, max_examples=40, seed=0).firings.values())
