"""Link gradients against autograd through a dense, weighted adjacency matrix."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import CLASSES, UserStyle, awkward_graph, builtin, random_injection, randomised, with_dense_layers
from torch_geometric.nn import GATConv, GCNConv, SAGEConv

from gatecrash.engine import build_engine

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
