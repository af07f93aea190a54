"""Audits of models that only a new edge's values can move."""

import csv
import json
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GraphSAGE
from torch_geometric.utils import scatter

import gatecrash
from gatecrash import Threat
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.evaluate.audit.plan import AuditPlan
from gatecrash.evaluate.audit.runner import Made
from gatecrash.evaluate.compare.snapshots import Passage
from gatecrash.report.words import threat_in_words

COUNT, START = 60, 1_700_000_000
Y, TEST = torch.arange(COUNT) % 2, torch.arange(COUNT) >= 48


def payments():
    """Each edge has a time and an amount. The targets have no recent ones."""
    rng = torch.Generator().manual_seed(0)
    edges = torch.stack(
        [torch.arange(COUNT).repeat(2), (torch.arange(2 * COUNT) + 2 + torch.arange(2 * COUNT) // COUNT) % COUNT]
    )
    times = START + torch.where(edges[1] < 6, 95, torch.randint(80, (2 * COUNT,), generator=rng))
    values = torch.stack([times, torch.randint(-9, 10, (2 * COUNT,), generator=rng)], 1).double()
    values[edges[1] < 6, 1] = 0
    x = 2.0 * Y[:, None] - 1 + 0.1 * torch.rand(COUNT, 2, generator=rng)
    data = Data(x=x, edge_index=edges, edge_attr=values, y=Y, train_mask=~TEST, test_mask=TEST)
    return replace(as_graph(data), edge_columns=(Column("time", 0, 1), Column("amount", 1, 2)))


def scores(own, receivers, edge_attr):
    """One large, recent amount outweighs a node's own row. Each class needs another sign."""
    recent = edge_attr[:, 0] > START + 90
    lead = own + 0.2 * scatter(edge_attr[recent, 1].float(), receivers[recent], 0, len(own), "mean")
    return torch.stack([-lead, lead], 1)


class Recent(nn.Module):
    def __init__(self, has_gradient=True):
        super().__init__()
        self.has_gradient = has_gradient

    def forward(self, x, edge_index, edge_attr):
        x = x if self.has_gradient else x.detach()
        return scores(x[:, 0] + 0.01 * scatter(x[edge_index[0], 1], edge_index[1], 0, len(x)), edge_index[1], edge_attr)


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


GRAPH, THREAT = payments(), Threat(4, 12)


@pytest.fixture(scope="module")
def result():
    return gatecrash.audit(Recent(), GRAPH, THREAT, effort="quick")


def test_each_class_gets_the_values_that_move_it(result):
    assert (result.clean_accuracy, result.robust_accuracy) == (1, 0)
    attacked = result.injection.apply(GRAPH.to_data())
    assert (Recent()(attacked.x, attacked.edge_index, attacked.edge_attr).argmax(1)[:COUNT] != Y)[TEST].all()


@pytest.mark.parametrize(
    ("model", "threat", "left"),
    [
        (Recent(has_gradient=False), THREAT, 0),
        (Recent(), Threat(0, 12, controlled="targets"), 0),
        (Recent(), replace(THREAT, edge_bounds={"amount": (1, None)}), 0.5),
        (Recent(), replace(THREAT, edge_fixed={"time": START + 95, 1: -9}), 0.5),
        (Recent(), replace(THREAT, fake_edge=(START, 9)), 1),
    ],
)
def test_the_audit_goes_as_far_as_the_threat_allows(model, threat, left):
    assert gatecrash.audit(model, GRAPH, threat, effort="quick").robust_accuracy == left


def test_a_typed_relation_gets_values_too(tmp_path):
    class Typed(nn.Module):
        def forward(self, x_dict, edge_index_dict, edge_attr_dict):
            (senders, receivers), users = edge_index_dict["card", "pays", "user"], x_dict["user"]
            own = users[:, 0] + 0.01 * scatter(x_dict["card"][senders, 0], receivers, 0, len(users))
            return scores(own, receivers, edge_attr_dict["card", "pays", "user"])

    data = HeteroData()
    data["user"].update({"x": GRAPH.x, "y": Y, "train_mask": ~TEST, "test_mask": TEST})
    data["card"].x = GRAPH.x
    data["card", "pays", "user"].update({"edge_index": GRAPH.edge_index, "edge_attr": GRAPH.edge_attr})
    data["user", "knows", "user"].edge_index = GRAPH.edge_index
    found = gatecrash.audit(Typed(), data, Threat({"card": 6}, 12), effort="quick")
    assert found.robust_accuracy == 0
    found.save(tmp_path)
    assert {"relation", "attr0", "attr1"} < set(table(tmp_path / "fake-edges.csv")[0])


def test_the_values_are_saved_shown_and_replayed(result, tmp_path):
    result.save(tmp_path)
    rows = table(tmp_path / "fake-edges.csv")
    shown = [[int(row["time"]), int(row["amount"])] for row in rows]
    assert shown == result.injection.edge_values["edge_attr"].tolist()
    assert gatecrash.replay(tmp_path, Recent(), GRAPH).robust_accuracy == 0
    threat = result.setting.threat.model_copy(update={"edge_bounds": (("amount", (1, 5)),)})
    words = threat_in_words(threat, result.setting.graph)
    assert "a new edge's “amount” is" in words
    assert "the attacker chooses any other values" in words

    (tmp_path / "run").write_bytes(Made(result.injection, None, 0.0, None).pack())
    assert Made.read(tmp_path / "run").injection.pack() == result.injection.pack()


def test_a_later_snapshot_moves_the_values_into_its_range(result):
    later = replace(GRAPH, edge_attr=GRAPH.edge_attr + torch.tensor([1000, 0]))
    carried = Passage(GRAPH, later).injection(result.injection, THREAT.on(later))
    assert carried.edge_values["edge_attr"][:, 0].min() >= START + 1000
    assert carried.edge_values["edge_attr"][:, 1].equal(result.injection.edge_values["edge_attr"][:, 1])


def test_a_price_and_a_comparison_use_the_values():
    assert gatecrash.price(Recent(), GRAPH, THREAT, below=0.3, effort="quick").injection.num_edges == 9
    comparison = gatecrash.compare(Recent(), Recent(), GRAPH, THREAT, effort="quick")
    assert comparison.found.figures[0].attacked.new == 0


def test_flips_use_and_keep_the_values(tmp_path):
    flips = gatecrash.flip(Recent(), GRAPH, [48, 49], threat=Threat(1, 1), attack="local-search")
    assert flips.success_rate == 1
    flips.save(tmp_path)
    assert gatecrash.replay(tmp_path, Recent(), GRAPH).success_rate == 1
    rows = table(tmp_path / "flips.csv")
    assert all(json.loads(row["edge_values"])["time"][0] > START + 90 for row in rows)


def test_values_that_a_model_leaves_aside_change_no_injection():
    torch.manual_seed(0)
    model = GraphSAGE(2, 4, 2, 2)
    plain, given = (
        gatecrash.audit(model, graph, THREAT, effort="quick") for graph in (replace(GRAPH, edge_attr=None), GRAPH)
    )
    assert "The model is given the edges' attributes." in given.notes
    assert [run.injection.pack() for run in plain.runs] == [run.injection.pack() for run in given.runs]


def test_links_without_values_keep_to_the_limits():
    threat, edges = replace(THREAT, edge_fixed={"time": START + 95, "amount": 9}), [[60, 48]]
    found = gatecrash.judge(Recent(), GRAPH, threat, features=GRAPH.x[:1], edges=edges)
    assert found.runs[0].verdict.flipped == (48,)
    bare = replace(found.injection, edge_values=None)
    assert AuditPlan.of(GRAPH, threat, None, None, None, 0).judge(Recent())(bare).flipped == (48,)
