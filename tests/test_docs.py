"""The Python in the README and the docs runs as printed."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from gatecrash.attacks import ATTACKS, Coverage
from gatecrash.data.named import NAMED
from gatecrash.defences.training import RECIPES
from gatecrash.evaluate.audit.effort import EFFORTS

ROOT = Path(__file__).parent.parent
BLOCKS = {
    f"{page.name}:{number}": code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("code", BLOCKS.values(), ids=BLOCKS)
@pytest.mark.usefixtures(
    "short_planning", "short_pricing", "shared_training", "short_side_work", "one_restart", "no_manners"
)
def test_an_example_runs_and_its_attack_works(code, graph, monkeypatch, tmp_path):
    monkeypatch.setitem(NAMED, "demo", lambda: graph)
    monkeypatch.setitem(ATTACKS, "coverage", Coverage(("gcn",), rounds=1, steps=4))
    for name in ("pgd", "r-nia"):
        monkeypatch.setitem(ATTACKS, name, replace(ATTACKS[name], steps=15, step_size=0.1))
    monkeypatch.setitem(RECIPES, "default", replace(RECIPES["default"], epochs=60))
    for name in ("quick", "standard"):
        monkeypatch.setitem(EFFORTS, name, replace(EFFORTS[name], queries=10, restarts=1, most_restarts=1))
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code, names)
    if "flips" in names:
        assert names["flips"].success_rate > 0
    elif "certificate" in names:
        assert 0 < names["certificate"].certified_accuracy <= names["certificate"].smoothed_accuracy
    elif "price" in names:
        assert 0 < names["price"].cost < 600
    elif "comparison" in names:
        assert names["comparison"].interval[0] < names["comparison"].difference < names["comparison"].interval[1]
    elif "proven" in names:
        assert names["proven"].certified_accuracy > 0.5
    elif "cosine" in names:
        assert 0 < names["cosine"] < 1
    else:
        assert names["result"].robust_accuracy < names["result"].clean_accuracy
