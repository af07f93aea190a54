"""The Python in the README and the docs runs as printed."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from shortcuts import shorten_side_work

from gatecrash.attacks import ATTACKS, Coverage
from gatecrash.data.named import NAMED
from gatecrash.defences.training import RECIPES

ROOT = Path(__file__).parent.parent
BLOCKS = {
    f"{page.name}:{number}": code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("code", BLOCKS.values(), ids=BLOCKS)
def test_an_example_runs_and_its_attack_works(code, graph, monkeypatch, tmp_path):
    monkeypatch.setitem(NAMED, "demo", lambda: graph)
    monkeypatch.setitem(ATTACKS, "coverage", Coverage(("gcn",), rounds=1, steps=4))
    monkeypatch.setitem(RECIPES, "default", replace(RECIPES["default"], epochs=60))
    shorten_side_work(monkeypatch)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code, names)
    if "flips" in names:
        assert names["flips"].success_rate > 0
    elif "certificate" in names:
        assert 0 < names["certificate"].certified_accuracy <= names["certificate"].smoothed_accuracy
    elif "cosine" in names:
        assert 0 < names["cosine"] < 1
    else:
        assert names["result"].robust_accuracy < names["result"].clean_accuracy
