import pytest
import torch
from support import random_injection

from gatecrash import Injection, generate
from gatecrash.metrics import detectability
from gatecrash.metrics.detectability import Detector

GRAPH = generate(60, 90, features=5, binary=False)


def dense_homophily(graph):
    adjacency = torch.zeros(graph.num_nodes, graph.num_nodes).index_put_(tuple(graph.edge_index), torch.ones(1))
    degrees = adjacency.sum(1)
    sums = adjacency / (degrees[:, None] * degrees).sqrt().clamp(min=1) @ graph.x
    return torch.cosine_similarity(graph.x, sums).masked_fill(degrees == 0, torch.nan)


def test_the_measures_equal_their_dense_definitions(monkeypatch):
    monkeypatch.setattr(detectability, "VALUES_PER_BLOCK", 1000)
    injection = random_injection(GRAPH, 0, fakes=4, edges=9)
    found = Detector(GRAPH)(injection)
    assert found.cad.fake == pytest.approx(torch.cdist(injection.features, GRAPH.x).amin(1).mean().item(), rel=1e-4)
    assert found.cad.real == pytest.approx(torch.cdist(GRAPH.x, GRAPH.x).sort().values[:, 1].mean().item(), rel=1e-4)
    assert found.homophily.fake == pytest.approx(
        dense_homophily(injection.apply(GRAPH))[60:].nanmean().item(), abs=1e-5
    )
    assert found.homophily.real == pytest.approx(dense_homophily(GRAPH).nanmean().item(), abs=1e-5)
    assert found.degree.fake == (injection.edges >= 60).sum() / 4
    assert found.cad.stands_out


def test_no_injection_has_nothing_to_compare():
    found = Detector(GRAPH)(Injection.empty(GRAPH))
    assert (found.cad, found.homophily, found.degree, found.passes_degree_test) == (None, None, None, True)
