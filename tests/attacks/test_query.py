"""What a query attack promises."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import gatecrash
from gatecrash import Goal, Injection, InputError, InvalidInjectionError, Threat
from gatecrash.attacks import QUERY_ATTACKS, Coverage, Manner, Query, QueryAttack, Random, Search
from gatecrash.attacks.access.problem import Transfer, WhiteBox
from gatecrash.attacks.local import attack as annealing
from gatecrash.attacks.manner import blind_manners
from gatecrash.attacks.query.pricing import Pricing
from gatecrash.attacks.query.scoring import Scoring
from gatecrash.core.threat.domains import DOMAINS
from gatecrash.evaluate.judge import Judge

COVERAGE = Coverage(("gcn",), rounds=1, steps=4)
QUICK = replace(QUERY_ATTACKS["query"], queries=10, opening=COVERAGE)


class Opaque(nn.Module):
    """It has no weights to read, and gives no gradient."""

    def __init__(self, model):
        super().__init__()
        self.answer = lambda x, edge_index: model(x, edge_index).numpy(force=True)

    def forward(self, x, edge_index):
        return torch.from_numpy(self.answer(x, edge_index))


@pytest.fixture(scope="module")
def arena(graph, model):
    first = Judge(Opaque(model), graph, Threat().on(graph), Goal().on(graph))
    trained = Query(first.model, graph, first.budget, first.aim, 0)

    def make(threat, goal=Goal()):  # noqa: B008
        judge = Judge(first.model, graph, threat.on(graph), goal.on(graph))
        return Query(judge.model, graph, judge.budget, judge.aim, 0, trained.surrogates, trained._imitations), judge

    return make


def believed_right(problem, injection):
    answers = problem.oracle(problem.aim.targets)(injection).argmax(1, keepdim=True)
    return problem.beliefs().gather(1, answers).sum()


@pytest.mark.parametrize("domain", DOMAINS)
def test_valid_repeatable_within_its_queries_and_better_than_its_start(graph, arena, domain):
    problem, judge = arena(Threat(10, 50, features=domain))
    transfer = Transfer(graph, judge.budget, judge.aim, 0)
    transfer.surrogates = problem.surrogates
    start = COVERAGE(transfer, np.random.default_rng(0))
    injection = QUICK(problem, np.random.default_rng(0), start)
    # The clean graph, and the starts: the given one, the opening, its retunings and a priced one.
    assert 4 < problem.queries <= 4 + len(blind_manners(problem)) + QUICK.queries
    assert believed_right(problem, injection) < believed_right(problem, start)
    # Rows of zeros move only targets on the boundary, and without labels it is a guess which of those are right.
    assert domain == "zero" or judge(injection).accuracy < judge(start).accuracy
    assert injection.pack() == QUICK(problem, np.random.default_rng(0), start).pack()


@pytest.mark.parametrize(
    "threat",
    [
        Threat(1, 1),
        Threat(9, 3),
        Threat(1, 350),
        Threat(6, 12, max_degree=2, directed=True),
        Threat(4, 12, linkable=(0, 1, 2)),
        Threat(4, 12, link_targets=False, features="copies"),
        Threat(4, 12, fixed={0: 1}, bounds={1: (0, 0)}),
    ],
)
def test_awkward_threats_are_kept_in_every_query(arena, threat):
    problem, judge = arena(threat, Goal(to=2))
    assert judge(Search(80, ("gcn",))(problem, np.random.default_rng(0))).reached > 0


@pytest.mark.parametrize("share_guided", [0, 1])
def test_annealing_by_queries_helps_with_a_guide_and_without(arena, share_guided, monkeypatch):
    monkeypatch.setattr(annealing, "SHARE_GUIDED", share_guided)
    (problem, judge), rng = arena(Threat(20, 80, features="box")), np.random.default_rng(0)
    start = Random()(problem, rng)
    found = annealing.Annealing(surrogates=("gcn",), queries=40)(problem, rng, start)
    assert 20 < problem.queries <= 41
    assert judge(found).accuracy < judge(start).accuracy - 0.1


def test_prices_are_the_fewest_links_that_flip_each_target(graph):
    """One layer, and targets that are not neighbours, so that pricing many at once hides nothing."""
    victim = gatecrash.train("sage", graph, layers=1, epochs=60)
    goal, threat = Goal(graph.test[:40], to=0), Threat(4, 400, features="box")
    judge = Judge(victim, graph, threat.on(graph), goal.on(graph))
    problem = WhiteBox(judge.model, graph, judge.budget, judge.aim, 0)
    row = graph.x[graph.y == 0].mean(0)
    prices = Pricing(Scoring(problem, [], Manner(), np.random.default_rng(0), 100)).prices(row, 0, 100)

    def flips(target, links):
        injection = problem.injection(row.repeat(4, 1), np.arange(links), np.full(links, target))
        return target in judge(injection).flipped

    expected = [next((k for k in range(1, 5) if flips(target, k)), np.inf) for target in judge.aim.targets]
    assert prices.tolist() == expected
    assert len(set(expected)) >= 3


def test_transfer_access_gives_no_scores_to_search_on(graph):
    problem = Transfer(graph, Threat().on(graph), Goal().on(graph), 0)
    with pytest.raises(InputError, match="needs the model's outputs"):
        Search(10, ("gcn",))(problem, np.random.default_rng(0))


@pytest.mark.usefixtures("short_planning", "short_side_work")
def test_it_cannot_see_the_targets_labels(graph, model):
    y = graph.y.clone()
    y[graph.test] = (y[graph.test] + 1) % 3
    judge, found = Judge(model, graph, Threat(4, 8).on(graph), Goal().on(graph)), []
    for labelled in (graph, replace(graph, y=y)):
        problem = Query(judge.model, labelled, judge.budget, judge.aim, 0)
        found.append(QueryAttack(4, COVERAGE)(problem, np.random.default_rng(0)).pack())
    assert found[0] == found[1]


@pytest.mark.usefixtures("short_planning")
def test_it_runs_with_no_label_to_learn_from(graph, model):
    judge = Judge(model, graph, Threat(8, 30).on(graph), Goal(range(graph.num_nodes)).on(graph))
    problem = Query(judge.model, graph, judge.budget, judge.aim, 0)
    assert judge(QUICK(problem, np.random.default_rng(0))).accuracy < judge.clean.accuracy - 0.03


def test_a_query_outside_the_threat_is_not_answered(graph, arena):
    problem, _ = arena(Threat(1, 1))
    with pytest.raises(InvalidInjectionError, match="2 nodes"):
        problem.ask(Injection(graph.x[:2], torch.tensor([[400], [0]])))
