"""What every attack promises, in every domain and under every access."""

import inspect
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from gatecrash import Goal, Threat
from gatecrash.attacks import ATTACKS, QUERY_ATTACKS, Coverage, GNia, GradientAttack, MetaAttack, Speit, Tdgia
from gatecrash.attacks.access.problem import Transfer, WhiteBox
from gatecrash.attacks.coverage import focus, forecast
from gatecrash.attacks.coverage.attack import USUAL_SURROGATES
from gatecrash.attacks.coverage.multicover import Multicover
from gatecrash.attacks.ensemble import Ensemble
from gatecrash.core.threat.domains import DOMAINS
from gatecrash.evaluate.judge import Judge

ACCESSES = ["white-box", "transfer"]
BASELINES = ["speit", "tdgia", "afgsm", "meta-sequential", "g-nia"]
TESTED = ATTACKS | {"multicover": Multicover()}
AIMLESS = ["random", "cosine", "cosine-l2"]


QUICK = {
    GradientAttack: {"steps": 16, "step_size": 0.2},
    Coverage: {"surrogates": USUAL_SURROGATES, "rounds": 2, "steps": 6},
    Speit: {"steps": 20, "rate": 0.2},
    Tdgia: {"batches": 2, "steps": 12, "rate": 0.4},
    MetaAttack: {"rounds": 3, "epochs": 12},
    GNia: {"steps": 8, "rate": 0.01},
}
BRIEF = {
    GradientAttack: {"steps": 6, "step_size": 0.5},
    Coverage: {"surrogates": ("gcn", "gat"), "rounds": 1, "steps": 2},
    MetaAttack: {"rounds": 2, "epochs": 8},
    GNia: {"steps": 3},
}


def quick(name):
    attack = replace(TESTED[name], **QUICK.get(type(TESTED[name]), {}))
    return replace(attack, batches=2) if name == "meta-sequential" else attack


def run(name, problem, seed=0):
    return quick(name)(problem, np.random.default_rng(seed))


def run_briefly(name, problem):
    """Every part of the attack runs, but barely."""
    return replace(quick(name), **BRIEF.get(type(TESTED[name]), {}))(problem, np.random.default_rng(0))


@cache
def best_of_random(problem, judge):
    return min(judge(run("random", problem, seed)).accuracy for seed in range(3))


def same(first, second):
    return first.features.equal(second.features) and first.edges.equal(second.edges)


@pytest.fixture(scope="module")
def arena(graph, model):
    trained = Transfer(graph, Threat().on(graph), Goal().on(graph), seed=0)

    @cache
    def make(access, threat, goal=Goal()):  # noqa: B008
        judge = Judge(model, graph, threat.on(graph), goal.on(graph))
        if access == "white-box":
            return WhiteBox(judge.model, graph, judge.budget, judge.aim, seed=0), judge
        problem = Transfer(graph, judge.budget, judge.aim, seed=0)
        problem.surrogates = trained.surrogates
        return problem, judge

    return make


@pytest.mark.parametrize("access", ACCESSES)
@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize("name", TESTED)
@pytest.mark.usefixtures("short_planning")
def test_valid_repeatable_and_better_than_random(arena, name, domain, access):
    problem, judge = arena(access, Threat(nodes=20, edges=80, features=domain))
    injection = run_briefly(name, problem)
    verdict = judge(injection)
    assert injection.num_edges > 0
    assert same(injection, run_briefly(name, problem))
    # The victim is a GCN, in which the pushes of `multicover` partly cancel, and transferred copies push too little.
    cancels = (name, domain, access) == ("multicover", "copies", "transfer")
    if name == "coverage" or (name not in AIMLESS and domain != "zero" and not cancels):
        assert verdict.accuracy < best_of_random(problem, judge)


@pytest.mark.parametrize("name", ["coverage", "r-nia", "pgd", *BASELINES, "random"])
@pytest.mark.usefixtures("short_planning")
def test_an_attack_goes_on_from_a_start(arena, name):
    problem, judge = arena("white-box", Threat(8, 32, features="box"))
    half = run("coverage", problem.under(problem.budget.narrowed(nodes=4, edges=16)))
    whole = quick(name)(problem, np.random.default_rng(0), start=half)
    kept = set(map(tuple, half.edges.T.tolist())) & set(map(tuple, whole.edges.T.tolist()))
    assert len(kept) >= (0.6 if name == "coverage" else 1) * half.num_edges
    assert whole.num_edges > half.num_edges
    assert judge(whole).accuracy < judge(run("random", problem)).accuracy - 0.05

    spent = run("random", problem)
    again = quick(name)(problem, np.random.default_rng(0), start=spent)
    tunes = name in ("coverage", "r-nia", "pgd", "speit")
    assert judge(again).accuracy < judge(spent).accuracy if tunes else same(again, spent)


@pytest.mark.parametrize("attack", (ATTACKS | QUERY_ATTACKS).values(), ids=ATTACKS | QUERY_ATTACKS)
def test_every_attack_takes_a_start(attack):
    assert inspect.signature(attack).parameters["start"].default is None


@pytest.mark.parametrize("name", TESTED)
@pytest.mark.usefixtures("short_planning", "short_side_work")
def test_transfer_cannot_see_the_targets_labels(graph, name, shuffled_pair):
    attack = Coverage(rounds=0, steps=2) if name == "coverage" else quick(name)
    assert same(*(attack(problem, np.random.default_rng(0)) for problem in shuffled_pair))


@pytest.fixture(scope="module")
def shuffled_pair(graph):
    """Two problems that differ only in the labels of the targets, which come from all three splits."""
    targets = np.concatenate([graph.train[::3], graph.val[::3], graph.test[::2]])
    y = graph.y.clone()
    y[targets] = y[np.random.default_rng(0).permutation(targets)]
    assert not y[graph.train].equal(graph.y[graph.train])
    graphs = graph, replace(graph, y=y)
    return [Transfer(g, Threat(10, 40).on(g), Goal(targets).on(g), seed=0) for g in graphs]


AWKWARD_THREATS = {
    "max degree": Threat(6, 12, max_degree=2),
    "one-way": Threat(6, 30, directed=True),
    "one edge": Threat(1, 1),
    "fewer edges than nodes": Threat(9, 3),
    "one hub": Threat(1, 350),
    "few linkable": Threat(4, 14, linkable=(0, 1, 2)),
    "every other node": Threat(6, 30, linkable=tuple(range(0, 400, 2)), features="box"),
}


@pytest.mark.parametrize("threat", AWKWARD_THREATS.values(), ids=AWKWARD_THREATS)
@pytest.mark.parametrize("name", ["coverage", "multicover", "r-nia", "pgd", "hao", *BASELINES, "random"])
@pytest.mark.usefixtures("short_planning")
def test_awkward_threats_are_kept(arena, name, threat):
    problem, judge = arena("white-box", threat)
    assert judge(run_briefly(name, problem)).reached > 0


@pytest.mark.parametrize("access", ACCESSES)
@pytest.mark.parametrize("name", ["coverage", "multicover", "r-nia", "pgd", *BASELINES])
@pytest.mark.usefixtures("short_planning")
def test_a_wanted_class_steers_the_attack(arena, name, access):
    threat = Threat(20, 80, features="box")
    problem, judge = arena(access, threat, Goal(to=2))
    # A model that is unrolled for only a few epochs has not learnt the classes, so it cannot be steered to one.
    attack = replace(quick(name), epochs=MetaAttack.epochs) if name == "meta-sequential" else quick(name)
    aimed, aimless = (attack(each, np.random.default_rng(0)) for each in (problem, arena(access, threat)[0]))
    assert judge(aimed).success > judge(aimless).success + 0.03


@pytest.mark.parametrize("name", ["coverage", "r-nia", "pgd", *BASELINES])
@pytest.mark.usefixtures("short_planning")
def test_a_target_that_cannot_be_linked_falls_through_its_neighbours(graph, arena, name):
    target = int(graph.test[graph.incoming.degree(graph.test) == 3][0])
    others = tuple(node for node in range(graph.num_nodes) if node != target)
    problem, judge = arena("white-box", Threat(6, 12, linkable=others, features="box"), Goal((target,)))
    assert (judge.clean.accuracy, judge(run(name, problem)).accuracy) == (1, 0)


@pytest.mark.parametrize("access", ACCESSES)
@pytest.mark.parametrize("domain", ["box", "realistic"])
@pytest.mark.usefixtures("short_planning")
def test_coverage_is_the_strongest(arena, domain, access):
    problem, judge = arena(access, Threat(nodes=20, edges=80, features=domain))
    attacks = {name: replace(ATTACKS[name], steps=40, step_size=0.08) for name in ("r-nia", "pgd")}
    attacks["coverage"] = quick("coverage")
    accuracy = {name: judge(attack(problem, np.random.default_rng(0))).accuracy for name, attack in attacks.items()}
    assert accuracy["coverage"] < min(accuracy["r-nia"], accuracy["pgd"]) - 0.03


@pytest.mark.usefixtures("short_planning")
def test_coverage_is_as_strong_when_it_adds_overlapping_edges_together(arena, monkeypatch):
    problem, judge = arena("white-box", Threat(nodes=12, edges=120))
    strict = run("coverage", problem)
    monkeypatch.setattr(forecast, "STRICT_UP_TO_PAIRS", 0)
    assert judge(run("coverage", problem)).accuracy < judge(strict).accuracy + 0.03


@pytest.mark.parametrize(
    ("access", "domain", "share"),
    [("transfer", "box", 1), ("white-box", "box", 1), ("white-box", "box", 0.05), ("white-box", "zero", 1)],
)
@pytest.mark.usefixtures("short_planning")
def test_coverage_on_a_pool_is_nearly_as_strong(graph, arena, monkeypatch, access, domain, share):
    linkable = tuple(range(int(share * graph.num_nodes)))
    problem, judge = arena(access, Threat(nodes=4, edges=12, features=domain, linkable=linkable))
    whole, baseline = (len(judge(run(name, problem)).flipped) for name in ("coverage", "random"))
    limits = {"MOST_FORECAST_VALUES": 1500, "MOST_FIELD_EDGES": 2000, "LEAST_ANCHORS": 40, "PAIRS_MEASURED": 400}
    for name, value in (limits | {"PAIRS_PER_PIECE": 200}).items():
        monkeypatch.setattr(focus, name, value)
    ensemble, _ = focus.focus(Ensemble.of(problem, problem.engines(["gcn"])), np.random.default_rng(0))
    assert len(ensemble.targets) < len(problem.aim.targets)
    pooled = len(judge(run("coverage", problem.under(problem.budget))).flipped)
    assert pooled > baseline
    assert pooled >= 0.6 * whole


@pytest.mark.parametrize(("way", "has_head"), [("traced", False), ("traced", True), ("whole-graph", False)])
@pytest.mark.parametrize("name", ["r-nia", "hao", *BASELINES])
def test_a_users_own_model_is_attacked(graph, model, name, way, has_head):
    class Own(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = model

        def forward(self, x, edge_index):
            scores = self.inner(x - x.mean(0) / 9 if way == "whole-graph" else x, edge_index)
            return scores - scores.mean(0) if has_head else scores

    judge = Judge(Own(), graph, Threat(20, 80, features="box").on(graph), Goal().on(graph))
    problem = WhiteBox(judge.model, graph, judge.budget, judge.aim, seed=0)
    assert problem.way == way
    assert judge(run(name, problem)).accuracy < judge(run("random", problem)).accuracy - 0.05
