import itertools
import re

import pytest

from benchmarks import rounds
from benchmarks.__main__ import main
from benchmarks.measure import OURS, Contender, DisagreementError, Row, measure


def test_trees_are_compared_with_the_peer(capsys):
    main(["--only", "trees", "--nodes", "100", "--repeats", "1"])
    table = capsys.readouterr().out
    assert table.count("100 nodes") == len(re.findall(r"federated-language .*\dx", table)) == 4


@pytest.mark.parametrize(
    ("python", "reason"), [("absent/python", "there is no absent/python"), ("false", "stopped")]
)
def test_without_tff_the_round_is_ours_alone(capsys, monkeypatch, python, reason):
    monkeypatch.setenv("TFF_PYTHON", python)
    monkeypatch.setattr(rounds, "GROUPS", [rounds.uneven])
    main(["--only", "rounds", "--clients", "2", "--repeats", "1"])
    table = capsys.readouterr().out
    assert re.search(rf"2 clients \(loop\) +{OURS} +\d", table)
    assert re.search(f"TFF 0.87 was not run: .*{reason}", table)


def test_the_rounds_written_by_hand_agree_with_ours():
    rows = list(rounds.speed_cases(3, None))
    assert [len(measure(row, 1)) for row in rows] == [3, 3, 3]


def test_runs_are_interleaved_after_a_warm_up():
    clock = itertools.count()
    contender = Contender(lambda: (next(clock), "same"))
    row = Row("work", {OURS: contender, "peer": contender})
    assert measure(row, 2) == {OURS: [2, 4], "peer": [3, 5]}


def test_different_outputs_are_not_timed():
    row = Row("work", {OURS: Contender(lambda: (1, "a")), "peer": Contender(lambda: (1, "b"))})
    with pytest.raises(DisagreementError, match="regraft and peer"):
        measure(row, 1)
