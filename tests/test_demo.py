import re

import pytest

from examples import demo
from tests.cases import Case


def test_the_tree_shrinks_the_loss_falls_and_tff_agrees(capsys):
    demo.main()
    shown = capsys.readouterr().out
    loaded, simplified, forwarded = map(
        int, re.search(r"nodes\D+(\d+)\D+(\d+)\D+(\d+)", shown).groups()
    )
    assert forwarded < simplified < loaded
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", shown)]
    assert losses[-1] < losses[0] / 2
    assert "matches TFF's recorded answer" in shown


def test_a_wrong_answer_is_a_failure():
    recorded = Case("fedavg_adam_momentum")
    with pytest.raises(SystemExit, match="round 1 differs"):
        demo.compare(lambda argument: recorded.runs[1].result, recorded)
