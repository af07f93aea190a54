"""Link gradients against autograd through a dense, weighted adjacency matrix."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    CLASSES,
    FEATURES,
    OTHER_LAYERS,
    UserStyle,
    Weighted,
    awkward_graph,
    builtin,
    random_injection,
    randomised,
    weighted,
    with_dense_layers,
)
from torch_geometric.nn import GATConv, GCNConv, GraphConv, SAGEConv

from gatecrash.engine import build_engine
from gatecrash.models.adapter.classifier import as_classifier

MODELS = {
    "gcn": lambda: builtin("gcn"),
    "gat": lambda: builtin("gat"),
    "sage": lambda: builtin("sage"),
    "three layers": lambda: builtin("gcn", layers=3),
    "user style": lambda: UserStyle(layers=(GCNConv, GATConv, SAGEConv, GCNConv)),
}


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
@given(seed=st.integers(0, 10**6), edges=st.integers(0, 10), directed=st.booleans())
def test_link_gradient_equals_dense_autograd(make, seed, edges, directed):
    check_against_dense(make, seed, edges, directed)


@pytest.mark.parametrize("make", OTHER_LAYERS.values(), ids=OTHER_LAYERS)
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6), edges=st.integers(0, 10), directed=st.booleans())
def test_other_layers_have_link_gradients(make, seed, edges, directed):
    check_against_dense(make, seed, edges, directed)


def check_against_dense(make, seed, edges, directed):
    graph, model = awkward_graph(seed), randomised(make, seed)
    rng = np.random.default_rng(seed)
    targets = np.sort(rng.permutation(graph.num_nodes)[: rng.integers(1, 30)])
    injection = random_injection(graph, seed, 3, edges, directed)
    weights = torch.from_numpy(rng.normal(size=(len(targets), CLASSES)))

    def loss(scores):
        return (scores.tanh() * weights).sum()

    attacked = injection.apply(graph)
    dense, adjacency = with_dense_layers(model, attacked)
    scores = dense(attacked.x, None)
    torch.testing.assert_close(scores, model(attacked.x, attacked.edge_index))
    (by_edge,) = torch.autograd.grad(loss(scores[targets]), adjacency)
    expected = (by_edge.T if directed else by_edge + by_edge.T)[graph.num_nodes :]

    slope = build_engine(model, graph, targets).link_gradient(injection, loss)
    fakes, partners = graph.num_nodes + np.arange(3), np.arange(attacked.num_nodes)
    possible = torch.from_numpy(fakes[:, None] != partners)
    torch.testing.assert_close(slope(fakes[:, None], partners[None])[possible], expected[possible])
    torch.testing.assert_close(slope(fakes, partners[:3]), expected.diagonal())


def test_a_weighted_link_has_the_slope_of_scaling_its_weight():
    graph = weighted(awkward_graph(0))
    model = randomised(lambda: Weighted(GCNConv(FEATURES, 5), GraphConv(5, 4), GCNConv(4, CLASSES)), 0)
    injection = random_injection(graph, 0, 3, 9)
    attacked, scales = injection.apply(graph, 0.25), torch.ones(9, dtype=torch.float64, requires_grad=True)
    # The model takes the weights' roots.
    weights = torch.cat([graph.edge_weight, 0.25 * scales.square().repeat(2)])
    (expected,) = torch.autograd.grad(model(attacked.x, attacked.edge_index, weights)[:30].sin().sum(), scales)

    engine = build_engine(as_classifier(model, graph, 0.25), graph, np.arange(30))
    slope = engine.link_gradient(injection, lambda scores: scores.sin().sum())
    torch.testing.assert_close(slope(*injection.edges.numpy()), expected)
