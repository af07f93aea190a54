"""A default audit's figure does not hang on the seed, the width of the threat, or what a gate is about."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GCN
from torch_geometric.utils import to_undirected

import gatecrash
from gatecrash import Goal, InputError, InvalidInjectionError, Threat
from gatecrash.attacks import ATTACKS, QUERY_ATTACKS, Coverage, QueryAttack
from gatecrash.attacks.margins import Margins
from gatecrash.core.threat.goal import Aim
from gatecrash.evaluate.audit import suite
from gatecrash.evaluate.audit.effort import EFFORTS
from gatecrash.report import repeat, words

COVERAGE = Coverage(("gcn",), rounds=1, steps=5)


@pytest.fixture(autouse=True)
def short_openings(monkeypatch):
    monkeypatch.setitem(ATTACKS, "coverage", COVERAGE)
    monkeypatch.setitem(QUERY_ATTACKS, "query", QueryAttack(10, COVERAGE))
    monkeypatch.setitem(EFFORTS, "standard", replace(EFFORTS["standard"], baseline_share=0))


@pytest.fixture
def effort(monkeypatch):
    return lambda **changes: monkeypatch.setitem(EFFORTS, "standard", replace(EFFORTS["standard"], **changes))


def accounts(shares=(0.5, 0.5), nodes=240, one_way=False):
    """A generated graph with six continuous columns."""
    rng = np.random.default_rng(1)
    y = rng.choice(len(shares), nodes, p=shares)
    x = 1.6 * np.eye(6)[y] + rng.normal(size=(nodes, 6))
    senders = rng.integers(nodes, size=3 * nodes)
    edges = torch.tensor([[a, rng.choice(np.flatnonzero(y == y[a]))] for a in senders]).T.unique(dim=1)
    edges, part = edges[:, edges[0] != edges[1]], torch.arange(nodes) % 2
    edges = edges if one_way else to_undirected(edges)
    return Data(torch.tensor(x).float(), edges, y=torch.tensor(y), train_mask=part == 0, test_mask=part == 1)


class Behind(nn.Module):
    """A GCN behind a step that prepares the columns, trained on the spot."""

    def __init__(self, data, prepare=lambda x: x, labels=None):
        super().__init__()
        torch.manual_seed(0)
        labels = (data.y if labels is None else labels)[data.train_mask]
        self.prepare, self.net = prepare, GCN(6, 12, 2, int(labels.max()) + 1)
        optimiser = torch.optim.Adam(self.parameters(), 0.03, weight_decay=1e-3)
        for _ in range(40):
            optimiser.zero_grad()
            scores = self(data.x, data.edge_index)[data.train_mask]
            nn.functional.cross_entropy(scores, labels, weight=1 / labels.bincount().float()).backward()
            optimiser.step()
        self.eval()

    def forward(self, x, edge_index):
        return self.net(self.prepare(x), edge_index)


def audit(model, data, threat=Threat(4, 20), **options):  # noqa: B008
    return gatecrash.audit(model, data, threat, **{"access": "white-box", **options})


@pytest.mark.usefixtures("no_scouts", "no_manners", "short_planning")
def test_seeds_agree_where_the_gradient_is_flat_and_beat_the_gradient_attack(effort):
    effort(queries=250)
    data = accounts()
    model, goal = Behind(data, lambda x: torch.cat([x[:, :4].detach().round(), x[:, 4:]], 1)), Goal(of_class=0, to=1)
    results = [audit(model, data, goal=goal, seed=seed) for seed in range(2)]
    flipped = [len(result.strongest.verdict.flipped) for result in results]
    assert abs(flipped[0] - flipped[1]) <= 2
    assert min(flipped) >= max(len(result.runs[0].verdict.flipped) for result in results) + 5


@pytest.mark.usefixtures("shared_training", "no_scouts", "short_planning", "one_restart")
def test_a_model_with_steps_for_columns_is_searched_under_query_access(effort):
    effort(queries=150)
    data = accounts()
    model, goal = Behind(data, lambda x: (x > 1).float()), Goal(of_class=0, to=1)
    searched, transferred = (audit(model, data, goal=goal, access=access) for access in ("query", "transfer"))
    assert {run.access for run in searched.runs} == {"query"}
    assert searched.robust_accuracy < transferred.robust_accuracy


@pytest.mark.usefixtures("short_planning", "one_restart", "short_side_work", "no_manners")
def test_a_wider_threat_builds_on_the_narrower_ones(effort):
    """The model ignores any row that is not a real one, so only copies do harm."""
    effort(queries=12)
    data = accounts()
    model = Behind(data)
    model.prepare = lambda x: x * torch.isin(x, data.x).all(1, keepdim=True)
    copies, realistic, box = (audit(model, data, Threat(4, 20, features=f)) for f in ("copies", "realistic", "box"))
    assert box.robust_accuracy <= realistic.robust_accuracy <= copies.robust_accuracy < copies.clean_accuracy - 0.05
    assert copies.strongest_copies is None
    assert all(row.tolist() in data.x.tolist() for row in box.strongest_copies.injection.features)
    assert f"copy real ones, accuracy is at most {box.strongest_copies.accuracy:.1%}" in words.headline(box)


@pytest.mark.usefixtures("short_planning", "one_restart", "no_narrower_rows", "no_manners")
def test_more_edges_than_help_do_not_weaken_the_attack(effort):
    effort(queries=12)
    data = accounts()
    model = Behind(data)
    few, many = (audit(model, data, Threat(1, edges)) for edges in (60, 240))
    assert many.robust_accuracy <= few.robust_accuracy < few.clean_accuracy


@pytest.mark.parametrize("attacks", [None, "coverage"])
@pytest.mark.usefixtures("short_planning", "one_restart")
def test_one_way_links_are_tried_where_the_graph_has_them(attacks, effort, tmp_path):
    effort(adapts=False)
    data = accounts(one_way=True)
    model = Behind(data)
    either, one_way, both = (
        audit(model, data, Threat(4, 40, directed=d), attacks=attacks) for d in (None, True, False)
    )
    assert either.robust_accuracy <= one_way.robust_accuracy < both.robust_accuracy
    assert not any(run.injection.directed for run in both.runs)
    said = [words.threat_in_words(result.setting.threat) for result in (either, one_way, both)]
    assert [("one-way" in text, "both ways" in text) for text in said] == [(True, True), (True, False), (False, True)]
    either.save(tmp_path)
    assert gatecrash.replay(tmp_path, model, data).robust_accuracy == either.robust_accuracy


def test_one_way_links_are_refused_where_the_graph_has_none(graph, model):
    def one_way(problem, rng):
        return gatecrash.Injection(graph.x[:1], torch.tensor([[graph.num_nodes], [0]]), directed=True)

    with pytest.raises(InvalidInjectionError, match="go one way"):
        audit(model, graph, attacks=[one_way])


@pytest.mark.parametrize("attacks", [None, "coverage"])
@pytest.mark.usefixtures("short_planning", "one_restart")
def test_a_gated_class_gets_attacks_of_its_own(attacks, effort):
    effort(adapts=False)
    data = accounts((0.45, 0.4, 0.15))
    model = Behind(data)
    plain, gated = (audit(model, data, attacks=attacks, min_recall=least) for least in (None, {1: 0.5}))
    aimed = audit(model, data, attacks=attacks, goal=Goal(of_class=1))
    one_target = 1 / len(aimed.setting.goal.targets)
    assert gated.gates[0].worst <= aimed.robust_accuracy + 1.5 * one_target
    assert gated.gates[0].worst < min(run.verdict.recall[1] for run in plain.runs)
    assert "aimed at class 1" in gated.gates[0].by
    assert "min_recall={1: 0.5}" in repeat.python(gated)


def test_the_search_values_the_targets_of_a_gated_class():
    beliefs = torch.eye(4)[[1, 1]]
    margins = Margins.of(beliefs, Aim(np.arange(2), None, barred=(3, 1)))
    assert margins.stakes.tolist() == [1, 1]
    assert margins.wins.tolist() == [[True, False, True, False]] * 2


@pytest.mark.usefixtures("short_planning")
def test_an_accuracy_gate_is_not_left_to_attacks_that_want_one_class():
    data = accounts()
    result = audit(Behind(data), data, goal=Goal(to=0), attacks="coverage", min_accuracy=0.5)
    assert [run.aimed_at for run in result.runs[:2]] == ["accuracy", None]


@pytest.mark.parametrize("unknown", [0, 2])
@pytest.mark.parametrize("has_output", [True, False])
def test_a_class_in_no_split_is_never_the_one_to_hide_in(unknown, has_output):
    data = accounts((0.75, 0.25), nodes=400)
    two, is_known = data.y, torch.arange(400) % 5 < 2
    data.y = torch.where(is_known, two + (unknown == 0), unknown)
    data.train_mask, data.test_mask = data.train_mask & is_known, data.test_mask & is_known
    model = gatecrash.train("gcn", data, epochs=40) if has_output else Behind(data, labels=two)
    common, rare = (number for number in range(3) if number != unknown)

    result = audit(model, data, attacks="coverage", min_recall={rare: 0.5})
    aimed = audit(model, data, attacks="coverage", goal=Goal(of_class=rare, to=common))
    assert result.clean_accuracy > 0.85
    assert result.rare_class == rare
    assert abs(result.gates[0].worst - aimed.robust_accuracy) < 1.5 / len(aimed.setting.goal.targets)
    assert aimed.robust_accuracy < aimed.clean_accuracy - 0.2
    assert not any(unknown in found.predictions.classes for found in result.details.injections)
    with pytest.raises(InputError, match="is in no split"):
        audit(model, data, goal=Goal(to=unknown))


@pytest.mark.usefixtures("short_planning", "no_manners")
def test_the_result_records_the_suite_and_how_far_restarts_disagreed(graph, model, tmp_path):
    result = audit(model, graph)
    restarts = [run.accuracy for run in result.runs if run.attack in ("search 1", "search 2")]
    assert result.convergence[0].restarts == tuple(restarts)
    assert result.disagreement == max(restarts) - min(restarts)
    result.save(tmp_path)
    saved = gatecrash.load_result(tmp_path)
    assert (saved.setting.suite, saved.setting.effort) == (suite.VERSION, "standard")
    assert saved.convergence == result.convergence
    assert saved.strongest_copies.accuracy == result.strongest_copies.accuracy
    named = audit(model, graph, attacks="random")
    assert (named.setting.suite, named.disagreement, named.settled) == (None, None, None)


@pytest.fixture
def restarts_of(monkeypatch, effort):
    """In place of searches, attacks whose strength is set: each uses so many of the budget's edges."""

    def install(edges):
        def attack(problem, rng, start=None):
            return COVERAGE(problem.under(problem.budget.narrowed(edges=next(sizes))), np.random.default_rng(0))

        sizes = iter(edges)
        effort(restarts=2, most_restarts=4, adapts=False)
        monkeypatch.setattr(suite, "OPENINGS", ())
        monkeypatch.setattr(suite, "_search", lambda *_, **__: attack)

    return install


@pytest.mark.parametrize(
    ("edges", "count", "settled"), [([40, 40], 2, True), ([40, 4, 40, 40], 4, True), ([40, 4, 8, 12], 4, False)]
)
@pytest.mark.usefixtures("short_planning")
def test_restarts_go_on_while_they_disagree_and_the_headline_says_so(graph, model, restarts_of, edges, count, settled):
    restarts_of(edges)
    result = audit(model, graph, Threat(4, 40))
    assert (len(result.convergence[0].restarts), result.settled) == (count, settled)
    assert ("has not settled" in words.headline(result)) != settled


@pytest.mark.usefixtures("short_planning")
def test_a_gate_that_passes_by_less_than_the_disagreement_is_searched_further(graph, model, restarts_of):
    def gated(least):
        restarts_of([20, 4, 6, 8, 4, 40])
        return audit(model, graph, Threat(4, 40), min_accuracy=least)

    clear = gated(0.0)
    close = gated(clear.robust_accuracy - 0.001)
    assert (len(clear.convergence[0].restarts), clear.passed) == (4, True)
    assert (len(close.convergence[0].restarts), close.passed) == (6, False)


@pytest.mark.usefixtures("short_planning")
def test_quick_effort_runs_white_box_only_and_is_repeated_as_such(graph, model):
    result = gatecrash.audit(model, graph, effort="quick")
    assert {run.access for run in result.runs} == {"white-box"}
    assert result.robust_accuracy < result.clean_accuracy - 0.05
    assert "effort='quick'" in repeat.python(result)


@pytest.mark.parametrize(
    ("options", "why"),
    [({"effort": "hard"}, "Unknown effort"), ({"effort": "quick", "attacks": "pgd"}, "cannot go with named attacks")],
)
def test_an_effort_that_would_do_nothing_is_refused(graph, model, options, why):
    with pytest.raises(InputError, match=why):
        gatecrash.audit(model, graph, **options)
