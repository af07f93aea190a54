"""What a query attack promises."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from gatecrash import Goal, Injection, InvalidInjectionError, Threat
from gatecrash.attacks import QUERY_ATTACKS, Coverage, Query, QueryAttack, Random
from gatecrash.attacks.problem import Transfer
from gatecrash.attacks.query_moves import Moves
from gatecrash.attacks.query_search import Search
from gatecrash.attacks.retuning import blind_manners
from gatecrash.core.domains import DOMAINS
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

    def make(threat, goal=Goal(), transfers=True):  # noqa: B008
        judge = Judge(first.model, graph, threat.on(graph), goal.on(graph))
        transfer = Transfer(graph, judge.budget, judge.aim, 0)
        transfer.surrogates = trained.surrogates
        starts = [COVERAGE(transfer, np.random.default_rng(0))] if transfers else []
        problem = Query(judge.model, graph, judge.budget, judge.aim, 0, starts, trained.surrogates)
        problem._imitations = trained._imitations
        return problem, judge

    return make


@pytest.mark.parametrize("domain", DOMAINS)
def test_valid_repeatable_within_its_queries_and_better_than_its_start(arena, domain):
    problem, judge = arena(Threat(10, 50, features=domain))
    injection = QUICK(problem, np.random.default_rng(0))
    assert 3 < problem.queries <= 3 + len(blind_manners(problem)) + QUICK.queries
    assert judge(injection).accuracy < judge(problem.starts[0]).accuracy
    assert injection.pack() == QUICK(problem, np.random.default_rng(0)).pack()


@pytest.mark.parametrize(
    "threat", [Threat(1, 1), Threat(6, 12, max_degree=2, directed=True), Threat(4, 12, linkable=(0, 1, 2))]
)
def test_awkward_threats_are_kept_without_a_start(arena, threat):
    problem, judge = arena(threat, Goal(to=2), transfers=False)
    assert judge(QUICK(problem, np.random.default_rng(0))).reached > 0


@pytest.mark.parametrize("move", [Moves.mutate, Moves.redirect, Moves.retune, Moves.relink])
def test_each_kind_of_change_helps_by_itself(arena, move):
    (problem, judge), rng = arena(Threat(20, 80), transfers=False), np.random.default_rng(0)
    start = Random()(problem, rng)
    search = Search(problem, start, problem.ask(start))
    moves = Moves(search, problem.engines(["gcn"]), rng)
    for _ in range(12):
        search.offer(move(moves, 0.15), 0.15)
    assert judge(search.injection).accuracy < judge(start).accuracy


def test_it_cannot_see_the_targets_labels(graph, model):
    y = graph.y.clone()
    y[graph.test] = (y[graph.test] + 1) % 3
    judge, found = Judge(model, graph, Threat(4, 8).on(graph), Goal().on(graph)), []
    for labelled in (graph, replace(graph, y=y)):
        problem = Query(judge.model, labelled, judge.budget, judge.aim, 0)
        found.append(QueryAttack(4, COVERAGE)(problem, np.random.default_rng(0)).pack())
    assert found[0] == found[1]


def test_it_runs_with_no_label_to_learn_from(graph, model):
    judge = Judge(model, graph, Threat(8, 30).on(graph), Goal(range(graph.num_nodes)).on(graph))
    problem = Query(judge.model, graph, judge.budget, judge.aim, 0)
    assert judge(QUICK(problem, np.random.default_rng(0))).accuracy < judge.clean.accuracy - 0.03


def test_a_query_outside_the_threat_is_not_answered(graph, arena):
    problem, _ = arena(Threat(1, 1), transfers=False)
    with pytest.raises(InvalidInjectionError, match="2 nodes"):
        problem.ask(Injection(graph.x[:2], torch.tensor([[400], [0]])))
