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
    Chain,
    UserStyle,
    Weighted,
    awkward_graph,
    builtin,
    random_injection,
    randomised,
    shared_engine,
    weighted,
    with_dense_layers,
)
from torch_geometric.nn import GATConv, GCNConv, GraphConv, SAGEConv, TransformerConv
from torch_geometric.utils import add_self_loops, remove_self_loops

from gatecrash import Injection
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


@pytest.mark.parametrize(("edges", "directed"), [(0, False), (9, False), (7, True)])
def test_attention_by_dot_products_has_link_gradients(edges, directed):
    check_against_dense(Transformer, edges, edges, directed)


class Transformer(Chain):
    """With self-loops, since a softmax over no edges has no slope."""

    def __init__(self):
        super().__init__(TransformerConv(FEATURES, 2, heads=2), TransformerConv(4, CLASSES))

    def forward(self, x, edge_index):
        if edge_index is not None:
            edge_index = add_self_loops(remove_self_loops(edge_index)[0], num_nodes=len(x))[0]
        return super().forward(x, edge_index)


def test_under_a_maximum_a_link_counts_for_what_it_adds():
    graph, model = awkward_graph(0), randomised(lambda: Chain(SAGEConv(FEATURES, CLASSES, aggr="max")), 0)
    targets = np.arange(60)
    engine, weights = build_engine(model, graph, targets), torch.randn(len(targets), CLASSES, dtype=torch.float64)
    rows, linked = 2 * graph.x[:2], targets[3:4]

    def loss(scores):
        return (scores * weights).sum()

    def under(*links):
        return loss(engine.scores(Injection(rows, torch.tensor(links).view(-1, 2).T)))

    present = (60, int(linked[0]))
    slope = engine.link_gradient(Injection(rows, torch.tensor([present]).T), loss)
    gains = [under(present, (61, int(partner))) - under(present) for partner in targets]
    torch.testing.assert_close(slope(np.array([[61]]), targets[None])[0], torch.stack(gains))
    torch.testing.assert_close(slope(np.array([60]), linked)[0], under(present) - under())


def test_a_model_without_a_trace_has_the_link_gradients_of_an_imitation(graph, model):
    def slopes(way):
        engine, injection = build_engine(model, graph, graph.test, way), random_injection(graph, 0, 3, 6)
        injection = injection.with_features(graph.x[:3])
        slope = engine.link_gradient(injection, lambda scores: scores.log_softmax(1)[:, 0].sum())
        return slope(graph.num_nodes + np.arange(3)[:, None], np.arange(graph.num_nodes)[None]).flatten()

    assert np.corrcoef(slopes("whole-graph"), slopes("traced"))[0, 1] > 0.8


def check_against_dense(make, seed, edges, directed):
    graph, model, engine = shared_engine(make, seed)
    rng = np.random.default_rng(seed)
    targets = np.sort(rng.permutation(engine.targets)[: rng.integers(1, 30)])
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

    slope = engine.narrowed(targets).link_gradient(injection, loss)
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
