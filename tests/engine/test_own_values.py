"""Injections with edge values of their own, and repeated links, on every way."""

import numpy as np
import pytest
import torch
import typed
from support import (
    CLASSES,
    FEATURES,
    Window,
    awkward_graph,
    builtin,
    random_injection,
    randomised,
    weighted,
    weighted_layers,
    with_values,
)
from torch_geometric.nn import GAT

from gatecrash import Threat, Trusted
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.core.threat.edge_choice import EdgeChoice
from gatecrash.defences.smoothing.noise import Noise, sample_keys
from gatecrash.defences.smoothing.noisy_graph import NoisyGraph
from gatecrash.engine import Batch, build_engine
from gatecrash.engine.real_pass import real_scores
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.adapter.trial import trial_injection

GRAPH, TARGETS = weighted(awkward_graph(0)), np.arange(0, 60, 2)


@pytest.mark.parametrize("way", ["traced", "subgraph", "whole-graph"])
@pytest.mark.parametrize(
    ("make", "field"),
    [
        (weighted_layers, "edge_weight"),
        (lambda: GAT(FEATURES, 8, 2, CLASSES, edge_dim=2), "edge_attr"),
        (Window, "edge_attr"),
        (lambda: Window("max"), "edge_attr"),
    ],
)
def test_every_way_gives_the_real_scores(make, field, way):
    model = randomised(make, 0)
    engine = build_engine(model, GRAPH, TARGETS, way)
    for directed in (False, True):
        injection = with_values(random_injection(GRAPH, 0, 3, 20, directed), GRAPH)
        attacked = injection.apply(GRAPH)
        expected = model(attacked.x, attacked.edge_index, **{field: getattr(attacked, field)})[TARGETS]
        torch.testing.assert_close(engine.scores(injection), expected)
        torch.testing.assert_close(engine.wire(injection).scores(injection.features), expected)


@pytest.mark.parametrize("kind", ["gcn", "sage", "gat", "appnp", "soft-median"])
def test_the_built_in_ways_count_a_repeated_link_twice(kind):
    model = randomised(lambda: builtin(kind), 0)
    injection = with_values(random_injection(GRAPH, 0, 3, 20), GRAPH)
    attacked = injection.apply(GRAPH)
    expected = model(attacked.x, attacked.edge_index)[TARGETS]
    torch.testing.assert_close(build_engine(model, GRAPH, TARGETS).scores(injection), expected)


@pytest.mark.parametrize("way", ["traced", "subgraph", "whole-graph"])
def test_typed_ways_give_the_real_scores(way):
    data = typed.with_weights(typed.shop())
    graph, model = as_graph(data), typed.Weighted(data).eval()
    injection = with_values(trial_injection(graph, range(4)), graph)
    attacked = injection.apply(data)
    expected = model(attacked.x_dict, attacked.edge_index_dict, attacked.edge_weight_dict)[graph.test]
    torch.testing.assert_close(build_engine(model, graph, graph.test, way).scores(injection), expected)


def test_values_pass_a_rule_on_senders_and_noise():
    injection, model = with_values(random_injection(GRAPH, 0, 6, 30), GRAPH), randomised(Window, 0)
    attacked, nothing = injection.apply(GRAPH), injection.empty(GRAPH)
    trusted = Trusted(model, established="0 >= 0")
    expected = real_scores(as_classifier(trusted, attacked), attacked, nothing, injection.features[:0], TARGETS)
    torch.testing.assert_close(real_scores(as_classifier(trusted, GRAPH), GRAPH, injection, rows=TARGETS), expected)
    torch.testing.assert_close(build_engine(trusted, GRAPH, TARGETS).scores(injection), expected)

    noise, (key,) = Noise(0.3, 0.1), sample_keys(1, np.random.default_rng(0))[:, None]
    kept = torch.from_numpy(noise.keeps(key, *attacked.edge_index.numpy()))
    expected = model(attacked.x, attacked.edge_index[:, kept], attacked.edge_attr[kept])[:60]
    noisy = NoisyGraph(GRAPH, noise).under(injection)
    torch.testing.assert_close(noisy.whole_scores(as_classifier(model, GRAPH), key), expected)


def test_a_choice_reaches_batches_and_link_gradients():
    """The even nodes' links get one entry and the odd nodes' another, as if `fake_edge` stated each."""
    model, stated = randomised(Window, 0), [(1.0, 1.9, 0.2), (1.0, 1.5, 1.8)]
    rows = torch.tensor(stated, dtype=torch.float64)[:, [1, 2, 0]].expand(2, 1, 2, 3)
    choice = EdgeChoice(Threat(1, 1).on(GRAPH).edge_domain.entries(rows), np.arange(61) % 2, np.arange(61) // 60)
    every = np.arange(60)
    engine, unlinked = build_engine(model, GRAPH, every).choosing(choice), random_injection(GRAPH, 0, 2, 1)
    unlinked = unlinked.with_edges(every[:0])
    assert engine.way == "traced"
    for group, fake_edge in enumerate(stated):
        fixed, nodes = build_engine(as_classifier(model, GRAPH, fake_edge), GRAPH, every), every[group::2]
        zeros = np.zeros((30, 1), dtype=np.int64)
        batch = Batch(nodes, unlinked.features, zeros, zeros, nodes[:, None])
        torch.testing.assert_close(engine.scores_apart(batch), fixed.scores_apart(batch))
        ours, theirs = (
            each.link_gradient(unlinked, lambda scores: scores.sin().sum())(np.array([[60], [61]]), nodes[None])
            for each in (engine, fixed)
        )
        assert theirs.any()
        torch.testing.assert_close(ours, theirs)
