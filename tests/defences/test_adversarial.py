from dataclasses import replace

import numpy as np
import pytest
import torch
from support import UserStyle
from torch.nn.utils import parameters_to_vector

import gatecrash
from gatecrash.attacks import Coverage
from gatecrash.attacks.training import coverage
from gatecrash.attacks.training.coverage import TrainingCoverageAttack
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.validation import validate
from gatecrash.evaluate.flip.poison import _fit_like
from gatecrash.models.training import batches
from gatecrash.models.training.batches import Batches, Examples

THREAT = gatecrash.Threat(nodes=9, edges=90, features="box")


@pytest.fixture(scope="module")
def few_labels(graph):
    """Half of its nodes are in no split."""
    return replace(graph, train=np.arange(60), val=np.arange(60, 100), test=np.arange(100, 200))


def weights(model):
    return parameters_to_vector(model.parameters())


def quickly(graph, **settings):
    return gatecrash.train("gcn", graph, hidden=8, epochs=3, adversarial="coverage", **{"threat": THREAT} | settings)


def robust_accuracy(model, graph):
    return gatecrash.audit(model, graph, THREAT, access="white-box", attacks=[Coverage(rounds=1, steps=4)])


def training_attack(model, graph, threat, calls):
    """The last injection against the test nodes, and their accuracy under it."""
    adversary, injections, rng = TrainingCoverageAttack(threat.on(graph), len(graph.test)), [], stream(0)

    def spy(*arguments):
        injections.append(adversary(*arguments))
        return injections[-1]

    attacked = Batches(model, Examples(graph, graph.test), adversary=spy)
    scores = [attacked.draw(rng, with_dropout=False)[0] for _ in range(calls)][-1]
    return injections[-1], scores


@pytest.mark.parametrize(("share_alike", "least"), [(0, 0.6), (coverage.SHARE_ALIKE, 0.5)])
def test_the_quick_attack_does_most_of_the_real_ones_harm(model, few_labels, monkeypatch, share_alike, least):
    """Rows that are kept alike to their partners are there for hardened models, and cost harm on this plain one.

    Over 16 seeds the share is 0.71 ± 0.06 without them. With them it is 0.60 ± 0.05 and never under 0.5, so a bar
    of 0.6 would only test the seed.
    """
    monkeypatch.setattr(coverage, "SHARE_ALIKE", share_alike)
    injection, scores = training_attack(model, few_labels, THREAT, calls=16)
    attacked = injection.apply(few_labels)
    assert torch.allclose(scores, model(attacked.x, attacked.edge_index)[few_labels.test], atol=1e-3)
    assert not np.isin(injection.edges[1], few_labels.test).all()
    real = robust_accuracy(model, few_labels)
    harm = real.clean_accuracy - (scores.argmax(1) == few_labels.y[few_labels.test]).float().mean()
    assert harm > least * (real.clean_accuracy - real.robust_accuracy) > 0.1


@pytest.mark.parametrize("features", ["realistic", "zero"])
def test_the_quick_attack_keeps_to_the_threat(features, model, few_labels):
    threat = gatecrash.Threat(9, 45, max_degree=5, features=features, linkable=range(0, 400, 3), directed=True)
    injection, _ = training_attack(model, few_labels, threat, calls=3)
    validate(injection, few_labels, threat.on(few_labels))
    assert injection.num_edges > 30


def test_a_users_model_is_hardened_on_a_copy(few_labels):
    torch.manual_seed(0)
    standard = UserStyle(few_labels.num_features, few_labels.num_classes)
    optimiser = torch.optim.Adam(standard.parameters(), 0.01)
    for _ in range(25):
        optimiser.zero_grad()
        scores = standard(few_labels.x, few_labels.edge_index)
        torch.nn.functional.nll_loss(scores[few_labels.train], few_labels.y[few_labels.train]).backward()
        optimiser.step()
    standard.head.bias.requires_grad_(False)
    was = weights(standard).clone()
    hardened = gatecrash.train_adversarially(standard, few_labels, THREAT, epochs=40)
    assert weights(standard).equal(was)
    assert standard.training
    assert hardened.head.bias.equal(standard.head.bias)
    before, after = (robust_accuracy(model, few_labels) for model in (standard, hardened))
    assert after.robust_accuracy > before.robust_accuracy + 0.1
    assert after.clean_accuracy > before.clean_accuracy - 0.05


def test_only_training_labels_are_learnt(few_labels):
    y = few_labels.y.clone()
    y[100:] = 0
    assert weights(quickly(few_labels)).equal(weights(quickly(replace(few_labels, y=y))))


def test_test_nodes_cannot_affect_inductive_weights(few_labels):
    x, threat = few_labels.x.clone(), replace(THREAT, linkable=range(50, 400))
    x[few_labels.test] = 30 * x[few_labels.test] - 4
    first, second = (quickly(g, threat=threat, inductive=True) for g in (few_labels, replace(few_labels, x=x)))
    assert weights(first).equal(weights(second))


def test_poisoning_retrains_a_saved_model_against_its_threat(few_labels, tmp_path):
    trained = quickly(few_labels, threat=replace(THREAT, fixed={0: 0}, linkable=range(300)))
    gatecrash.save_model(trained, tmp_path / "model.safetensors")
    loaded = gatecrash.load_model(tmp_path / "model.safetensors")
    assert loaded.method == trained.method
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(_fit_like.__globals__, "train", lambda *a, **settings: gatecrash.train(*a, epochs=3, **settings))
        assert weights(_fit_like(loaded)(few_labels.to_data(), 0)).equal(weights(trained))


def test_a_large_graph_is_sampled_for_a_builtin_model_and_refused_for_another(few_labels, model, monkeypatch):
    monkeypatch.setattr(batches, "MOST_FULL_BATCH_NODES", 100)
    monkeypatch.setattr(batches, "BATCH_NODES", 32)
    graph = replace(few_labels, test=np.arange(100, 400))
    hardened = gatecrash.train_adversarially(model, graph, THREAT, epochs=5)
    assert not weights(hardened).equal(weights(model))
    assert (hardened(graph.x, graph.edge_index).argmax(1) == graph.y).float().mean() > 0.6
    with pytest.raises(gatecrash.InputError, match="too large"):
        gatecrash.train_adversarially(UserStyle(graph.num_features), graph)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"adversarial": "fgsm"}, "Unknown adversary"),
        ({"adversarial": True, "threat": THREAT}, "only in training against coverage"),
        ({"adversarial": "coverage", "threat": 5}, "must be a gatecrash.Threat"),
    ],
)
def test_bad_settings_are_refused(settings, message, graph):
    with pytest.raises(gatecrash.InputError, match=message):
        gatecrash.train("gcn", graph, **settings)
