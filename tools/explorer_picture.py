"""Remakes docs/explorer.png. Run it as `python -m tools.explorer_picture`; it needs Chromium."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tools.browser import chromium
from tools.core import ROOT

EXPLAIN = ["explain", "tests/corpus/fedavg_cnn/computation.pb", "--passes", "simplify,optimize"]

with tempfile.TemporaryDirectory() as folder, chromium() as browser:
    trace = Path(folder, "trace.html")
    subprocess.run([sys.executable, "-m", "regraft", *EXPLAIN, "-o", trace], cwd=ROOT, check=True)
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.goto(trace.as_uri())
    page.click("#rules tr:has-text('fuse_maps')")
    page.click("#title")
    for key in ("Escape", "c"):
        page.keyboard.press(key)
    page.screenshot(path=ROOT / "docs/explorer.png")
