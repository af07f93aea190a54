"""What `flip` does on a large graph. The limits are lowered, so that a small one counts as large."""

import pytest
import torch
from support import CLASSES, Pooling, UserStyle, awkward_graph, builtin, random_injection, randomised

import gatecrash
from gatecrash import Threat
from gatecrash.attacks.flip import LocalSearch, candidates, problem
from gatecrash.evaluate.flip.judge import FlipJudge
from gatecrash.models import chunks as inference
from gatecrash.models.adapter.classifier import as_classifier


def shorten_lists(monkeypatch):
    monkeypatch.setattr(problem, "MOST_NODES_IN_FULL", 100)
    for name, value in {"QUIETEST_PER_HOP": 3, "STEEPEST_PER_AIM": 6, "DRAWN": 8}.items():
        monkeypatch.setattr(candidates, name, value)


@pytest.mark.parametrize("attack", ["gradatt", LocalSearch(restarts=1)], ids=["gradatt", "local-search"])
@pytest.mark.usefixtures("few_restarts")
def test_a_shortlist_is_nearly_as_strong_as_all_nodes(graph, model, attack, monkeypatch):
    def flipped():
        flips = gatecrash.flip(model, graph, graph.test[:32], attack=attack, threat=Threat(1, 6, features="zero"))
        return sum(flip.flipped for flip in flips)

    in_full = flipped()
    shorten_lists(monkeypatch)
    assert flipped() >= in_full - 1 >= 8


@pytest.mark.parametrize("attack", ["random-all", "random-class", "gradatt", LocalSearch(restarts=1, feature_steps=2)])
@pytest.mark.usefixtures("few_restarts")
def test_candidates_keep_to_the_threat(graph, model, attack, monkeypatch):
    shorten_lists(monkeypatch)
    threat = Threat(2, 5, max_degree=3, linkable=tuple(range(0, 400, 3)), link_targets=False, features="zero")
    flips = gatecrash.flip(model, graph, graph.test[:10], attack=attack, threat=threat)
    assert max(flip.edges for flip in flips) >= 4
    assert all(partner % 3 == 0 and partner != flip.node for flip in flips for partner in flip.partners)


@pytest.mark.parametrize(("make", "is_local"), [(lambda: builtin("gcn"), True), (UserStyle, True), (Pooling, False)])
def test_the_judge_runs_a_local_model_on_the_receptive_field_alone(make, is_local, monkeypatch):
    monkeypatch.setattr(inference, "LEAST_CHUNKED_EDGES", 100)
    graph, model, sizes = awkward_graph(0, nodes=600), randomised(make, 0), []
    judge = FlipJudge(as_classifier(model, graph), graph, Threat(3, 9, features="box").on(graph))
    judge.model.register_forward_hook(lambda _, inputs, __: sizes.append(len(inputs[0])))
    injection = random_injection(graph, 0, 3, 9)
    injection = injection.with_features(injection.features.clamp(-1, 1))
    attacked = injection.apply(graph)
    expected = model(attacked.x, attacked.edge_index).softmax(1).detach()
    for node in (*injection.edges[1, 1:5].tolist(), 0, 599):
        found = judge(node, 0, None, injection).probabilities
        torch.testing.assert_close(torch.tensor(found, dtype=torch.float64), expected[node])
    assert (max(sizes) < graph.num_nodes) == is_local


def test_the_judge_runs_the_plain_pass_at_a_node_that_reads_further_than_the_probed_ones(monkeypatch):
    class Watchful(UserStyle):
        def forward(self, x, edge_index):
            return (
                super().forward(x, edge_index)
                + (x == marked).all(1, keepdim=True) * x[:, :1].sum() * torch.eye(CLASSES)[0] / 50
            )

    monkeypatch.setattr(inference, "LEAST_CHUNKED_EDGES", 100)
    graph = awkward_graph(0, nodes=600)
    marked, model = graph.x[301], randomised(Watchful, 0)
    judge = FlipJudge(as_classifier(model, graph), graph, Threat(3, 9, features="box").on(graph))
    expected = model(graph.x, graph.edge_index).softmax(1).detach()[301]
    found = judge(301, 0, None, gatecrash.Injection.empty(graph)).probabilities
    torch.testing.assert_close(torch.tensor(found, dtype=torch.float64), expected)
