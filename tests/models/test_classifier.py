"""Awkward models get the right answer, and those that cannot be audited a reason."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import CLASSES, FEATURES, Chain, awkward_graph, builtin, random_injection, randomised, weighted
from torch import nn
from torch.nn import functional
from torch_geometric.nn import GCNConv

from gatecrash import InputError
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.engine import build_engine
from gatecrash.engine.real_pass import real_scores
from gatecrash.models.adapter.classifier import as_classifier

GRAPH = awkward_graph(0)
TWO_CLASSES = replace(GRAPH, y=GRAPH.y % 2, class_names=())
INJECTION = random_injection(GRAPH, 0, 3, 9)
CONV = randomised(lambda: GCNConv(FEATURES, CLASSES), 0)


class Around(nn.Module):
    def __init__(self, after, **parts):
        super().__init__()
        self.conv, self.after, self.parts = CONV, after, nn.ModuleDict(parts)

    def forward(self, x, edge_index):
        return self.after(self.conv(x, edge_index))


class TakesData(Around):
    def forward(self, data):
        return self.conv(data.x, data.edge_index, data.edge_weight)


class TakesWeights(Around):
    def forward(self, x, edge_index, w):
        return self.conv(x, edge_index, w)


class TakesAttributes(Around):
    def forward(self, x, edge_index, edge_attr=None):
        return self.conv(x, edge_index, edge_attr[:, 1])


class Embeds(Around):
    def forward(self, x, edge_index):
        return self.conv(x + self.parts.table(torch.arange(len(x))), edge_index)


class KeepsEdges(Around):
    def forward(self, x, edge_index):
        return self.conv(x, GRAPH.edge_index)


def expected(graph=GRAPH, fake_edge=None, weights=lambda attacked: attacked.edge_weight):
    attacked = INJECTION.apply(graph, fake_edge)
    return CONV(attacked.x, attacked.edge_index, weights(attacked)).detach()


@pytest.mark.parametrize("fake_edge", [None, 3.0, (0.5, 4.0), (3.0, 0.5, 4.0)])
@pytest.mark.parametrize("form", [TakesData, TakesWeights, TakesAttributes])
def test_edge_values_are_handed_over(form, fake_edge):
    graph = as_graph(weighted(GRAPH).to_data())
    classifier = as_classifier(form(None), graph, fake_edge)
    read = (lambda g: g.edge_attr[:, 1]) if form is TakesAttributes else (lambda g: g.edge_weight)
    torch.testing.assert_close(real_scores(classifier, graph, INJECTION), expected(graph, fake_edge, read))
    assert any("is given the edges" in note for note in classifier.notes)


def test_fake_edges_take_what_is_stated_or_else_a_real_edges_values():
    kinds = torch.eye(3)[torch.arange(GRAPH.edge_index.shape[1]) % 7 % 3]
    graph = replace(weighted(GRAPH), edge_attr=kinds)
    assert graph.fingerprint != GRAPH.fingerprint
    for attacked in (INJECTION.apply(graph, 7), INJECTION.apply(graph.to_data(), 7)):
        assert attacked.edge_weight[-18:].tolist() == [7] * 18
        assert attacked.edge_attr[-18:].tolist() == [[1, 0, 0]] * 18
    assert INJECTION.apply(graph).edge_weight[-1] == graph.edge_weight.median()


@pytest.mark.parametrize(
    ("graph", "fake_edge", "why"),
    [
        (GRAPH, 1.0, "neither weights"),
        (weighted(GRAPH), (1, 2, 3, 4), "4 values"),
        (weighted(GRAPH), float("nan"), "NaN"),
        (weighted(GRAPH), "heavy", "must be a number"),
    ],
)
def test_a_fake_edge_that_does_not_fit_is_refused(graph, fake_edge, why):
    with pytest.raises(InputError, match=why):
        as_classifier(Around(torch.clone), graph, fake_edge)


@pytest.mark.parametrize(
    "after",
    [
        lambda z: (1000 * z).softmax(1),
        lambda z: (1000 * z).softmax(1).log(),
        lambda z: (1000 * z).log_softmax(1).exp(),
        lambda z: functional.dropout(1000 * z),
    ],
    ids=["saturated", "log of saturated", "exp of log", "stray dropout"],
)
def test_the_logits_are_recovered(after):
    engine = build_engine(Around(after), GRAPH, np.arange(60))
    assert (engine.way, engine.model.has_gradient) == ("traced", True)
    torch.testing.assert_close(engine.scores(INJECTION).log_softmax(1), (1000 * expected()[:60]).log_softmax(1))


@pytest.mark.parametrize(
    "after",
    [torch.clone, torch.sigmoid, functional.logsigmoid, lambda z: torch.stack([0 * z, z], 1).softmax(1)[:, 1]],
    ids=["logit", "probability", "log-probability", "one column of two"],
)
@pytest.mark.parametrize("threshold", [None, 0.2])
def test_one_output_is_read_and_the_threshold_honoured(after, threshold):
    classifier = as_classifier(Around(lambda z: after(50 * z[:, 0])), TWO_CLASSES, threshold=threshold)
    scores = build_engine(classifier, TWO_CLASSES, np.arange(60)).scores(INJECTION)
    cut = torch.tensor(threshold or 0.5, dtype=torch.float64).logit()
    torch.testing.assert_close(scores[:, 1] - scores[:, 0], 50 * expected()[:60, 0] - cut)


@pytest.mark.parametrize(("graph", "threshold"), [(GRAPH, 0.5), (TWO_CLASSES, 1.0), (TWO_CLASSES, "high")])
def test_a_threshold_that_makes_no_sense_is_refused(graph, threshold):
    with pytest.raises(InputError, match="threshold"):
        as_classifier(builtin("gcn"), graph, threshold=threshold)


@pytest.mark.parametrize("noise", [torch.rand_like, lambda z: torch.from_numpy(np.random.rand(*z.shape))])
def test_noise_alone_flips_nothing(noise):
    state = torch.get_rng_state()
    classifier = as_classifier(Around(lambda z: z + noise(z) + noise(z)), GRAPH)
    unlinked = random_injection(GRAPH, 0, 3, 0)
    clean, again = (classifier(GRAPH.x, GRAPH.edge_index) for _ in range(2))
    assert clean.equal(again)
    assert torch.get_rng_state().equal(state)
    assert "fixed draws" in classifier.notes[-1]
    if noise is torch.rand_like:
        torch.testing.assert_close(real_scores(classifier, GRAPH, unlinked)[:60], clean)


@pytest.mark.parametrize("after", [torch.detach, lambda z: torch.from_numpy(z.numpy()), torch.no_grad()(torch.clone)])
def test_a_model_without_gradients_is_still_scored(after):
    classifier = as_classifier(Around(after), GRAPH)
    assert not classifier.has_gradient
    torch.testing.assert_close(build_engine(classifier, GRAPH, np.arange(60)).scores(INJECTION), expected()[:60])


@pytest.mark.parametrize("rounding", [torch.round, torch.floor, lambda z: z.ceil(), lambda z: z.round(decimals=1)])
def test_a_gradient_passes_straight_through_a_rounding(rounding):
    rounded, plain = (build_engine(Around(after), GRAPH, np.arange(60)) for after in (rounding, torch.clone))
    assert rounded.scores(INJECTION).equal(rounding(expected()[:60]))
    through, true = (engine.wire(INJECTION).gradient(INJECTION.features, torch.sum)[1] for engine in (rounded, plain))
    assert true.any()
    torch.testing.assert_close(through, true)


def test_training_mode_and_caches_are_noted():
    notes = as_classifier(Chain(GCNConv(FEATURES, CLASSES, cached=True)), GRAPH).notes
    assert ["training mode" in notes[0], "cached=True" in notes[1]] == [True, True]


@pytest.mark.parametrize(
    ("model", "why"),
    [
        (Embeds(None, table=nn.Embedding(60, FEATURES)), "table of embeddings"),
        (Embeds(None, table=nn.Embedding(1000, FEATURES)), "table of embeddings"),
        (KeepsEdges(None), "ignores the edges"),
        (TakesWeights(None), "needs `w`"),
    ],
)
def test_what_cannot_be_audited_is_refused_with_the_reason(model, why):
    with pytest.raises(InputError, match=why):
        as_classifier(model, GRAPH)
