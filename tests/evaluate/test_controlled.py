"""Real nodes that the attacker owns, and the edges that they add."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import awkward_graph

import gatecrash
from gatecrash import Goal, Injection, InputError, InvalidInjectionError, Threat
from gatecrash.attacks import CONTROLLED_ATTACKS, Coverage, OwnLinks
from gatecrash.core.threat.validation import validate
from gatecrash.engine import build_engine
from gatecrash.report import repeat, words
from gatecrash.report.page import page

QUICK = OwnLinks(("gcn",), rounds=0, trials=3, fakes=Coverage(("gcn",), rounds=1, steps=5), draws=30)

pytestmark = pytest.mark.usefixtures("short_planning")


@pytest.fixture(autouse=True)
def _quick_own_links(monkeypatch):
    monkeypatch.setitem(CONTROLLED_ATTACKS, "own-links", QUICK)


PATH = gatecrash.Graph(torch.eye(6), torch.tensor([[0, 1, 1, 2, 3], [1, 0, 2, 1, 0]]), torch.arange(6) % 2)


@pytest.mark.parametrize(
    ("changes", "edges", "why"),
    [
        ({}, [(0, 2), (5, 4)], None),
        ({"directed": True}, [(0, 3)], None),
        ({"controlled": None, "nodes": 1}, [(0, 2)], "joins two real nodes"),
        ({}, [(2, 0)], "starts at a node that is not controlled"),
        ({}, [(0, 1)], "is in the graph already"),
        ({}, [(0, 3)], "is in the graph already"),
        ({}, [(0, 5), (5, 0)], "is repeated"),
        ({}, [(0, 0)], "is a self-loop"),
        ({"linkable": [1, 4]}, [(0, 2)], "not linkable"),
        ({"max_degree": 1, "edges": 2}, [(0, 2), (0, 4)], "Node 0 adds 2 edges"),
        ({"edges": 1}, [(0, 2), (5, 4)], "has 2 edges, but the threat allows 1"),
    ],
)
def test_the_judge_checks_every_rule(changes, edges, why):
    threat = replace(Threat(0, 3, controlled=[0, 5], directed=False), **changes)
    injection = Injection(torch.empty(0, 6), torch.tensor(edges).T, threat.directed)
    if why is None:
        validate(injection, PATH, threat.on(PATH))
    else:
        with pytest.raises(InvalidInjectionError, match=why):
            validate(injection, PATH, threat.on(PATH))


@pytest.mark.usefixtures("whole_annealing")
def test_one_edge_each_is_nearly_as_harmful_as_the_best_for_each_target_alone(graph, model):
    targets = graph.test[:24]
    engine, flippable = build_engine(model, graph, targets), np.zeros(24, dtype=bool)
    for partner in range(graph.num_nodes):
        edges = torch.from_numpy(np.stack([targets, np.full(24, partner)])[:, targets != partner])
        flippable |= (engine.scores(Injection(graph.x[:0], edges)).argmax(1) != graph.y[targets]).numpy()
    threat = Threat(0, 24, max_degree=1, controlled="targets")
    result = gatecrash.audit(model, graph, threat, goal=Goal(targets), access="white-box", attacks="own-links")
    assert 24 * (1 - result.robust_accuracy) >= flippable.sum() - 1 > 24 * (1 - result.clean_accuracy) + 3


@pytest.mark.parametrize("access", ["white-box", "transfer", "query"])
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.usefixtures("shared_training", "whole_annealing")
def test_it_beats_random_links_under_every_access(graph, model, access, directed):
    owners = graph.train[:20]
    threat = Threat(0, 60, controlled=owners, directed=directed)

    def at_random(problem, rng):
        edges = np.stack([np.repeat(owners, 3), rng.choice(graph.test, 60, replace=False)])
        is_new = [graph.outgoing.expand(edge[:1])[1].tolist().count(edge[1]) == 0 for edge in edges.T]
        return Injection(graph.x[:0], torch.from_numpy(edges[:, is_new]), directed)

    ours, random = gatecrash.audit(model, graph, threat, access=access, attacks=["own-links", at_random]).runs[:2]
    assert ours.accuracy < random.accuracy - 0.02


def test_a_default_audit_without_fake_nodes_is_saved_replayed_and_told(graph, model, tmp_path):
    result = gatecrash.audit(model, graph, Threat(0, 40, controlled="targets"), access="white-box")
    attacked = result.injection.apply(graph)
    assert attacked.num_nodes == graph.num_nodes
    assert attacked.x.equal(graph.x)
    right = model(attacked.x, attacked.edge_index).argmax(1) == graph.y
    assert result.robust_accuracy == pytest.approx(right[graph.test].float().mean().item())
    assert result.robust_accuracy < result.clean_accuracy - 0.05
    assert [point.edges for point in result.findings[0].curve] == [0, 4, 10, 20, 30, 40]
    assert "the edges come from the targets, which the attacker controls" in page(result)
    assert words.NO_CONTROLLED not in words.details(result)
    assert "attacks=" not in repeat.python(result)

    result.save(tmp_path)
    again = gatecrash.replay(tmp_path, graph=graph)
    assert again.setting.threat.controlled == "targets"
    assert "Every saved figure was reproduced." in again.notes


@pytest.mark.usefixtures("one_restart", "no_scouts", "no_manners", "short_planning")
def test_controlled_nodes_beside_fake_ones_never_raise_the_figure(graph, model, token_attacks):
    alone, both = (
        gatecrash.audit(model, graph, Threat(2, 40, controlled=owned), access="white-box")
        for owned in (None, "targets")
    )
    assert words.NO_CONTROLLED in words.details(alone)
    assert both.robust_accuracy < alone.robust_accuracy
    assert both.injection.joins_real_nodes(graph).any()


def test_named_attacks_on_fake_nodes_say_what_they_left_out(graph, model):
    result = gatecrash.audit(model, graph, Threat(2, 4, controlled=[1]), access="white-box", attacks="random")
    assert any("controlled nodes were not tested" in note for note in result.notes)


OWNING = Threat(1, 2, controlled=[0])


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda m, g: Threat(0, 5), "nodes must be a whole number of at least 1"),
        (lambda m, g: gatecrash.audit(m, g, Threat(0, 5, controlled=[])), "controlled holds no node"),
        (lambda m, g: gatecrash.audit(m, g, Threat(0, 5, controlled=["nobody"])), "Unknown node 'nobody'"),
        (lambda m, g: gatecrash.audit(m, g, Threat(0, 5, 2, controlled=[0])), "at most 2 can"),
        (lambda m, g: gatecrash.audit(m, g, Threat(0, 5, controlled=[0]), attacks="pgd"), "pgd needs fake nodes"),
        (lambda m, g: gatecrash.audit(m, g, attacks="own-links"), "needs real nodes that the attacker controls"),
        (lambda m, g: gatecrash.flip(m, g, [3], threat=OWNING), "flip covers fake nodes only"),
        (lambda m, g: gatecrash.certify(m, g, OWNING), "A certificate covers fake nodes only"),
        (lambda m, g: gatecrash.harden(g, OWNING), "Hardening covers fake nodes only"),
    ],
)
def test_what_cannot_be_done_is_refused(graph, model, work, message):
    with pytest.raises(InputError, match=message):
        work(model, graph)


def test_a_graph_with_one_way_edges_gets_own_links_in_each_direction(token_attacks):
    graph = replace(awkward_graph(0), train=np.arange(30), test=np.arange(30, 60))
    model = gatecrash.train("gcn", graph, hidden=8, epochs=30)
    result = gatecrash.audit(model, graph, Threat(0, 8, controlled=np.arange(20, 40)), access="white-box")
    assert {run.injection.directed for run in result.runs} == {False, True}
