"""Audits, flips and hardening on a generated graph with types."""

import csv
from dataclasses import replace

import pytest
import torch
import typed
from sklearn.linear_model import LogisticRegression
from torch_geometric import nn as gnn
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import degree, scatter

import gatecrash
from gatecrash import Goal, InputError, Threat
from gatecrash.attacks import ATTACKS, Coverage, GradientAttack, OwnLinks, QueryAttack
from gatecrash.attacks.flip import FLIP_ATTACKS, GFaker, LocalSearch
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.evaluate.audit.effort import EFFORTS
from gatecrash.evaluate.audit.plan import AuditPlan

REVIEWS = Threat({"review": 12}, 24)
SHORT = Coverage(("gcn-early",), rounds=1, steps=5)
pytestmark = pytest.mark.usefixtures("short_planning")


def audit(threat, **settings):
    return gatecrash.audit(*typed.trained(), threat, **{"access": "white-box", **settings})


def own_accuracy(model, data):
    users = data["user"]
    return float((typed.own_pass(model, data).argmax(1) == users.y)[users.test_mask].double().mean())


@pytest.fixture
def short_suite(monkeypatch):
    monkeypatch.setitem(ATTACKS, "coverage", SHORT)
    brief = replace(EFFORTS["standard"], queries=12, most_restarts=1, restarts=1, baseline_share=0)
    monkeypatch.setitem(EFFORTS, "standard", brief)


@pytest.mark.usefixtures("short_suite", "no_manners", "no_scouts")
def test_the_suite_spends_the_budget_over_types_and_relations_and_its_result_replays(tmp_path):
    model, data = typed.trained()
    threat = Threat({"user": 2, "review": 4}, 24, relations={"friend": (0, 4), "follows": (0, 4), "wrote": (0, 1)})
    result, pgd = audit(threat), audit(threat, attacks=[GradientAttack(steps=20, step_size=0.1)])
    assert result.clean_accuracy - result.robust_accuracy > 1.5 * (pgd.clean_accuracy - pgd.robust_accuracy) > 0
    assert own_accuracy(model, result.injection.apply(data)) == result.robust_accuracy

    result.save(tmp_path)
    assert gatecrash.replay(tmp_path, model, data).notes == ("Every saved figure was reproduced.",)
    nodes, edges = (list(csv.DictReader((tmp_path / f"fake-{name}.csv").open())) for name in ("nodes", "edges"))
    assert {row["type"] for row in nodes} == {"user", "review"}
    assert all(bool(row["review.x6"]) == (row["type"] == "review") for row in nodes)
    assert {row["relation"] for row in edges} == {"friend", "follows", "wrote"}
    written = [row for row in edges if row["relation"] == "wrote" and row["target"].startswith("fake")]
    assert all((row["source_type"], row["target_type"]) == ("user", "review") for row in written)
    assert "2 user, 4 review" in (tmp_path / "report.html").read_text()


def test_every_attack_runs_and_the_strong_ones_beat_random():
    quick = {"steps": 6, "epochs": 3, "rounds": 1, "batches": 2}
    attacks = {
        name: replace(attack, **{key: value for key, value in quick.items() if hasattr(attack, key)})
        for name, attack in ATTACKS.items()
        if name in ("coverage", "r-nia", "hao", "speit", "tdgia", "afgsm", "meta-once", "g-nia", "random")
    }
    result = audit(Threat({"review": 12}, 12, relations=["wrote"]), attacks=attacks)
    left = {run.attack.partition(" [")[0]: run.accuracy for run in result.runs}
    assert left.keys() == attacks.keys()
    assert max(left["coverage"], left["afgsm"]) < left["random"] - 0.1


@pytest.mark.parametrize(
    ("access", "features"),
    [("transfer", "box"), ("query", "realistic"), ("white-box", "copies"), ("white-box", "zero")],
)
@pytest.mark.usefixtures("short_side_work")
def test_every_access_and_domain_does_harm(access, features):
    attack = QueryAttack(10, SHORT) if access == "query" else SHORT
    result = audit(replace(REVIEWS, edges=12, features=features, relations=["wrote"]), access=access, attacks=[attack])
    assert result.strongest.verdict.reached
    assert features == "zero" or result.robust_accuracy < result.clean_accuracy - 0.04


def test_fake_reviews_get_fake_authors_where_no_real_one_is_linkable():
    result = audit(Threat({"review": 6, "user": 2}, 12, linkable={"product": "*"}), attacks="random")
    attacked = result.runs[0].injection.apply(typed.trained()[1])
    authors, reviews = attacked["user", "wrote", "review"].edge_index[:, 200:]
    assert (sorted(reviews.tolist()), set(authors.tolist())) == (list(range(200, 206)), {120, 121})


@pytest.mark.usefixtures("whole_annealing")
def test_controlled_nodes_link_within_the_schema():
    result = audit(
        Threat(0, 10, controlled="targets", relations=["wrote"]), attacks=[OwnLinks(rounds=0, trials=2, draws=2)]
    )
    model, data = typed.trained()
    assert own_accuracy(model, result.injection.apply(data)) == result.robust_accuracy < result.clean_accuracy - 0.15


def test_a_table_of_embeddings_may_be_linked_to_but_not_faked():
    model, data = typed.untrained("embeddings")
    with pytest.raises(InputError, match=r"type 'device' cannot be made.*devices\.weight"):
        gatecrash.audit(model, data, Threat({"device": 1}), attacks="random", access="white-box")
    result = gatecrash.audit(model, data, Threat(2, 4, relations=["uses"]), attacks="random", access="white-box")
    assert [run.attack for run in result.runs][:1] == ["random [user via uses]"]
    assert not any("[device" in run.attack for run in result.runs)


def test_a_plain_graph_as_one_type_gets_the_same_figure(graph, model):
    class OneType(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, x_dict, edge_index_dict):
            return {"paper": self.model(x_dict["paper"], edge_index_dict["paper", "cites", "paper"])}

    plain = graph.to_data()
    data = HeteroData(paper={key: value for key, value in plain if key != "edge_index"})
    data["paper", "cites", "paper"].edge_index = plain.edge_index
    first, second = (
        gatecrash.audit(*given, Threat(4, 16), access="white-box", attacks=[SHORT])
        for given in ((model, plain), (OneType().eval(), data))
    )
    assert abs(first.robust_accuracy - second.robust_accuracy) <= 0.01 < first.clean_accuracy - first.robust_accuracy
    assert second.injection.apply(data).num_edges == first.injection.apply(plain).num_edges


@pytest.mark.usefixtures("short_side_work")
def test_a_pipeline_computes_columns_again_and_stored_ones_raise_a_doubt():
    def with_columns(data):
        authors, reviews = data["user", "wrote", "review"].edge_index
        data["user"].x = scatter(data["review"].x[reviews], authors, 0, data["user"].num_nodes, "mean")
        return data

    data = typed.shop()
    users = with_columns(data.clone())["user"]
    estimator = LogisticRegression().fit(users.x[users.train_mask], users.y[users.train_mask])
    pipeline, threat = gatecrash.Pipeline(estimator, with_columns), Threat({"review": 8}, 8, relations=["wrote"])
    result = gatecrash.audit(pipeline, data, threat, access="transfer", attacks=[SHORT])
    after = with_columns(result.injection.apply(data))["user"]
    assert estimator.score(after.x[after.test_mask], after.y[after.test_mask]) == result.robust_accuracy
    assert result.robust_accuracy < result.clean_accuracy - 0.05
    assert not result.doubts

    data["user"].x[:, 1] = degree(data["user", "friend", "user"].edge_index[1], 120)
    stored = gatecrash.audit(typed.trained()[0], data, threat, access="white-box", attacks="random")
    assert any("column user.1 (the degree)" in doubt for doubt in stored.doubts)


def test_a_data_with_edge_types_is_given_them():
    class Net(gnn.GCN):
        def forward(self, x, edge_index, edge_type=None):
            return super().forward(x, edge_index, None if edge_type is None else 0.02 + 3.0 * (edge_type == 2))

    torch.manual_seed(0)
    data, model = gatecrash.generate(nodes=120, edges=400, features=6).to_data(), Net(6, 8, 2, 3).eval()
    data = Data(**data.to_dict() | {"y": data.y % 3}, edge_type=2 * (data.edge_index.sum(0) % 2))
    result = gatecrash.audit(model, data, Threat(3, 9, features="box"), access="white-box", attacks=[SHORT])
    attacked = result.injection.apply(data)
    right = model(attacked.x, attacked.edge_index, attacked.edge_type).argmax(1) == attacked.y
    assert float(right[attacked.test_mask].double().mean()) == result.robust_accuracy < result.clean_accuracy
    assert result.strongest.attack == "Coverage [0 via 2]"


@pytest.mark.parametrize("attack", ["local-search", "gradatt", "g-faker", "random-all"])
def test_flips_keep_to_the_schema_and_replay(attack, tmp_path):
    model, data = typed.trained()
    short = {"local-search": LocalSearch(restarts=0, sweeps=1, feature_steps=4), "g-faker": GFaker(steps=2, batch=8)}
    threat = Threat({"user": 1}, 4, features="zero") if attack == "g-faker" else Threat({"review": 1}, features="box")
    flips = gatecrash.flip(model, data, [6, 7, 8], attack=short.get(attack, FLIP_ATTACKS[attack]), threat=threat)
    assert attack != "local-search" or flips.success_rate == 1
    for flip in flips:
        assert int(typed.own_pass(model, flip.injection.apply(data))[flip.node].argmax()) == flip.after
    flips.save(tmp_path)
    assert gatecrash.replay(tmp_path, model, data).notes[0] == "Every saved figure was reproduced."
    assert "wrote" in (tmp_path / "flips.csv").read_text()


def test_the_typed_model_learns_is_saved_and_knows_its_schema(tmp_path):
    graph = as_graph(typed.shop())
    gatecrash.save_model(gatecrash.train("rgcn", graph, hidden=8, epochs=30), tmp_path / "model")
    model = gatecrash.load_model(tmp_path / "model")
    result = gatecrash.audit(model, graph, REVIEWS, access="white-box", attacks="random")
    assert result.clean_accuracy > 0.85
    other = typed.shop()
    other["user", "blocks", "user"].edge_index = other["user", "follows", "user"].edge_index
    del other["user", "follows", "user"]
    with pytest.raises(InputError, match="trained on other types"):
        gatecrash.audit(model, other)
    with pytest.raises(InputError, match="one type of node and one relation"):
        gatecrash.certify("gcn", graph, goal=Goal(node_type="user"))


@pytest.mark.usefixtures("short_suite", "no_manners")
def test_hardening_compares_typed_models(monkeypatch):
    monkeypatch.setitem(EFFORTS, "standard", replace(EFFORTS["standard"], adapts=False, queries=2))
    monkeypatch.setitem(ATTACKS, "coverage", token := Coverage(("gcn-early",), rounds=0, steps=1))
    monkeypatch.setattr("gatecrash.evaluate.harden.selection.SCREENING", token)
    model, data = typed.trained()
    monkeypatch.setattr("gatecrash.evaluate.audit.trust._established_accounts", lambda *_: None)
    monkeypatch.setattr(AuditPlan, "_accesses", lambda plan, *_: plan.accesses or ("white-box",))
    names, threat = ["own+inbound-cap=1", "rgcn+coverage", "own+trust"], Threat({"review": 6}, 6, relations=["wrote"])
    found = gatecrash.harden(data, threat, model=model, candidates=names, epochs=3, below=0.01)
    figures = {candidate.name: candidate.test for candidate in found.comparison.candidates}
    assert set(figures) == {"own", "rgcn", "mlp", *names}
    assert figures["own+trust"].proven
    assert figures["own"].robust < figures["own"].clean == own_accuracy(model, data)
