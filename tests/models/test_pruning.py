from dataclasses import replace

import numpy as np
import pytest
import torch
from support import CLASSES, FEATURES, awkward_graph, builtin, random_injection, randomised, weighted, weighted_layers
from torch import nn
from torch.nn.functional import cosine_similarity
from torch_geometric.nn import GAT

from gatecrash import InputError, Pruned
from gatecrash.engine import build_engine
from gatecrash.models.adapter.classifier import as_classifier

GRAPH = weighted(awkward_graph(0))


class OnData(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = weighted_layers()

    def forward(self, data):
        return self.inner(data.x, data.edge_index, data.edge_weight)


class Given(nn.Module):
    def forward(self, x, edge_index, edge_weight=None, batch=None):
        return edge_index, edge_weight, batch


@pytest.mark.parametrize(
    "make",
    [lambda: builtin("gcn"), weighted_layers, lambda: GAT(FEATURES, 8, 2, CLASSES, edge_dim=2), OnData],
    ids=["plain", "weights", "attributes", "data"],
)
def test_the_model_sees_the_graph_without_its_unlike_edges(make):
    model, kept = randomised(make, 0), cosine_similarity(*GRAPH.x[GRAPH.edge_index]) >= 0.3
    values = {name: value[kept] for name, value in GRAPH.edge_values.items()}
    fewer = replace(GRAPH, edge_index=GRAPH.edge_index[:, kept], **values)
    scores = as_classifier(Pruned(model, 0.3), GRAPH)(GRAPH.x, GRAPH.edge_index)
    torch.testing.assert_close(scores, as_classifier(model, fewer)(fewer.x, fewer.edge_index))


def test_a_cosine_at_the_threshold_and_self_loops_stay_and_node_values_are_left_alone():
    x = torch.zeros(4, 40)
    x[0, :20] = x[1, 18:38] = x[2, 19:39] = 1
    edges, values = torch.tensor([[0, 0, 3, 3], [1, 2, 3, 0]]), torch.arange(4)
    for given in (
        Pruned(Given())(x, edges, values, values),
        Pruned(Given())(x, edges, batch=values, edge_weight=values),
    ):
        assert [part.tolist() for part in given] == [[[0, 3], [1, 3]], [0, 2], [0, 1, 2, 3]]


def test_the_engine_is_right_where_its_probes_see_no_edge_dropped():
    graph = awkward_graph(0, nodes=300)
    graph, model = replace(graph, x=graph.x + 9), Pruned(randomised(lambda: builtin("gcn"), 0))
    engine, injection = build_engine(model, graph, np.arange(300)), random_injection(graph, 0, 4, 12)
    attacked = injection.apply(graph)
    assert engine.way == "traced"
    torch.testing.assert_close(engine.scores(injection), model(attacked.x, attacked.edge_index)[:300])


@pytest.mark.parametrize("threshold", [1.5, float("nan"), "0.1", None])
def test_a_threshold_that_is_no_cosine_is_refused(threshold):
    with pytest.raises(InputError, match="must be a cosine"):
        Pruned(Given(), threshold)


def test_other_bad_input_is_refused():
    with pytest.raises(InputError, match="Module, not str"):
        Pruned("gcn")
    with pytest.raises(InputError, match="needs the edges as an edge_index"):
        Pruned(Given())(GRAPH.x, torch.eye(60).to_sparse())
