"""Every way of the engine under new edges between real nodes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from layer_zoo import PYG, Two
from support import (
    Pooling,
    UserStyle,
    awkward_graph,
    builtin,
    random_injection,
    randomised,
    with_dense_layers,
    with_own_links,
)

from gatecrash import Injection
from gatecrash.engine import build_engine
from gatecrash.engine.real_pass import real_scores

KINDS = ["gcn", "gat", "sage", "appnp", "gcn-pruned", "gnnguard", "soft-median"]
CASES = {
    **{kind: (lambda kind=kind: builtin(kind), None) for kind in KINDS},
    "three layers": (lambda: builtin("sage", layers=3), None),
    "one layer": (lambda: builtin("gcn", layers=1), None),
    "skips": (UserStyle, None),
    "a subgraph": (UserStyle, "subgraph"),
    "a transformer": (lambda: Two(*PYG["TransformerConv"]), None),
    "a head": (Pooling, None),
}


@pytest.mark.parametrize(("make", "way"), CASES.values(), ids=CASES)
def test_outputs_and_gradients_equal_the_real_ones(make, way):
    graph = awkward_graph(0)
    engine = build_engine(randomised(make, 0), replace(graph, x=graph.x + 0.7), np.arange(0, 60, 5), way)
    for seed, (fakes, directed) in enumerate([(0, False), (0, True), (3, False), (2, True)]):
        start = random_injection(graph, seed, fakes, 6, directed) if fakes else Injection.empty(graph)
        injection = with_own_links(replace(start, directed=directed), graph, seed, count=14)
        features = injection.features.clone().requires_grad_()
        expected = real_scores(engine.model, engine.graph, injection, features, engine.targets)
        wired = engine.wire(injection.with_features(-injection.features))
        torch.testing.assert_close(engine.scores(injection), expected)
        torch.testing.assert_close(wired.scores(injection.features), expected)
        if fakes:
            _, gradient = wired.gradient(features, lambda scores: scores.sin().sum())
            torch.testing.assert_close(gradient, torch.autograd.grad(expected.sin().sum(), features)[0])


@pytest.mark.parametrize("kind", ["gcn", "gat", "sage"])
def test_link_gradients_between_real_nodes_equal_dense_autograd(kind):
    graph, model, nodes = awkward_graph(0), randomised(lambda: builtin(kind), 0), np.arange(60)
    injection = with_own_links(Injection.empty(graph), graph, 0)
    dense, adjacency = with_dense_layers(model, injection.apply(graph))
    (by_edge,) = torch.autograd.grad(dense(graph.x, None).sin().sum(), adjacency)
    slope = build_engine(model, graph, nodes).link_gradient(injection, lambda scores: scores.sin().sum())
    apart = ~torch.eye(60, dtype=torch.bool)
    torch.testing.assert_close(slope(nodes[:, None], nodes[None])[apart], (by_edge + by_edge.T)[apart])
