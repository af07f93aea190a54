import networkx as nx
import numpy as np
import pytest
from support import awkward_graph, random_injection

from gatecrash import Injection
from gatecrash.metrics.degree_test import DegreeTest


def tail(graph):
    simple = nx.Graph([(a, b) for a, b in graph.edge_index.T.tolist() if a != b])
    return np.array([degree for _, degree in simple.degree if degree >= 2])


def log_likelihood(degrees):
    alpha = 1 + 1 / np.log(degrees / 1.5).mean()
    return np.log(alpha * 2**alpha * degrees ** (-alpha - 1.0)).sum()


@pytest.mark.parametrize("seed", range(5))
def test_lambda_equals_the_ratio_of_whole_likelihoods(seed):
    graph = awkward_graph(seed)
    injection = random_injection(graph, seed, fakes=4, edges=6 * seed + 1, directed=bool(seed % 2))
    before, after = tail(graph), tail(injection.apply(graph))
    expected = 2 * (log_likelihood(before) + log_likelihood(after) - log_likelihood(np.concatenate([before, after])))
    assert DegreeTest(graph)(injection) == pytest.approx(expected, abs=1e-9)
    assert DegreeTest(graph)(Injection.empty(graph)) == pytest.approx(0, abs=1e-9)
