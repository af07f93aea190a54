"""The examples run as they are, and show what they claim."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToUndirected

import gatecrash
from gatecrash.attacks import CONTROLLED_ATTACKS, OwnLinks
from gatecrash.evaluate.audit.effort import EFFORTS
from gatecrash.models.training import imitation

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture(autouse=True)
def _few_queries(monkeypatch):
    monkeypatch.setitem(EFFORTS, "quick", replace(EFFORTS["quick"], queries=20, restarts=1, most_restarts=1))


@pytest.mark.usefixtures("short_planning")
def test_own_model():
    names = runpy.run_path(str(EXAMPLES / "own_model.py"))
    result = names["result"]
    assert result.strongest.engine == "traced"
    assert names["checked"] == result.robust_accuracy < result.clean_accuracy - 0.05


def test_new_attack():
    new, random = runpy.run_path(str(EXAMPLES / "new_attack.py"))["result"].runs
    assert new.accuracy < random.accuracy - 0.03


@pytest.mark.usefixtures("short_planning")
def test_controlled_accounts(monkeypatch):
    monkeypatch.setitem(CONTROLLED_ATTACKS, "own-links", OwnLinks(rounds=1, trials=2))
    graph = gatecrash.generate(nodes=300, edges=700, features=20, classes=2)
    fakes, controlled = runpy.run_path(str(EXAMPLES / "controlled_accounts.py"))["main"](graph, "quick").values()
    assert not controlled.injection.num_nodes
    assert max(fakes.robust_accuracy, controlled.robust_accuracy) < fakes.clean_accuracy - 0.1


@pytest.mark.usefixtures("short_planning")
def test_typed_graph(capsys):
    torch.manual_seed(0)
    data, genre, film = HeteroData(), torch.arange(400) % 2, torch.arange(800) % 400
    data["Movie"].update({"x": torch.randn(400, 3), "y": genre, "train_mask": torch.arange(400) < 100})
    data["Movie"].test_mask, data["Actor"].x = ~data["Movie"].train_mask, torch.randn(800, 4) + genre[film, None]
    data["Actor", "ACTED_IN", "Movie"].edge_index = torch.stack([torch.arange(800), film])
    result = runpy.run_path(str(EXAMPLES / "typed_graph.py"))["main"](ToUndirected()(data), "quick", 10)
    assert result.robust_accuracy < result.clean_accuracy - 0.3
    assert f"own forward pass gives {result.robust_accuracy:.1%}" in capsys.readouterr().out


@pytest.mark.usefixtures("short_planning")
def test_trees_on_reviews(monkeypatch):
    monkeypatch.setattr(imitation, "RECIPE", replace(imitation.RECIPE, epochs=10))
    rng, names = np.random.default_rng(0), runpy.run_path(str(EXAMPLES / "trees_on_reviews.py"))
    is_spam = np.arange(600) < 150
    users = np.where(is_spam, 1000 + np.arange(600), rng.integers(150, size=600))
    result = names["main"](names["reviews_graph"](users, rng.integers(12, size=600), is_spam), 15, "quick")
    assert result.strongest.engine == "traced"
    assert result.robust_accuracy < result.clean_accuracy - 0.3
