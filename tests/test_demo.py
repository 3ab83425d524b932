import re

import pytest

from examples import demo
from regraft.testing import check
from tests.cases import Case

ROW = r"\D+(\d+)" * 4


def test_the_tree_shrinks_the_loss_falls_and_tff_agrees(capsys):
    demo.main()
    shown = capsys.readouterr().out
    loaded, simplified, _, optimized = map(int, re.search(" nodes" + ROW, shown).groups())
    assert optimized < simplified < loaded
    _, before_the_rule, after_it, _ = map(int, re.search("at the server" + ROW, shown).groups())
    assert after_it < before_the_rule
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", shown)]
    assert losses[-1] < losses[0] / 2
    assert "matches TFF's recorded answer" in shown


def test_the_demos_rule_keeps_meaning():
    check(demo.select_once, max_examples=100)


def test_a_wrong_answer_is_a_failure():
    recorded = Case("fedavg_adam_momentum")
    with pytest.raises(SystemExit, match="round 1 differs"):
        demo.compare(lambda argument: recorded.runs[1].result, recorded)
