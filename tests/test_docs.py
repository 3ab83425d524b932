"""Runs the Python examples of the manual. The blocks of one page share their names."""

import re

import pytest

from tools.core import ROOT

EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "tests").mkdir()
    for folder in ("tests/corpus", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {"__name__": "example"}
    for example in EXAMPLE.finditer(text):
        lines_before = "\n" * text.count("\n", 0, example.start(1))
        exec(compile(lines_before + example[1], str(page), "exec"), names)


def test_the_manual_shows_the_grammar_in_use():
    page = (ROOT / "docs/text.md").read_text("utf-8")
    grammar = (ROOT / "regraft/ast/text/grammar.lark").read_text("utf-8")
    rules = re.split(r"^\n(?=[A-Z])", grammar, maxsplit=1, flags=re.MULTILINE)[0]
    assert f"```lark\n{rules}```" in page
