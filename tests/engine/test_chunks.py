"""Passes in chunks against the plain forward pass. Every limit is lowered, so that a small graph has many chunks."""

from dataclasses import replace

import numpy as np
import pytest
import torch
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
    weighted,
    weighted_layers,
)
from torch import nn
from torch_geometric.nn import (
    GAT,
    GIN,
    Aggregation,
    FeaStConv,
    GATConv,
    GCNConv,
    MessagePassing,
    SAGEConv,
    TAGConv,
    TransformerConv,
)

from gatecrash import InputError, Pipeline
from gatecrash.core import arrays
from gatecrash.core.runtime import scratch
from gatecrash.engine import build_engine, patched
from gatecrash.engine.executor import aggregation, clean
from gatecrash.engine.real_pass import real_scores
from gatecrash.models import chunks as inference
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.adapter.failures import blaming_model
from gatecrash.models.chunks import chunked_layers
from gatecrash.models.chunks import decomposition as form
from gatecrash.models.zoo.builtin import LAYERS

F, C = FEATURES, CLASSES
GRAPH = awkward_graph(1)
INJECTION = random_injection(GRAPH, 1, 3, 12)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    for module, limits in {
        inference: {"LEAST_CHUNKED_EDGES": 50},
        form: {"VALUES_PER_CHUNK": 4000},
        chunked_layers: {"EDGES_PER_CHUNK": 30, "TRIAL_EDGES": 32},
        arrays: {"VALUES_PER_BLOCK": 3000},
        scratch: {"LEAST_MAPPED_BYTES": 1000},
        clean: {"SMALL_TABLE": 0},
        aggregation: {"MOST_EDGES_PER_PIECE": 20},
        patched: {"EDGES_PER_PIECE": 20},
    }.items():
        for name, value in limits.items():
            monkeypatch.setattr(module, name, value)


class OwnLayer(MessagePassing):
    def __init__(self):
        super().__init__(aggr="max", flow="target_to_source")
        self.mix = nn.Linear(2 * F, F)

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x, gate=(edge_index[0] % 3)[:, None] + 1)

    def message(self, x_i, x_j, gate):
        return gate * self.mix(torch.cat([x_i, x_j], dim=1))

    def update(self, inputs, x):
        return inputs - inputs.mean(0) + x


class AcrossEdges(OwnLayer):
    """Its messages depend on each other, so chunks would change them."""

    def message(self, x_j):
        return x_j - x_j.mean(0)


class Reversed(Chain):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index.flip(0))


KNOWN = {
    **{kind: lambda kind=kind: builtin(kind) for kind in LAYERS},
    **OTHER_LAYERS,
    **PYG_MODELS,
    "three layers": lambda: builtin("sage", layers=3),
    "user style": lambda: UserStyle(layers=(GATConv, GCNConv, SAGEConv)),
    "branches": Branches,
    "pooling": Pooling,
    "other edges": lambda: Reversed(GCNConv(F, 5, add_self_loops=False), GATConv(5, C, add_self_loops=False)),
}
OTHERS = {
    "max": lambda: Chain(SAGEConv(F, 5, aggr="max"), TAGConv(5, C, K=2)),
    "transformer": lambda: Chain(TransformerConv(F, C, heads=2, concat=False)),
    "own layer": lambda: Chain(OwnLayer(), GCNConv(F, C)),
}


def plain_scores(model, graph=GRAPH, injection=INJECTION, field=None):
    attacked = injection.apply(graph)
    return model(attacked.x, attacked.edge_index, **({field: getattr(attacked, field)} if field else {})).detach()


@pytest.mark.parametrize("name", KNOWN | OTHERS)
def test_chunks_give_the_plain_pass_without_a_message_for_every_edge(name, monkeypatch):
    model, counts = randomised((KNOWN | OTHERS)[name], 0), [0]
    expected, classifier = plain_scores(model), as_classifier(model, GRAPH)
    aggregate = Aggregation.__call__
    monkeypatch.setattr(
        Aggregation, "__call__", lambda self, x, *a, **k: counts.append(len(x)) or aggregate(self, x, *a, **k)
    )
    rows = np.arange(1, 62, 3)
    with torch.no_grad():
        torch.testing.assert_close(real_scores(classifier, GRAPH, INJECTION), expected)
        torch.testing.assert_close(real_scores(classifier, GRAPH, INJECTION, rows=rows), expected[rows])
    assert max(counts) < GRAPH.edge_index.shape[1] / 2


@pytest.mark.parametrize("name", ["gcn", "user style", "transformer"])
@pytest.mark.parametrize("spared", [0, 1])
def test_a_shortcut_that_fails_gives_way_to_the_plain_pass(name, spared, monkeypatch):
    """It fails in its trial, or after it."""
    model, calls = randomised((KNOWN | OTHERS)[name], 0), []
    classifier = as_classifier(model, GRAPH)

    def failing(*args):
        calls.append(None)
        return scratch.filled(*args) if len(calls) <= spared else {}["fault"]

    for module in (form, chunked_layers):
        monkeypatch.setattr(module, "filled", failing)
    with torch.no_grad():
        torch.testing.assert_close(real_scores(classifier, GRAPH, INJECTION), plain_scores(model))
    assert len(calls) > spared


@pytest.mark.parametrize("loops", [True, False])
def test_a_layer_that_fails_without_edges_is_audited(loops):
    model = randomised(lambda: Chain(FeaStConv(F, C, heads=2, add_self_loops=loops)), 0)
    with torch.no_grad():
        torch.testing.assert_close(real_scores(as_classifier(model, GRAPH), GRAPH, INJECTION), plain_scores(model))


def test_a_failure_of_the_plain_pass_is_still_the_models():
    classifier = as_classifier(randomised(OTHERS["transformer"], 0), GRAPH)
    with torch.no_grad(), pytest.raises(InputError, match="The model failed"), blaming_model():
        classifier(GRAPH.x[:5], GRAPH.edge_index)


def test_a_layer_keeps_its_signature_in_chunks():
    layer = randomised(lambda: GCNConv(F, C), 0)
    with torch.no_grad():
        scores = real_scores(as_classifier(Pipeline(layer), GRAPH), GRAPH, INJECTION)
    torch.testing.assert_close(scores, plain_scores(layer))


def test_a_model_with_many_classes_is_found_to_have_a_gradient():
    graph = replace(GRAPH, y=torch.arange(60).flip(0) % 30, class_names=())
    assert as_classifier(randomised(lambda: UserStyle(classes=30), 0), graph).has_gradient


@pytest.mark.parametrize("hub_edges", [0, 300])
def test_a_layer_that_chunks_would_change_runs_whole(hub_edges):
    into_first = torch.stack([torch.arange(hub_edges) % 59 + 1, torch.zeros(hub_edges, dtype=torch.long)])
    graph = replace(GRAPH, edge_index=torch.cat([GRAPH.edge_index, into_first], dim=1))
    model = randomised(lambda: Chain(AcrossEdges(), GCNConv(F, C)), 0)
    with torch.no_grad():
        scores = real_scores(as_classifier(model, graph), graph, INJECTION)
    torch.testing.assert_close(scores, plain_scores(model, graph))


def test_messages_that_depend_on_their_senders_other_edges_run_whole():
    class Shared(OwnLayer):
        def message(self, x_j, edge_index_j):
            return x_j / edge_index_j.bincount()[edge_index_j, None]

    # No two of the first edges share a sender.
    receivers = torch.arange(60).repeat_interleave(2)
    graph = replace(GRAPH, edge_index=torch.stack([receivers, torch.arange(120) % 60]))
    model = randomised(lambda: Chain(Shared(), GCNConv(F, C)), 0)
    with torch.no_grad():
        scores = real_scores(as_classifier(model, graph), graph, INJECTION)
    torch.testing.assert_close(scores, plain_scores(model, graph))


@pytest.mark.parametrize("norm", ["graph_norm", "layer_norm", "instance_norm", "pair_norm"])
def test_a_norm_inside_a_layer_sees_every_node(norm):
    model = randomised(lambda: GIN(F, 8, 2, C, norm=norm), 0)
    with torch.no_grad():
        torch.testing.assert_close(real_scores(as_classifier(model, GRAPH), GRAPH, INJECTION), plain_scores(model))


@pytest.mark.parametrize("hook", ["message", "aggregate", "propagate"])
@pytest.mark.parametrize("name", ["gcn", "user style"])
def test_hooks_run_even_if_only_fake_nodes_set_them_off(name, hook):
    model, injection = randomised(KNOWN[name], 0), INJECTION.with_features(1000 * INJECTION.features)
    unhooked = plain_scores(model, injection=injection)
    for layer in model.modules():
        if isinstance(layer, MessagePassing):
            getattr(layer, f"register_{hook}_forward_hook")(lambda _, __, output: output.clamp(-50, 50))
    expected = plain_scores(model, injection=injection)
    assert not torch.allclose(expected, unhooked)
    with torch.no_grad():
        torch.testing.assert_close(real_scores(as_classifier(model, GRAPH), GRAPH, injection), expected)


@pytest.mark.parametrize(
    ("make", "field"), [(weighted_layers, "edge_weight"), (lambda: GAT(F, 8, 2, C, edge_dim=2), "edge_attr")]
)
def test_edge_values_follow_their_edges_into_chunks(make, field):
    graph, model = weighted(GRAPH), randomised(make, 0)
    classifier, expected = as_classifier(model, graph), plain_scores(model, graph, field=field)
    with torch.no_grad():
        torch.testing.assert_close(real_scores(classifier, graph, INJECTION), expected)
    torch.testing.assert_close(build_engine(classifier, graph, np.arange(60)).scores(INJECTION), expected[:60])


@pytest.mark.parametrize("name", ["gcn", "gat", "sage", "appnp", "user style", "branches", "PyG's GATv2"])
def test_an_engine_that_works_in_pieces_gives_the_same_answers(name, monkeypatch):
    model, targets = randomised(KNOWN[name], 0), np.arange(0, 60, 2)
    expected, fakes, partners = plain_scores(model)[targets], np.arange(60, 63)[:, None], np.arange(60)[None]

    def slopes(engine):
        return engine.link_gradient(INJECTION, lambda scores: scores.sin().sum())(fakes, partners)

    engine = build_engine(model, GRAPH, targets, "traced")
    torch.testing.assert_close(engine.wire(INJECTION).scores(INJECTION.features), expected)
    torch.testing.assert_close(engine.scores(INJECTION), expected)
    in_pieces = slopes(engine)
    monkeypatch.undo()
    torch.testing.assert_close(in_pieces, slopes(build_engine(model, GRAPH, targets, "traced")))


def test_caches_leave_no_files_and_go_with_their_engine(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    before = set(scratch._mappings)
    engine = build_engine(randomised(KNOWN["gcn"], 0), GRAPH, np.arange(60))
    assert set(scratch._mappings) - before
    assert not list(tmp_path.iterdir())
    del engine
    assert not set(scratch._mappings) - before


def test_a_folder_that_cannot_hold_the_caches_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(InputError, match=r"gone.*TMPDIR"):
        build_engine(randomised(KNOWN["gcn"], 0), GRAPH, np.arange(60))
