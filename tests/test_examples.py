"""The examples run as they are, and show what they claim."""

import runpy
from pathlib import Path

import gatecrash

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_own_model():
    names = runpy.run_path(str(EXAMPLES / "own_model.py"))
    result = names["result"]
    assert result.strongest.engine == "incremental"
    assert names["checked"] == result.robust_accuracy < result.clean_accuracy - 0.05


def test_new_attack():
    new, random = runpy.run_path(str(EXAMPLES / "new_attack.py"))["result"].runs
    assert new.accuracy < random.accuracy - 0.03


def test_controlled_accounts():
    graph = gatecrash.generate(nodes=300, edges=700, features=20, classes=2)
    fakes, controlled = runpy.run_path(str(EXAMPLES / "controlled_accounts.py"))["main"](graph, "quick").values()
    assert not controlled.injection.num_nodes
    assert max(fakes.robust_accuracy, controlled.robust_accuracy) < fakes.clean_accuracy - 0.1
