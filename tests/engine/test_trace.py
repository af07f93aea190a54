"""The traced way against the real pass, for every layer of PyG and for hand-written ones, and what it refuses."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from layer_zoo import HAND_WRITTEN, NOT_NODE_CLASSIFIERS, PYG, Two, by_hand
from support import CLASSES, FEATURES, Chain, Pooling, UserStyle, awkward_graph, random_injection, randomised, weighted
from torch import nn
from torch_geometric.nn import GCNConv, GraphSAGE, SAGEConv, TransformerConv, conv
from torch_geometric.utils import degree, scatter, to_undirected

import gatecrash
from gatecrash import Injection, InputError, Pruned
from gatecrash.engine import build_engine
from gatecrash.engine.executor import aggregation, plan
from gatecrash.engine.trace import rules
from gatecrash.engine.trace.program import trace
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.adapter.failures import blaming_model

NOT_TRACED = {"ChebConv": "subgraph", "GPSConv": "whole-graph", "HANConv": "whole-graph"}
LAYERS = PYG | HAND_WRITTEN
TARGETS = np.arange(0, 60, 2)


def engine_of(make, graph, way=None, fake_edge=None):
    model = as_classifier(randomised(make, 0), graph, fake_edge)
    return build_engine(model, graph, np.arange(0, graph.num_nodes, 2), way)


def check(engine, injection):
    """The wiring is made with other features, which may keep other edges."""
    attacked = injection.apply(engine.graph, engine.model.fake_edge)
    x, model = attacked.x.requires_grad_(), engine.model.model
    expected = model(x, attacked.edge_index, **attacked.edge_values if isinstance(model, Two) else {})[engine.targets]
    (expected_gradient,) = torch.autograd.grad(expected.sin().sum(), x)
    wired = engine.wire(injection.with_features(-injection.features))
    torch.testing.assert_close(engine.scores(injection), expected)
    torch.testing.assert_close(wired.scores(injection.features), expected)
    _, gradient = wired.gradient(injection.features, lambda scores: scores.sin().sum())
    torch.testing.assert_close(gradient, expected_gradient[engine.graph.num_nodes :])


def test_every_layer_of_pyg_is_tested_or_set_aside():
    assert set(conv.__all__) == PYG.keys() | NOT_NODE_CLASSIFIERS.keys()


def test_the_docs_list_the_layers_that_are_not_traced():
    page = (Path(__file__).parents[2] / "docs" / "engine.md").read_text()
    assert dict(re.findall(r"^\| `(\w+Conv)` \| `([\w-]+)` \|", page, re.MULTILINE)) == NOT_TRACED


@pytest.mark.parametrize("name", LAYERS)
def test_outputs_and_gradients_equal_the_real_ones(name):
    graph = weighted(awkward_graph(len(name), nodes=400 if name in NOT_TRACED else 60))
    way = None if name in NOT_TRACED else "traced"
    engine = engine_of(lambda: Two(*LAYERS[name]), graph, way, fake_edge=(1.3, 0.3 + len(name) % 2, -1.0))
    assert engine.way == NOT_TRACED.get(name, "traced")
    check(engine, random_injection(graph, 0, 4, 14))
    check(engine.narrowed(TARGETS[::3]), random_injection(graph, 1, 3, 9, directed=True))


@pytest.mark.parametrize("name", ["TransformerConv", "PNAConv", "GCNConv", "filtered attention", "RGCNConv"])
def test_pieces_give_what_one_pass_gives(name, monkeypatch):
    monkeypatch.setattr(aggregation, "MOST_EDGES_PER_PIECE", 9)
    graph = weighted(awkward_graph(0))
    check(engine_of(lambda: Two(*LAYERS[name]), graph, "traced"), random_injection(graph, 0, 4, 14))


@pytest.mark.parametrize("name", ["GCNConv", "GINConv", "APPNP", "RGCNConv", "DirGNNConv"])
def test_a_sum_that_is_corrected_equals_one_that_is_made_afresh(name, corrections):
    graph = weighted(awkward_graph(0))
    engine = engine_of(lambda: Two(*LAYERS[name]), graph, "traced")
    check(engine, random_injection(graph, 0, 4, 14))
    check(engine.narrowed(TARGETS[::3]), random_injection(graph, 1, 3, 9, directed=True))
    assert corrections


@pytest.mark.parametrize("edges", [0, 1])
def test_a_graph_without_edges_and_fake_nodes_without_links(edges):
    graph = awkward_graph(0)
    graph = replace(graph, edge_index=graph.edge_index[:, :0])
    engine = engine_of(lambda: Chain(TransformerConv(FEATURES, 4), SAGEConv(4, CLASSES, aggr="max")), graph)
    assert engine.way == "traced"
    check(engine, Injection(graph.x[:2], torch.tensor([[60], [2]])[:, :edges]))
    torch.testing.assert_close(engine.scores(Injection.empty(graph)), engine.clean)


def test_a_softmax_keeps_its_real_edges_when_a_fake_one_dwarfs_them():
    graph = awkward_graph(0)
    engine = engine_of(lambda: Chain(TransformerConv(FEATURES, 4), TransformerConv(4, CLASSES)), graph)
    injection = random_injection(graph, 0, 4, 30)
    wired = engine.wire(injection.with_features(1e4 * injection.features))
    torch.testing.assert_close(wired.scores(injection.features), engine.scores(injection))
    check(engine, injection.with_features(300 * injection.features))


def test_a_pruned_model_is_traced_with_its_edge_values():
    graph = weighted(awkward_graph(0))
    model = as_classifier(Pruned(randomised(lambda: Two(*PYG["GATConv"]), 0)), graph)
    engine, injection = build_engine(model, graph, TARGETS), random_injection(graph, 0, 4, 20)
    attacked = injection.apply(graph)
    assert engine.way == "traced"
    torch.testing.assert_close(engine.scores(injection), model(attacked.x, attacked.edge_index)[TARGETS])


def test_a_head_that_reads_every_node_follows_local_layers():
    graph = awkward_graph(0)
    engine = engine_of(Pooling, graph)
    assert engine.way == "traced"
    check(engine, random_injection(graph, 0, 4, 14))


def test_the_work_of_a_wiring_does_not_grow_with_the_graph(monkeypatch):
    sizes, init = [], plan.Plan.__init__

    def counting(self, *args, **kwargs):
        init(self, *args, **kwargs)
        edges = [len(edges) for work in self.work.values() for _, edges in work.terms]
        sizes.append(max(*map(len, self.rows.values()), *edges))

    graph = awkward_graph(0, nodes=5000)
    engine = build_engine(randomised(lambda: Two(*PYG["TransformerConv"]), 0), graph, np.arange(5000))
    monkeypatch.setattr(plan.Plan, "__init__", counting)
    assert len(engine.wire(Injection(graph.x[:1], torch.tensor([[5000], [4999]]))).reached) == 1
    assert sizes == [2]


def test_a_changed_neighbour_leaves_a_softmaxs_other_edges_out_of_the_step():
    """Node 0 is a hub. A fake node's partner sends to it, so its softmax changes, but only one of its edges is live."""
    graph, sizes = awkward_graph(0, nodes=2000), []
    engine = build_engine(randomised(lambda: Two(*PYG["TransformerConv"]), 0), graph, np.array([0]))
    partner = int(graph.incoming.expand(np.array([0]))[1][-1])
    wired = engine.wire(Injection(graph.x[:1], torch.tensor([[2000], [partner]])))
    with torch.autograd.graph.saved_tensors_hooks(
        lambda saved: sizes.append(saved.numel()) or saved, lambda saved: saved
    ):
        wired(graph.x[:1].clone().requires_grad_())
    assert max(sizes) < 100 < graph.incoming.degree(np.array([0]))[0]


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(context, rows, slope):
        context.slope = slope
        return 2 * rows

    @staticmethod
    def backward(context, gradient):
        return context.slope * gradient, None


def summed(h, edges):
    return h + scatter(h[edges[0]], edges[1], dim_size=len(h))


def without_gradients(h, edges, weight):
    with torch.no_grad():
        scale = h.norm(dim=1, keepdim=True)
    return summed(h * scale, edges)


def clamped_unseen(h, edges, weight):
    h.data.clamp_(max=0.5)
    with torch.no_grad():
        h[:, :2].clamp_(min=-0.2)
    return summed(h, edges)


def joined_matrices(h, edges, weight):
    matrix = torch.sparse_coo_tensor(edges.flip(0), weight, (len(h),) * 2, check_invariants=True)
    return torch.cat([matrix, matrix], dim=1) @ torch.cat([h, h.sin()])


ODD = {
    "a true backward pass": (lambda h, e, _: summed(Doubling.apply(h, 2), e), "traced", ""),
    "no_grad": (without_gradients, "traced", ""),
    "a backward pass of its own": (lambda h, e, _: summed(Doubling.apply(h, 5), e), "subgraph", "backward pass"),
    "a branch": (lambda h, e, _: summed(-h if h.max() > 1e3 else h, e), "subgraph", "takes a number out"),
    "merged edges": (lambda h, e, _: summed(h, to_undirected(e, num_nodes=len(h))), "whole-graph", "Not traced"),
    "numpy": (lambda h, e, _: summed(h, torch.from_numpy(e.numpy().copy())), "subgraph", "Not traced"),
    "rows in batches": (lambda h, e, _: summed(torch.cat([b.sin() for b in h.split(32)]), e), "subgraph", "Not traced"),
    "both ends at once": (lambda h, e, _: h.index_add(0, e[1], h[e].prod(0)), "traced", ""),
    "a squeezed mask": (lambda h, e, _: summed(h, e[:, (h[e[0], :1] > 0).squeeze()]), "traced", ""),
    "a rule in numpy": (lambda h, e, _: summed(h * torch.tensor(h.numpy(force=True) < 99), e), "subgraph", "outside"),
    "clamps behind autograd": (clamped_unseen, "traced", ""),
    "a padding row": (lambda h, e, _: summed(nn.functional.pad(h, (0, 0, 0, 1))[:-1], e), "subgraph", "Not traced"),
    "joined sparse matrices": (joined_matrices, "subgraph", "sparse tensors"),
    "the graph's size": (lambda h, e, _: summed(h, e) * len(h) / 300, "whole-graph", "outputs differ"),
    "the nodes' numbers": (lambda h, e, _: summed(h, e[:, e[0] < 100]), "whole-graph", "outputs differ"),
    "a mean between layers": (lambda h, e, _: summed(h - h.mean(0), e), "whole-graph", "`mean` mixes rows"),
    "a rare maximum": (lambda h, e, _: summed(h + (h.amax(0) - 1e3).relu(), e), "whole-graph", "`amax` mixes rows"),
    "a running sum": (lambda h, e, _: summed(h.cumsum(0) / 99, e), "whole-graph", "`cumsum` mixes rows"),
    "the highest degree": (lambda h, e, _: summed(h / degree(e[1], len(h)).max(), e), "whole-graph", "Not traced"),
}


@pytest.mark.parametrize(("passing", "way", "reason"), ODD.values(), ids=ODD)
def test_what_the_trace_cannot_follow_is_slower_but_right(passing, way, reason):
    graph = weighted(awkward_graph(0, nodes=300))
    engine = engine_of(lambda: Two(*by_hand(passing)), graph)
    assert engine.way == way
    assert reason in "".join(engine.notes)
    check(engine, random_injection(graph, 0, 4, 14))


def test_a_long_running_sum_is_traced():
    """Each of its terms is looked at once. Twice would take 2³⁰ times as long."""
    graph = awkward_graph(0)
    check(engine_of(lambda: Chain(conv.SSGConv(FEATURES, CLASSES, 0.1, K=30)), graph), random_injection(graph, 0, 3, 9))


def test_an_lstm_over_the_layers_is_traced_in_float32():
    graph = awkward_graph(0)
    graph = replace(graph, x=graph.x.float())
    model = randomised(lambda: GraphSAGE(FEATURES, 8, 2, CLASSES, jk="lstm", aggr="max"), 0).float()
    assert build_engine(model, graph, TARGETS).way == "traced"


class Categorical(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.conv = nn.Embedding(3, 2), SAGEConv(FEATURES + 4, CLASSES, aggr="max")

    def forward(self, x, edge_index):
        kinds = x[:, 0].long()
        return self.conv(torch.cat([self.table(kinds), nn.functional.one_hot(kinds, 3), x[:, 1:]], dim=1), edge_index)


def test_a_model_that_looks_a_column_up_is_traced_and_blamed_for_rows_that_it_refuses():
    graph = replace(awkward_graph(0), test=np.arange(9))
    graph = replace(graph, x=torch.cat([graph.y[:, None], 5 * graph.x[:, 1:]], dim=1))
    engine, injection = engine_of(Categorical, graph), random_injection(graph, 0, 3, 9).with_features(graph.x[:3])
    attacked, box = injection.apply(graph), gatecrash.Threat(2, 4, features="box")
    assert engine.way == "traced"
    torch.testing.assert_close(engine.scores(injection), engine.model(attacked.x, attacked.edge_index)[TARGETS])
    with pytest.raises(InputError, match="The model failed under random"):
        gatecrash.audit(engine.model.model, graph, box, access="white-box", attacks="random")
    with pytest.raises(InputError, match="The model failed: `embedding` fails"), blaming_model():
        engine.scores(injection.with_features(injection.features + 9))


def test_a_fake_row_that_no_edge_reads_has_no_gradient():
    class Directions(nn.Module):
        def forward(self, x, edge_index):
            sent = x[edge_index[0]]
            return scatter(sent / sent.norm(dim=1, keepdim=True), edge_index[1], dim_size=len(x))[:, :CLASSES]

    graph = awkward_graph(0)
    rows = torch.stack([graph.x[0], 0 * graph.x[0]])
    check(engine_of(Directions, graph, "traced"), Injection(rows, torch.tensor([[60], [2]])))


def test_mixed_precision_is_no_fault():
    class Mixed(Chain):
        def forward(self, x, edge_index):
            with torch.autocast("cpu", torch.bfloat16):
                return super().forward(x, edge_index)

    graph = awkward_graph(0)
    graph, model = replace(graph, x=graph.x.float()), Mixed(GCNConv(FEATURES, CLASSES)).eval()
    engine, injection = build_engine(model, graph, TARGETS), Injection(graph.x[:1], torch.tensor([[60], [2]]))
    attacked = injection.apply(graph)
    torch.testing.assert_close(engine.scores(injection), model(attacked.x, attacked.edge_index)[TARGETS])


def test_the_trace_counts_the_hops_that_features_take():
    def hops(make):
        graph = weighted(awkward_graph(0))
        return trace(as_classifier(randomised(make, 0), graph), graph).hops

    assert hops(UserStyle) == 2
    assert hops(lambda: Pruned(UserStyle())) == 3
    assert hops(lambda: Two(*PYG["TAGConv"])) == 4
    assert hops(lambda: Two(*PYG["DirGNNConv"])) == hops(Pooling) == np.inf


@pytest.mark.parametrize("place", [(rules, "_mixes_nodes"), (plan.Plan, "_work")], ids=["trace", "executor"])
def test_a_fault_in_the_engine_is_not_taken_for_a_refusal(place, monkeypatch):
    # It is given the wrong arguments, so the error arises in the engine's own code.
    monkeypatch.setattr(*place, aggregation.edges_per_piece)
    with pytest.raises(TypeError):
        engine_of(lambda: Two(*PYG["ChebConv" if place[0] is rules else "SAGEConv"]), weighted(awkward_graph(0)))


def test_the_result_says_why_no_faster_way_was_taken():
    graph = replace(awkward_graph(0, nodes=400), test=np.arange(9))
    model, threat = randomised(lambda: Chain(conv.ChebConv(FEATURES, CLASSES, K=2)), 0), gatecrash.Threat(1, 2)
    audited = gatecrash.audit(model, graph, threat, access="white-box", attacks="random")
    for result in (audited, gatecrash.flip(model, graph, [1], attack="random-all", threat=threat)):
        (note,) = (note for note in result.notes if note.startswith("The engine took the subgraph way."))
        assert "Not traced: `max`" in note


def test_probabilities_and_a_threshold_are_traced_too():
    class Scored(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = SAGEConv(FEATURES, 1, aggr="max")

        def forward(self, x, edge_index):
            return self.conv(x.round(), edge_index).sigmoid().squeeze(1)

    graph = replace(awkward_graph(0), y=torch.arange(60) % 2, class_names=())
    model, injection = as_classifier(randomised(Scored, 0), graph, threshold=0.2), random_injection(graph, 0, 3, 30)
    engine, attacked = build_engine(model, graph, TARGETS), injection.apply(graph)
    assert engine.way == "traced"
    torch.testing.assert_close(engine.scores(injection), model(attacked.x, attacked.edge_index)[TARGETS])
    assert engine.wire(injection).gradient(injection.features, lambda scores: scores[:, 0].sum())[1].any()
