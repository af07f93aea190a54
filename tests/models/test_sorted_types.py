"""A graph that is sorted by type stays so for the model, with fake nodes and edges in it."""

import numpy as np
import pytest
import torch
import typed
from torch import nn
from torch_geometric.nn import HeteroLinear, RGCNConv

from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.engine import build_engine
from gatecrash.engine.real_pass import real_scores
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.adapter.trial import trial_injection


class Sorted(nn.Module):
    """`RGCNConv` relies on the order only with pyg-lib, so a `HeteroLinear` runs over the edges too."""

    def __init__(self, relations, is_sorted):
        super().__init__()
        torch.manual_seed(0)
        self.nodes, self.edges = HeteroLinear(7, 4, 4, is_sorted), HeteroLinear(4, 2, relations, is_sorted)
        self.conv = RGCNConv(4, 2, relations, is_sorted=is_sorted)

    def forward(self, x, edge_index, edge_type, node_type, edge_weight):
        h = self.nodes(x, node_type)
        sent = self.edges(h[edge_index[0]], edge_type) * edge_weight[:, None]
        return self.conv(h, edge_index, edge_type).index_add(0, edge_index[1], sent)


@pytest.mark.parametrize("is_joined", [True, False])
def test_a_model_that_relies_on_the_order_scores_as_one_that_does_not(is_joined):
    data = typed.with_weights(typed.shop())
    graph = as_graph(data.to_homogeneous() if is_joined else data)
    injection, users = trial_injection(graph, range(4)), graph.nodes_of("user")
    relying, sorting = (Sorted(len(data.edge_types), is_sorted) for is_sorted in (True, False))
    attacked = injection.apply(graph if is_joined else data)
    attacked = attacked.to_data() if is_joined else attacked.to_homogeneous()
    fields = (attacked[name] for name in ("x", "edge_index", "edge_type", "node_type", "edge_weight"))
    expected = sorting(*fields)[attacked.node_type == 1][:120].detach()
    torch.testing.assert_close(real_scores(as_classifier(relying, graph), graph, injection, rows=users), expected)
    torch.testing.assert_close(build_engine(relying, graph, users).scores(injection), expected, rtol=1e-4, atol=1e-4)
    assert as_classifier(relying, graph)(graph.x, graph.edge_index[:, :0], torch.arange(0)).isfinite().all()


def test_a_graph_in_another_order_is_left_in_it():
    class Placed(nn.Module):
        def forward(self, x, edge_index, edge_type):
            places = torch.arange(len(edge_type)).float()
            return x[:, :2] + torch.arange(len(x))[:, None].float().index_add(0, edge_index[1], places[:, None])

    rng, data = np.random.default_rng(0), typed.shop().to_homogeneous()
    data = data.subgraph(torch.from_numpy(rng.permutation(data.num_nodes)))
    data = data.edge_subgraph(torch.from_numpy(rng.permutation(data.num_edges)))
    graph = as_graph(data)
    scores = as_classifier(Placed(), graph)(graph.x, graph.edge_index)
    assert scores.equal(Placed()(data.x, data.edge_index, data.edge_type))
