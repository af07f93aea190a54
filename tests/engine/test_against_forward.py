"""Every way of the engine against the model's real forward pass."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    CLASSES,
    FEATURES,
    OTHER_LAYERS,
    PYG_MODELS,
    Branches,
    Chain,
    Pooling,
    UserStyle,
    awkward_graph,
    builtin,
    random_injection,
    randomised,
    shared_engine,
    weighted,
    weighted_layers,
)
from torch import nn
from torch_geometric.nn import APPNP, GAT, GCN, ChebConv, GATConv, GCNConv, GraphSAGE, SAGEConv, TAGConv

from gatecrash import InputError
from gatecrash.engine import build_engine
from gatecrash.models.adapter.classifier import as_classifier

F, C = FEATURES, CLASSES


class Rows(nn.Linear):
    def forward(self, x, edge_index):
        return super().forward(x)


class HandWritten(nn.Module):
    """Two rounds of message passing without any PyG layer."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(F, C)

    def forward(self, x, edge_index):
        for _ in range(2):
            x = x.index_add(0, edge_index[1], x[edge_index[0]]).tanh()
        return self.head(x)


TRACED = {
    "gcn": lambda: builtin("gcn"),
    "gat": lambda: builtin("gat"),
    "sage": lambda: builtin("sage"),
    "one layer": lambda: builtin("gcn", layers=1),
    "four layers": lambda: builtin("gcn", layers=4),
    "no layers": lambda: Rows(F, C),
    "user style": UserStyle,
    "user style, mixed": lambda: UserStyle(layers=(GATConv, GCNConv, SAGEConv)),
    "branches": Branches,
    "mixed": lambda: Chain(GCNConv(F, 5), GATConv(5, 4, heads=2), SAGEConv(8, C)),
    "gcn options": lambda: Chain(GCNConv(F, 5, add_self_loops=False, bias=False), GCNConv(5, C, normalize=False)),
    "sage options": lambda: Chain(
        SAGEConv(F, 5, project=True, normalize=True), SAGEConv(5, C, aggr="sum", root_weight=False)
    ),
    "gat options": lambda: Chain(
        GATConv(F, 4, heads=2, add_self_loops=False, residual=True),
        GATConv(8, C, heads=3, concat=False, residual=True, bias=False),
    ),
    "PyG's GCN": lambda: GCN(F, 8, 2, C, jk="cat", norm="batch_norm"),
    "PyG's GraphSAGE": lambda: GraphSAGE(F, 8, 2, C),
    "PyG's GAT": lambda: GAT(F, 8, 2, C, heads=2),
}
SUBGRAPH = {
    "max": lambda: Chain(SAGEConv(F, 5, aggr="max"), GCNConv(5, C)),
    "tag": lambda: Chain(TAGConv(F, C, K=2)),
    "cheb": lambda: Chain(ChebConv(F, C, K=3)),
    "appnp": lambda: Chain(Rows(F, C), APPNP(K=2, alpha=0.2)),
    "hand-written": HandWritten,
}
CASES = [
    *((make, "traced", name) for name, make in TRACED.items()),
    *((make, "subgraph", name) for name, make in SUBGRAPH.items()),
    (UserStyle, "subgraph", "user style"),
    (Pooling, "whole-graph", "pooling"),
]


@pytest.mark.parametrize(("make", "way"), [pytest.param(m, w, id=f"{w}: {n}") for m, w, n in CASES])
@given(seed=st.integers(0, 10**6), fakes=st.integers(1, 5), edges=st.integers(0, 14), directed=st.booleans())
def test_outputs_and_gradients_equal_the_real_ones(make, way, seed, fakes, edges, directed):
    check_against_forward(make, way, seed, fakes, edges, directed)


@pytest.mark.parametrize("name", OTHER_LAYERS | PYG_MODELS)
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6), fakes=st.integers(1, 5), edges=st.integers(3, 14), directed=st.booleans())
def test_other_layers_are_traced(name, seed, fakes, edges, directed):
    check_against_forward((OTHER_LAYERS | PYG_MODELS)[name], "traced", seed, fakes, edges, directed)


def check_against_forward(make, way, seed, fakes, edges, directed):
    graph, model, engine = shared_engine(make, seed, way)
    rng = np.random.default_rng(seed)
    targets = np.sort(rng.permutation(engine.targets)[: rng.integers(8, graph.num_nodes + 1)])
    engine = engine.narrowed(targets)
    injection = random_injection(graph, seed, fakes, edges, directed)
    weights = torch.from_numpy(rng.normal(size=(len(targets), C)))

    attacked = injection.apply(graph)
    x = attacked.x.requires_grad_()
    expected = model(x, attacked.edge_index)[targets]
    (expected_gradient,) = torch.autograd.grad((expected * weights).sum(), x)

    wired = engine.wire(injection.with_features(torch.randn_like(injection.features)))
    _, gradient = wired.gradient(injection.features, lambda scores: (scores * weights[wired.reached]).sum())
    torch.testing.assert_close(wired.scores(injection.features), expected)
    torch.testing.assert_close(engine.scores(injection), expected)
    torch.testing.assert_close(gradient, expected_gradient[graph.num_nodes :])


@pytest.mark.parametrize(
    ("make", "field", "way"),
    [
        (weighted_layers, "edge_weight", "traced"),
        (lambda: GCN(F, 8, 2, C), "edge_weight", "traced"),
        (lambda: GAT(F, 8, 2, C, edge_dim=2), "edge_attr", "subgraph"),
    ],
)
@settings(max_examples=4)
@given(seed=st.integers(0, 10**6), directed=st.booleans(), fake_edge=st.sampled_from([None, (0.3, 2.0, -1.0)]))
def test_edge_values_reach_the_model_on_every_way(make, field, way, seed, directed, fake_edge):
    graph, model, targets = weighted(awkward_graph(seed), seed), randomised(make, seed), np.arange(0, 60, 2)
    injection = random_injection(graph, seed, 3, 8, directed)
    attacked = injection.apply(graph, fake_edge)
    x = attacked.x.requires_grad_()
    expected = model(x, attacked.edge_index, **{field: getattr(attacked, field)})[targets]
    (expected_gradient,) = torch.autograd.grad(expected.sin().sum(), x)

    classifier = as_classifier(model, graph, fake_edge)
    for name in (way, "whole-graph"):
        wired = build_engine(classifier, graph, targets, name).wire(injection)
        torch.testing.assert_close(wired.scores(injection.features), expected)
        _, gradient = wired.gradient(injection.features, lambda scores: scores.sin().sum())
        torch.testing.assert_close(gradient, expected_gradient[graph.num_nodes :])


@pytest.mark.parametrize(
    ("make", "way"),
    [(UserStyle, "traced"), (SUBGRAPH["max"], "traced"), (HandWritten, "traced"), (SUBGRAPH["cheb"], "subgraph")],
)
def test_the_fastest_way_that_matches_is_chosen(make, way):
    graph = awkward_graph(0, nodes=600)
    assert build_engine(randomised(make, 0), graph, np.arange(0, 600, 2)).way == way


def test_insisting_on_a_way_that_does_not_match_is_an_error():
    with pytest.raises(InputError, match="does not reproduce"):
        build_engine(randomised(Pooling, 0), awkward_graph(0), np.arange(30), "subgraph")


@pytest.mark.parametrize("way", ["traced", "subgraph", "whole-graph"])
def test_a_narrowed_engine_answers_for_its_own_targets_only(way):
    graph, model, few = awkward_graph(0), randomised(UserStyle, 0), np.arange(4, 40, 6)
    engine, injection = build_engine(model, graph, np.arange(0, 60, 2), way), random_injection(graph, 0, 3, 9)
    attacked = injection.apply(graph)
    expected = model(attacked.x, attacked.edge_index)
    torch.testing.assert_close(engine.narrowed(few).wire(injection).scores(injection.features), expected[few])
    torch.testing.assert_close(engine.scores(injection), expected[:60:2])
    with pytest.raises(ValueError, match="its own targets"):
        engine.narrowed(np.array([1]))
