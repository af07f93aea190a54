"""Figures that may mean nothing are marked so, and pass no gate."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import degree, scatter

import gatecrash
from gatecrash import Goal, InputError, Threat
from gatecrash.core.graph.column import Column
from gatecrash.data.derived import derived_edge_values, derived_features

QUICK = {"attacks": ["random"], "access": "white-box", "min_accuracy": 0.0, "graph_free": True}


class Answers(nn.Module):
    """Gives real nodes these classes, and reads the first `width` features if asked to."""

    def __init__(self, classes, width=0):
        super().__init__()
        self.classes, self.width = classes, width

    def forward(self, x, edge_index, edge_weight=None):
        classes = torch.cat([self.classes, self.classes.new_zeros(len(x) - len(self.classes))])
        scores = 10 * nn.functional.one_hot(classes, int(self.classes.max().clamp(min=2)) + 1) - 5.0
        return scores + x[:, : self.width].sum(1, keepdim=True).tanh() + 0.01 * x[:, :1]


@pytest.fixture(scope="module")
def dense(graph):
    return replace(graph, x=torch.rand(graph.num_nodes, 3, generator=torch.Generator().manual_seed(0)))


def around(graph, reduce, source=1):
    return scatter(graph.x[graph.edge_index[0], source], graph.edge_index[1], 0, graph.num_nodes, reduce)


def with_column(graph, values):
    return replace(graph, x=torch.cat([graph.x, values[:, None]], 1))


def test_a_trained_model_raises_no_doubt(model, graph):
    result = gatecrash.audit(model, graph, **QUICK | {"graph_free": False})
    assert result.doubts == ()
    assert result.passed


@pytest.mark.parametrize("words", ["answers class '0' for", "not clearly better than chance"])
def test_a_model_without_skill_passes_no_gate_whatever_the_targets(graph, words, tmp_path):
    classes = graph.y[np.random.default_rng(1).permutation(graph.num_nodes)] * ("chance" in words)
    right = [node for node in graph.test.tolist() if classes[node] == graph.y[node]]
    result = gatecrash.audit(Answers(classes), graph, goal=Goal(right), **QUICK | {"min_accuracy": 0.9})
    assert result.robust_accuracy == 1
    assert words in result.doubts[0]
    assert not result.passed
    assert not result.gates[0].passed

    result.save(tmp_path)
    page = (tmp_path / "report.html").read_text().partition("<body>")[2]
    assert page.index("may mean nothing") < page.index("%")
    assert "Gate passed" not in page
    assert gatecrash.load_result(tmp_path).doubts == result.doubts


def test_a_detector_that_flags_few_nodes_rightly_is_not_taken_for_a_guesser():
    graph = gatecrash.generate(nodes=3000, edges=3000, features=60, classes=6)
    graph = replace(graph, y=(graph.y == 0).long(), class_names=("0", "1", "2"), test=np.arange(3000))
    flagged = graph.y * (torch.arange(3000) % 12 == 0)
    assert gatecrash.audit(Answers(flagged), graph, **QUICK).doubts == ()


@pytest.mark.parametrize(
    ("stored", "source"),
    [
        (lambda g: degree(g.edge_index[1], g.num_nodes).log1p(), ("the degree", None)),
        (lambda g: 3 * around(g, "mean") - 1, ("the neighbours' mean", 1)),
        (lambda g: around(g, "sum").round(decimals=2), ("the neighbours' sum", 1)),
        (lambda g: around(replace(g, x=5 * g.x - 4), "sum"), ("the neighbours' sum", 1)),
        (lambda g: around(g, "max", 2).exp(), ("the neighbours' maximum", 2)),
        (lambda g: degree(g.edge_index[1], g.num_nodes).clamp(max=4), ("the degree", None)),
    ],
)
def test_columns_that_follow_from_the_graph_are_found_on_any_scale(dense, stored, source):
    assert derived_features(with_column(dense, stored(dense))) == {3: source}


def test_columns_on_which_neighbours_merely_agree_are_not(graph, dense):
    group = torch.arange(graph.num_nodes) // 4
    cliques = torch.stack([torch.arange(graph.num_nodes), 4 * group + (torch.arange(graph.num_nodes) + 1) % 4])
    shared = torch.stack([group, group.square(), -group], 1).float()
    assert derived_features(replace(graph, x=shared, edge_index=cliques)) == {}
    assert derived_features(graph) == derived_features(dense) == {}


def test_a_count_of_neighbours_with_a_rare_flag_is_found(dense):
    flagged = replace(dense, x=(dense.x > 0.96).float())
    assert derived_features(with_column(flagged, around(flagged, "sum"))) == {3: ("the neighbours' sum", 1)}


def test_kinds_of_node_and_their_own_columns_are_not(graph):
    rng, nodes = np.random.default_rng(0), np.arange(graph.num_nodes)
    kind = (nodes >= 300).astype(int) + (nodes >= 350)
    edges = np.stack([np.tile(nodes[:300], 2), np.append(rng.integers(300, 350, 300), rng.integers(350, 400, 300))])
    x = np.hstack([np.eye(3)[kind], np.eye(3)[kind] * rng.random((len(nodes), 3))])
    typed = replace(graph, x=torch.from_numpy(x), edge_index=torch.from_numpy(np.hstack([edges, edges[::-1]])))
    assert derived_features(typed) == {}


def test_columns_that_were_counted_before_the_edges_were_tidied_are_found(tmp_path):
    rng = np.random.default_rng(0)
    source, target = rng.integers(200, size=(2, 400))[:, rng.integers(400, size=1200)]
    rows = zip(range(200), rng.random(200).round(3), np.bincount(target, minlength=200), strict=True)
    (tmp_path / "nodes.csv").write_text("id,spend,paid\n" + "".join(f"{n},{a},{b}\n" for n, a, b in rows))
    (tmp_path / "edges.csv").write_text(
        "from,to\n" + "".join(f"{u},{v}\n" for u, v in zip(source, target, strict=True))
    )
    assert derived_features(gatecrash.load(tmp_path, label="", columns=["paid", "spend"])) == {0: ("the degree", None)}
    assert derived_features(gatecrash.convert(tmp_path, tmp_path / "store", label="")) == {1: ("the degree", None)}


def test_a_stale_column_is_named_unless_it_is_declared_or_not_read(dense):
    columns = tuple(Column(name, i, i + 1) for i, name in enumerate(["age", "spend", "posts", "friends_spend"]))
    stale = replace(with_column(dense, around(dense, "mean")), columns=columns)
    result = gatecrash.audit(Answers(stale.y, 4), stale, **QUICK)
    assert "'friends_spend' (the neighbours' mean of 'spend')" in result.doubts[0]
    assert not result.passed
    assert gatecrash.audit(Answers(stale.y, 3), stale, **QUICK).passed
    assert gatecrash.audit(Answers(stale.y, 4), stale, Threat(static="friends_spend"), **QUICK).passed
    with pytest.raises(InputError, match="Unknown column 'friend'"):
        gatecrash.audit(Answers(stale.y, 4), stale, Threat(static=["friend"]), **QUICK)


def test_normalised_weights_are_found_and_others_are_not(graph):
    weights = torch.rand(graph.edge_index.shape[1], generator=torch.Generator().manual_seed(0))
    shares = weights / scatter(weights, graph.edge_index[1])[graph.edge_index[1]]
    edges, normalised = gcn_norm(graph.edge_index)
    assert derived_edge_values(replace(graph, edge_weight=weights)) == []
    assert derived_edge_values(replace(graph, edge_weight=shares)) == ["edge_weight"]

    stale, model = replace(graph, edge_index=edges, edge_weight=normalised), gnn.GCN(60, 8, 2, 3, normalize=False)
    assert "edge_weight is normalised" in gatecrash.audit(model, stale, **QUICK).doubts[-1]
    assert "edge_weight" not in str(gatecrash.audit(model, stale, Threat(static="edge_weight"), **QUICK).doubts)
    assert gatecrash.audit(Answers(graph.y), stale, **QUICK).doubts == ()


@pytest.mark.usefixtures(
    "token_attacks", "short_planning", "short_side_work", "one_restart", "no_scouts", "no_manners", "short_pricing"
)
def test_flips_certificates_and_comparisons_have_doubts_too(graph, tmp_path):
    model = gnn.GCN(60, 8, 2, 3)
    model.convs[-1].bias.data[0] = 50
    gatecrash.flip(model, graph, [3], attack="random-all").save(tmp_path)
    gatecrash.certify(model, graph, samples=200, attacks=[], min_accuracy=0.0).save(tmp_path)
    gatecrash.harden(graph, Threat(1, 1), model=model, candidates=["mlp"], epochs=3).save(tmp_path)
    for load in (gatecrash.load_flips, gatecrash.load_certificate, gatecrash.load_hardening):
        assert "answers class '0'" in load(tmp_path).doubts[0]
    assert not gatecrash.load_certificate(tmp_path).passed
