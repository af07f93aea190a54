"""The defended built-in kinds, `nlgcn` and `APPNP`, against the model's real forward pass."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import CLASSES, DEFENDED, FEATURES, awkward_graph, builtin, random_injection, randomised
from torch_geometric.nn import APPNP

from gatecrash import Injection
from gatecrash.core import sparse
from gatecrash.engine import build_engine
from gatecrash.engine.choice import receptive_fields
from gatecrash.engine.real_pass import real_scores
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.zoo.builtin import Architecture, BuiltinModel

KINDS = [*DEFENDED, "nlgcn"]


def check(engine, injection):
    """The wiring is made with other features, which keep other edges."""
    features = injection.features.clone().requires_grad_()
    expected = real_scores(engine.model, engine.graph, injection, features, engine.targets)
    wired = engine.wire(injection.with_features(-injection.features))
    _, gradient = wired.gradient(features, lambda scores: scores.sin().sum())
    torch.testing.assert_close(wired.scores(injection.features), expected)
    torch.testing.assert_close(engine.scores(injection), expected)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected.sin().sum(), features)[0])


@pytest.mark.parametrize("layers", [1, 2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_outputs_and_gradients_equal_the_real_ones(kind, layers):
    graph, model = awkward_graph(layers), randomised(lambda: builtin(kind, layers), layers)
    way = "subgraph" if kind == "soft-median" else "traced"
    # Shifted, so that most edges are alike enough to stay.
    engine = build_engine(model, replace(graph, x=graph.x + 0.7), np.arange(0, 60, 2), way)
    for seed, (fakes, edges, directed) in enumerate([(4, 14, False), (3, 9, True), (1, 0, False)]):
        check(engine, random_injection(graph, seed, fakes, edges, directed))
    check(engine.narrowed(np.arange(4, 40, 6)), random_injection(graph, 9, 5, 20))
    torch.testing.assert_close(engine.scores(Injection.empty(graph)), engine.clean)


@pytest.mark.parametrize("kind", ["gcn-pruned", "gnnguard"])
def test_sparse_rows_give_the_same_cosines(kind, monkeypatch):
    monkeypatch.setattr(sparse, "SPARSE_BELOW", 0.9)
    graph = awkward_graph(0)
    engine = build_engine(randomised(lambda: builtin(kind), 0), replace(graph, x=graph.x.relu()), np.arange(60))
    check(engine, random_injection(graph, 0, 4, 30))


def test_a_standardised_appnp_with_a_threshold_matches():
    graph = replace(awkward_graph(0), y=torch.arange(60) % 2, class_names=())
    model = randomised(lambda: BuiltinModel(Architecture("appnp", FEATURES, 2, hidden=16, standardised=True)), 0)
    engine = build_engine(as_classifier(model, graph, threshold=0.2), graph, np.arange(60))
    check(engine, random_injection(graph, 0, 4, 14))
    check(engine.narrowed(np.arange(4, 60, 6)), random_injection(graph, 1, 2, 3, directed=True))


def test_a_users_appnp_matches():
    class Own(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.before, self.hops, self.after = (
                torch.nn.Linear(FEATURES, 5),
                APPNP(3, 0.3),
                torch.nn.Linear(5, CLASSES),
            )

        def forward(self, x, edge_index):
            return self.after(self.hops(self.before(x).tanh(), edge_index).relu_())

    graph = awkward_graph(0)
    engine = build_engine(randomised(Own, 0), graph, np.arange(60))
    assert engine.way == "traced"
    check(engine, random_injection(graph, 0, 4, 14))


@pytest.mark.parametrize("kind", ["gnnguard", "robust-gcn"])
def test_plain_gathers_give_what_the_sparse_matrices_give(kind, monkeypatch):
    graph, model = awkward_graph(0), randomised(lambda: builtin(kind), 0)
    plain = model(graph.x + 0.7, graph.edge_index)
    monkeypatch.setattr("gatecrash.models.zoo.builtin.MOST_EDGES", 0)
    torch.testing.assert_close(model(graph.x + 0.7, graph.edge_index), plain)


@pytest.mark.parametrize("kind", KINDS)
def test_column_scales_and_a_threshold_are_honoured(kind):
    graph = replace(awkward_graph(0), y=torch.arange(60) % 2, class_names=())
    model = randomised(lambda: BuiltinModel(Architecture(kind, FEATURES, 2, hidden=16, standardised=True)), 0)
    engine = build_engine(as_classifier(model, graph, threshold=0.2), graph, np.arange(60))
    check(engine, random_injection(graph, 0, 4, 14))


@pytest.mark.parametrize("kind", DEFENDED)
def test_the_judges_field_is_wide_enough(kind):
    graph = awkward_graph(0, nodes=1000)
    graph = replace(graph, x=graph.x + 0.7)
    engine = build_engine(randomised(lambda: builtin(kind), 0), graph, np.arange(1000))
    check(receptive_fields(engine.model, graph, engine.targets), random_injection(graph, 0, 8, 30))
