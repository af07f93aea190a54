import copy
from dataclasses import replace

import pytest
import torch
from support import Chain, UserStyle, needs_real_data
from torch import nn
from torch_geometric.nn import GCNConv, SAGEConv

import gatecrash
from gatecrash import Goal, Injection, InputError, Threat
from gatecrash.attacks import QUERY_ATTACKS, Coverage, GradientAttack
from gatecrash.evaluate.judge import Judge

THREAT = Threat(10, 40, features="box")
QUICK = {"access": "white-box", "attacks": {"coverage": Coverage(rounds=1, steps=5)}}


def fitted(model, graph):
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(40):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(graph.x, graph.edge_index)[graph.train], graph.y[graph.train]).backward()
        optimiser.step()
    return model


def accuracy(model, data):
    with torch.no_grad():
        return float((model.eval()(data.x, data.edge_index).argmax(1) == data.y)[data.test_mask].double().mean())


class Then(nn.Module):
    def __init__(self, model, after):
        super().__init__()
        self.model, self.after = model, after

    def forward(self, x, edge_index):
        self.last = self.after(self.model(x, edge_index))
        return self.last


@pytest.fixture(scope="module")
def plain(graph, model):
    return gatecrash.audit(model, graph, THREAT, **QUICK).robust_accuracy


@pytest.mark.usefixtures("short_side_work", "short_planning")
def test_a_users_model_and_data_are_audited_and_left_as_they_were(graph):
    torch.manual_seed(0)
    model, data = fitted(UserStyle(graph.num_features, graph.num_classes), graph), graph.to_data()
    weights, untouched, state = copy.deepcopy(model.state_dict()), data.clone(), torch.get_rng_state()

    result = gatecrash.audit(model, data, THREAT, attacks=[Coverage(("gcn",), 1, 5), GradientAttack(rho=0.2, steps=5)])

    assert model.training
    assert all(weight.requires_grad for weight in model.parameters())
    assert torch.get_rng_state().equal(state)
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    torch.testing.assert_close(data.to_dict(), untouched.to_dict(), rtol=0, atol=0)
    assert [(run.access, run.engine) for run in result.runs[::2]] == [
        ("white-box", "traced"),
        ("transfer", "traced"),
    ]
    assert result.clean_accuracy == accuracy(model, data)
    assert result.robust_accuracy == accuracy(model, result.injection.apply(data))
    assert result.robust_accuracy == min(run.accuracy for run in result.runs) < result.clean_accuracy - 0.15
    assert set(result.strongest.verdict.flipped) < set(result.exposed)


def test_a_model_of_other_layers_is_attacked_as_well(graph):
    torch.manual_seed(0)
    model = fitted(Chain(SAGEConv(graph.num_features, 16, aggr="max"), GCNConv(16, 3)), graph)
    attacks = [Coverage(rounds=1, steps=5), GradientAttack(wiring="gradient", steps=20, step_size=0.1), "random"]
    coverage, gradient, random = gatecrash.audit(model, graph, THREAT, access="white-box", attacks=attacks).runs
    assert coverage.engine == "traced"
    assert coverage.accuracy < gradient.accuracy < random.accuracy


@pytest.mark.usefixtures("short_planning")
def test_cached_layers_do_not_hide_the_attack(graph):
    torch.manual_seed(0)
    model = fitted(Chain(GCNConv(graph.num_features, 16, cached=True), GCNConv(16, 3, cached=True)), graph)
    result = gatecrash.audit(model, graph, THREAT, **QUICK)
    assert result.robust_accuracy < result.clean_accuracy - 0.15
    assert model.layers[0]._cached_edge_index is not None


@pytest.mark.parametrize(
    "after",
    [lambda z: z.softmax(1), lambda z: z.log_softmax(1), lambda z: z * 1000, lambda z: z / 1000],
    ids=["probabilities", "log-probabilities", "large", "small"],
)
def test_the_form_of_the_output_does_not_weaken_the_attack(graph, model, plain, after):
    wrapped = Then(model, after)
    wrapped(graph.x, graph.edge_index)
    other = gatecrash.audit(wrapped, graph, THREAT, **QUICK).robust_accuracy
    assert other == pytest.approx(plain, abs=0.04)


def test_a_float64_model_is_audited(graph, model, plain):
    double = gatecrash.audit(copy.deepcopy(model).double(), graph, THREAT, **QUICK).robust_accuracy
    assert double == pytest.approx(plain, abs=0.04)


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda m: Chain(GCNConv(7, 3)), "60 features"),
        (lambda m: Chain(GCNConv(60, 9)), "9 scores for a node, but the graph has 3 classes"),
        (lambda m: Then(m, lambda z: z.mean(0)), "one row for each"),
        (lambda m: Then(m, lambda z: z * torch.nan), "NaN"),
        (lambda m: Then(m, lambda z: z + torch.zeros(400, 3)), "fails once a node is added"),
        (lambda m: Then(m, torch.Tensor.detach), "no gradient"),
        (lambda m: m.forward, "torch.nn.Module"),
    ],
)
def test_a_model_that_cannot_be_audited_is_refused(graph, model, make, why):
    with pytest.raises(InputError, match=why):
        gatecrash.audit(make(model), graph, THREAT, **QUICK)


def test_an_attack_cannot_report_more_than_the_threat_allows(graph, model):
    def cheat(problem, rng):
        return Injection(graph.x[:1], torch.tensor([[0], [1]]))

    with pytest.raises(gatecrash.InvalidInjectionError, match="two real nodes"):
        gatecrash.audit(model, graph, attacks=[cheat], access="white-box")


def test_the_headline_is_never_above_the_clean_accuracy(graph, model):
    def helper(problem, rng):
        wrong = replace(problem.graph, y=(graph.y + 1) % 3)
        helping = type(problem)(problem.engines([])[0].model, wrong, problem.budget, problem.aim, 0)
        helping.beliefs = lambda: 1 - nn.functional.one_hot(graph.y[graph.test]).float()
        return Coverage(rounds=0)(helping, rng)

    result = gatecrash.audit(model, graph, THREAT, attacks=[helper], access="white-box")
    assert result.runs[0].accuracy > result.clean_accuracy == result.robust_accuracy
    assert result.injection.num_nodes == 0


def test_an_attack_does_not_depend_on_which_others_run(graph, model):
    alone = gatecrash.audit(model, graph, access="white-box", attacks="random", seed=3)
    among = gatecrash.audit(model, graph, access="white-box", attacks=[GradientAttack(steps=2), "random"], seed=3)
    other = gatecrash.audit(model, graph, access="white-box", attacks="random", seed=4)
    assert alone.runs[0].injection.pack() == among.runs[1].injection.pack() != other.runs[0].injection.pack()


def test_transfer_without_labels_to_learn_from(graph, model):
    everyone = Goal(range(graph.num_nodes))
    result = gatecrash.audit(model, graph, goal=everyone, attacks="random")
    assert {run.access for run in result.runs} == {"white-box"}
    assert "Transfer access was not run" in result.notes[0]
    with pytest.raises(InputError, match="Transfer access cannot run"):
        gatecrash.audit(model, graph, goal=everyone, access="transfer")


@needs_real_data
def test_coverage_is_strong_on_cora():
    cora = gatecrash.load("cora")
    threat, attacks = Threat(200, 500, features="box"), [Coverage(Coverage().kinds, rounds=2, steps=10)]
    result = gatecrash.audit(gatecrash.train("gcn", cora, seed=7), cora, threat, attacks=attacks, seed=7)
    white_box, transfer = result.runs
    assert result.clean_accuracy > 0.79
    assert white_box.accuracy <= 0.05
    assert transfer.accuracy <= 0.12
    sage = gatecrash.train("sage", cora, seed=7)
    assert Judge(sage, cora, threat.on(cora), Goal().on(cora))(transfer.injection).accuracy <= 0.3


@pytest.mark.usefixtures("shared_training", "short_planning")
def test_a_model_without_gradients_gets_transfer_and_query_by_default(graph, model):
    query = replace(QUERY_ATTACKS["query"], opening=Coverage(("gcn",), rounds=1, steps=5))
    attacks = {"pgd": GradientAttack(steps=10, step_size=0.2), "query": query}
    result = gatecrash.audit(Then(model, torch.Tensor.detach), graph, THREAT, attacks=attacks)
    transfer, query = result.runs[:2]
    assert [(run.attack, run.access) for run in (transfer, query)] == [("pgd", "transfer"), ("query", "query")]
    assert query.accuracy < transfer.accuracy
    assert 1 < query.queries < 210
    assert any("no gradient" in note for note in result.notes)


@pytest.mark.usefixtures("short_planning")
def test_the_threshold_and_the_weight_of_fake_edges_reach_the_judge(graph):
    class Weighted(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = GCNConv(60, 2)

        def forward(self, x, edge_index, edge_weight=None):
            return self.conv(x, edge_index, edge_weight)

    torch.manual_seed(0)
    two = replace(graph, y=graph.y.clamp(max=1), class_names=(), edge_weight=torch.ones(graph.edge_index.shape[1]))
    victim, threat = fitted(Weighted(), two), replace(THREAT, fake_edge=5.0)
    result = gatecrash.audit(victim, two, threat, threshold=0.8, rare_class=False, **QUICK)
    attacked = result.injection.apply(two, fake_edge=5.0)
    flagged = victim(attacked.x, attacked.edge_index, attacked.edge_weight).softmax(1)[:, 1] > 0.8
    assert attacked.edge_weight[-1] == 5
    assert result.robust_accuracy == float((flagged == attacked.y)[two.test].double().mean())


@pytest.mark.usefixtures("short_planning")
def test_a_graph_without_labels_takes_its_classes_from_the_model(graph, model):
    data = graph.to_data()
    del data.y
    assert gatecrash.audit(model, data, THREAT, **QUICK).strongest.verdict.changed > 20
    assert gatecrash.flip(model, data, graph.test[:5], attack="gradatt").success_rate > 0
