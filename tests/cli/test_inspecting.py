"""`explain` and `why-not` as commands. test_explorer.py opens the page."""

import json
import re
import sys
from pathlib import Path

import pytest

import regraft
from regraft.cli.explorer import page
from tests.terms import let, lit, plus, ref, struct

OWN = """
from regraft import Pipeline, bottom_up, rule
from regraft.ast import Literal, Struct
from regraft.rewrite import passes, rules

@rule("generic_plus")
def drop_zero(node):
    match node.argument:
        case Struct([left, Literal(0)]):
            return left

@rule(Literal)
def crashing(node):
    return 1 / 0

def first(node):
    return node.result[0]

compiler = Pipeline("compiler", bottom_up(rules.fold_constants), passes.simplify)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine.py").write_text(OWN)
    sums = struct(*(plus(lit(n), lit(0)) for n in range(1, 6)), ref("a"))
    regraft.save(let("unused", lit(1), "a", lit(2), sums), "sums.rg")
    yield
    sys.modules.pop("mine", None)


def data_of(path):
    return json.loads(re.search('id="data">(.*?)</script>', Path(path).read_text("utf-8"))[1])


def test_each_pass_is_a_stage_whatever_it_is(invoke):
    listed = "mine:drop_zero,mine:compiler"
    status, out, err = invoke("explain", "sums.rg", "--passes", listed, "-o", "out.html")
    assert (status, out) == (0, "") and "30 -> 7 nodes, 7 firings: wrote out.html" in err
    stages = [(x["depth"], x["name"], x["start"], x["stop"]) for x in data_of("out.html")["stages"]]
    assert stages == [
        (0, "mine:drop_zero", 0, 5),
        (0, "mine:compiler", 5, 7),
        (1, "bottom_up(fold_constants)", 5, 5),
        (1, "simplify", 5, 7),
    ]
    assert invoke("explain", "sums.rg", "--passes", "mine:first")[0] == 0
    assert [stage["name"] for stage in data_of("trace.html")["stages"]] == ["mine:first"]


def test_a_rule_of_two_passes_has_one_row(invoke):
    invoke("explain", "sums.rg", "--passes", "fold_constants,simplify")
    rows = [rule for rule in data_of("trace.html")["rules"] if rule["name"] == "fold_constants"]
    assert [row["firings"] for row in rows] == [5]


def test_a_failure_leaves_the_old_page_and_gets_one_of_its_own(invoke):
    Path("trace.html").write_text("old")
    status, _, err = invoke("explain", "sums.rg", "--passes", "mine:crashing")
    assert status == 1 and "ZeroDivisionError" in err and Path("trace.html").read_text() == "old"
    assert "trace.failed.html shows" in err
    assert "ZeroDivisionError" in data_of("trace.failed.html")["failure"]
    status, _, err = invoke("explain", "sums.rg", "-o", "missing/trace.html")
    assert status == 1 and "cannot write missing/trace.html" in err
    assert invoke("explain", "sums.rg", "-o", "sums.rg")[0] == 2


def test_firings_past_the_limit_are_told_of_and_rare_rules_are_kept(invoke, monkeypatch):
    monkeypatch.setattr(page, "MAX_FIRINGS", 3)
    err = invoke("explain", "sums.rg", "--passes", "mine:drop_zero,drop_unused_locals")[2]
    assert "3 of 6 firings are left out." in err
    assert [row[0] for row in data_of("trace.html")["firings"]] == [0, 1, 5]


def test_the_page_of_a_failure_keeps_the_last_firings(invoke, monkeypatch):
    monkeypatch.setattr(page, "MAX_FIRINGS", 2)
    err = invoke("explain", "sums.rg", "--passes", "mine:drop_zero,mine:crashing")[2]
    assert "3 of 5 firings are left out" in err
    assert [row[0] for row in data_of("trace.failed.html")["firings"]] == [3, 4]


def test_why_not_follows_a_rule_through_all_passes(invoke):
    status, out, _ = invoke(
        "why-not", "drop_zero", "sums.rg", "--passes", "simplify,mine:drop_zero"
    )
    assert status == 0 and out.startswith("drop_zero fired on 0 nodes\n")
    assert "  generic_plus(<3,0>)\n    by fold_constants; it would have fired here\n" in out
    out = invoke("why-not", "mine:drop_zero", "sums.rg", "--passes", "mine:first,mine:drop_zero")[1]
    assert "fired on 1 node\n" in out and out.count("by mine:first") == 4


def test_why_not_runs_the_rule_alone_by_default(invoke):
    assert invoke("why-not", "mine:drop_zero", "sums.rg")[1] == "drop_zero fired on 5 nodes\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mine:drop_zero", "--passes", "simplify"], "cannot fire: it is no part of simplify"),
        (["simplify"], "simplify is not a single rule; give it as --passes, and name one of fold"),
        (["fuse_map"], "did you mean fuse_maps?"),
    ],
)
def test_why_not_needs_one_rule_of_the_passes(invoke, arguments, message):
    status, _, err = invoke("why-not", arguments[0], "sums.rg", *arguments[1:])
    assert status == 1 and message in err
