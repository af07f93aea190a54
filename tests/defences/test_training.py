from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

import gatecrash
from gatecrash.attacks.baselines.gradient import GradientAttack
from gatecrash.defences.training import RECIPES


def weights(*arguments, **settings):
    return parameters_to_vector(gatecrash.train(*arguments, **settings).parameters())


def test_the_r_nia_rate_falls_tenfold_at_half_and_three_quarters():
    recipe = RECIPES["r-nia"]
    rates = [list(recipe.rates())[epoch] for epoch in (0, 2499, 2500, 3749, 3750, recipe.epochs - 1)]
    assert rates == pytest.approx([0.1, 0.1, 0.01, 0.01, 0.001, 0.001])
    assert list(replace(recipe, epochs=100).rates())[50] == pytest.approx(0.01)


@pytest.mark.parametrize("recipe", ["kipf", "r-nia"])
def test_the_papers_recipes_learn(recipe, graph):
    model = gatecrash.train("gcn", graph, recipe=recipe, epochs=100)
    assert (model(graph.x, graph.edge_index).argmax(1) == graph.y)[graph.test].float().mean() > 0.6
    assert model.architecture.hidden == (16 if recipe == "kipf" else 64)


def test_a_role_has_a_seed_stream_of_its_own(graph):
    assert not weights("gcn", graph, epochs=1).equal(weights("gcn", graph, epochs=1, role="surrogate"))


def test_bad_settings_are_refused(graph):
    with pytest.raises(gatecrash.InputError, match="recipe"):
        gatecrash.train("gcn", graph, recipe="adam")
    with pytest.raises(gatecrash.InputError, match="is for a gcn"):
        gatecrash.train("gat", graph, recipe="kipf")
    with pytest.raises(gatecrash.InputError, match="separate splits"):
        gatecrash.train("gcn", replace(graph, val=graph.train), inductive=True)


def with_other(graph, nodes):
    """The nodes get other features, labels and edges."""
    x, y = graph.x.clone(), graph.y.clone()
    x[nodes], y[nodes] = x[nodes] * 30 - 4, 0
    kept = graph.edge_index[:, ~np.isin(graph.edge_index, nodes[::2]).any(0)]
    added = torch.from_numpy(np.stack([nodes, np.resize(graph.train, len(nodes))]))
    return replace(graph, x=x, y=y, edge_index=torch.cat([kept, added, added.flip(0)], dim=1))


@pytest.mark.parametrize(("kind", "adversarial"), [("gcn", False), ("nlgcn", False), ("sage", True)])
def test_test_nodes_cannot_affect_inductive_weights(kind, adversarial, graph):
    graphs, settings = (graph, with_other(graph, graph.test)), {"epochs": 4, "adversarial": adversarial}
    assert torch.equal(*(weights(kind, each, inductive=True, **settings) for each in graphs))
    assert not torch.equal(*(weights(kind, each, **settings) for each in graphs))


def test_validation_nodes_cannot_affect_an_inductive_step(graph):
    assert torch.equal(*(weights("gcn", g, epochs=1, inductive=True) for g in (graph, with_other(graph, graph.val))))


def test_adversarial_training_makes_a_model_more_robust():
    graph = gatecrash.generate(nodes=400, edges=800, features=300, classes=3, train=0.5)
    threat, attack = gatecrash.Threat(nodes=20, edges=100, features="box"), GradientAttack(steps=40, step_size=0.05)
    standard, hardened = (
        gatecrash.audit(model, graph, threat, access="white-box", attacks=[attack])
        for model in (gatecrash.train("gat", graph, hidden=32, epochs=50, adversarial=on) for on in (False, True))
    )
    assert hardened.robust_accuracy > standard.robust_accuracy + 0.15
    assert hardened.clean_accuracy > standard.clean_accuracy - 0.1
