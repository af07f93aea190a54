"""Under stealth, attacks stay valid and strong, and the judge holds every injection to the report's ranges."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import random_injection

import gatecrash
from gatecrash import Goal, Injection, InputError, Threat
from gatecrash.attacks import Coverage, GradientAttack, QueryAttack, Random, Speit, Tdgia
from gatecrash.attacks.access.problem import WhiteBox
from gatecrash.attacks.constraints.likeness import HomophilyConstraint, real_links
from gatecrash.attacks.constraints.stealth import Anchors, Stealthy, hidden
from gatecrash.attacks.local import Annealing
from gatecrash.core.errors import InvalidInjectionError
from gatecrash.core.threat.validation import validate
from gatecrash.evaluate.audit import parts
from gatecrash.evaluate.judge import Judge
from gatecrash.report import tables, words

WORDS = gatecrash.generate(150, 400, features=60, classes=3)
DENSE = gatecrash.generate(150, 400, features=12, classes=3, binary=False)


def with_rows(x):
    return replace(WORDS, x=x)


def normalised(x):
    return with_rows(x / x.sum(1, keepdim=True))


def table():
    """A column of large whole numbers, a one-hot group and continuous columns."""
    rng = np.random.default_rng(0)
    counts, plans = torch.from_numpy(rng.integers(1000, size=(150, 1))), torch.eye(3)[rng.integers(3, size=150)]
    return with_rows(torch.cat([counts, plans, 10 * DENSE.x[:, :4]], dim=1))


CASES = {
    "binary": (WORDS, {}),
    "binary in a box": (WORDS, {"features": "box"}),
    "dense": (DENSE, {}),
    "dense in a box, one way": (DENSE, {"features": "box", "directed": True}),
    "far from the origin": (with_rows(DENSE.x + 5), {}),
    "normalised binary": (normalised(WORDS.x), {}),
    "shares": (normalised(WORDS.x * (1 + torch.arange(60) % 3)), {}),
    "a table with limits": (table(), {"fixed": {1: 1}, "bounds": {0: (0, 300)}}),
    "every row has a twin": (with_rows(WORDS.x[torch.arange(150) % 30]), {}),
}


def measures(graph, injection):
    """CAD and homophily of each fake node, from dense matrices."""
    rows = torch.cat([graph.x, injection.features]).double()
    edges = torch.cat([graph.edge_index, injection.edges, injection.edges.flip(0)], dim=1)
    adjacency = rows.new_zeros(len(rows), len(rows)).index_put_(tuple(edges), rows.new_ones(1))
    degrees = adjacency.sum(1)
    homophily = torch.cosine_similarity(rows, adjacency / degrees.clamp(min=1).sqrt() @ rows)
    real, fake = rows.split([graph.num_nodes, injection.num_nodes])
    return (fake[:, None] - real).norm(dim=2).amin(1), homophily[graph.num_nodes :][degrees[graph.num_nodes :] > 0]


def wild(graph, budget, fakes=10):
    """Random valid rows, with links between fake nodes and, among these, an unlinked one."""
    linked = random_injection(graph, 0, fakes - 1, 25, budget.directed)
    return linked.with_features(budget.domain.sample(fakes, np.random.default_rng(0)))


@pytest.mark.parametrize(("graph", "settings"), CASES.values(), ids=CASES)
def test_any_injection_is_mended_without_losing_a_node(graph, settings):
    budget = Threat(10, 25, stealth=True, **settings).on(graph)
    anchors, given = Anchors(graph, budget), wild(graph, budget)
    given.features[:2] = budget.domain.nearest(graph.x[:2])
    with pytest.raises(InvalidInjectionError, match="not stealthy"):
        validate(given, graph, budget)
    mended = hidden(given, anchors)
    validate(mended, graph, budget)
    assert mended.edges.equal(given.edges)
    assert hidden(mended, anchors) is mended
    ranges = budget.stealth.cad_range, budget.stealth.homophily_range
    for values, (low, high) in zip(measures(graph, mended), ranges, strict=True):
        assert low - 1e-4 * high <= values.min() <= values.max() <= high * (1 + 1e-4)


@pytest.mark.parametrize(("graph", "settings"), CASES.values(), ids=CASES)
def test_steps_gain_as_much_as_the_best_real_row_in_range(graph, settings):
    budget = Threat(10, 25, stealth=True, **settings).on(graph)
    anchors, fakes = Anchors(graph, budget), np.arange(20) // 2 + graph.num_nodes
    rows = budget.domain.sample(10, np.random.default_rng(0))
    injection = Injection(rows, torch.from_numpy(np.stack([fakes, np.arange(20)])), budget.directed)
    domain = Stealthy.of(budget.domain, anchors, injection)
    gain = torch.from_numpy(np.random.default_rng(1).normal(size=rows.shape)).float() / graph.x.std(0).clamp(min=1)
    for _ in range(10):
        found = domain.project(rows, gain)
    found = hidden(injection.with_features(found), anchors)
    validate(found, graph, budget)

    real = budget.domain.nearest(graph.x)
    cosines = torch.cosine_similarity(budget.stealth.surroundings(injection)[0][:, None], real, dim=2)
    barred = torch.from_numpy(budget.stealth.homophily_range.excludes(cosines.numpy()))
    best = (gain @ real.T).masked_fill(barred, -torch.inf).amax(1).sum()
    typical = (gain @ real.T).mean(1).sum()
    least = 1.1 if budget.stealth.cad_range.high else 0.9
    assert (gain * found.features).sum() - typical > least * (best - typical)


def test_rows_that_are_drawn_to_their_partners_keep_that_homophily():
    budget = Threat(10, 10, stealth=True).on(WORDS)
    rows, gain = budget.domain.sample(10, np.random.default_rng(0)), -WORDS.x[:10] + torch.linspace(0, 0.1, 60)
    injection = Injection(rows, torch.stack([torch.arange(150, 160), torch.arange(10)]))
    low, high = budget.stealth.homophily_range
    means = []
    for base in (
        budget.domain,
        HomophilyConstraint.of(budget.domain, WORDS, *real_links(WORDS, injection), (low + high) / 2),
    ):
        domain = Stealthy.of(base, Anchors(WORDS, budget), injection)
        found = [domain.project(rows, gain) for _ in range(8)][-1]
        means.append(measures(WORDS, injection.with_features(found))[1].mean())
    assert means[0] < low + (high - low) / 4 < means[1]


def test_a_node_that_cannot_hide_is_dropped_alone():
    x = WORDS.x.clone()
    x[0] = 0
    graph = with_rows(x)
    budget = Threat(3, 3, stealth=True).on(graph)
    mended = hidden(Injection(x[1:4], torch.tensor([[150, 151, 152], [5, 0, 6]])), Anchors(graph, budget))
    validate(mended, graph, budget)
    assert mended.edges.tolist() == [[150, 151], [5, 6]]


@pytest.mark.parametrize(
    "attack",
    [Coverage(rounds=0, steps=4), GradientAttack(steps=12, step_size=0.2), Speit(0.3, 12), Tdgia(2, 0.5, 8)],
    ids=["coverage", "pgd", "speit", "tdgia"],
)
def test_attacks_do_better_than_at_random_or_by_hiding_afterwards(graph, model, attack):
    def accuracy(attack, knows):
        problem = WhiteBox(judge.model, graph, judge.budget if knows else plain, judge.aim, 0)
        return judge(hidden(attack(problem, np.random.default_rng(0)), Anchors(graph, judge.budget))).accuracy

    plain = Threat(30, 90, features="box").on(graph)
    judge = Judge(model, graph, replace(plain.threat, stealth=True).on(graph), Goal().on(graph))
    found = accuracy(attack, knows=True)
    assert found < accuracy(gatecrash.attacks.Random(), knows=True) - 0.03
    assert found < accuracy(attack, knows=False)


@pytest.fixture(scope="module")
def result(graph, model):
    threat = Threat(12, 36, linkable=tuple(graph.test[:14]), stealth=True)
    return gatecrash.audit(model, graph, threat, access="query", attacks=[QueryAttack(8, Coverage(("gcn",), 0, 3))])


def test_an_audit_blends_in_and_says_so_after_saving(result, graph, tmp_path):
    result.save(tmp_path)
    again = gatecrash.replay(tmp_path, graph=graph)
    assert again.setting.threat.to_threat().stealth
    assert again.findings == result.findings
    assert [point.nodes for point in again.findings[0].curve] == [0, 1, 3, 6, 9, 12]
    assert [row[1] for row in tables.detectability(again).rows[:2]] == ["blends in"] * 2
    assert "as like its neighbours, as real nodes usually are" in words.threat_in_words(again.setting.threat)
    assert words.outliers_in_words(again)[0] in (tmp_path / "report.html").read_text()


def test_the_parts_on_the_budget_curve_are_mended(graph, model, monkeypatch):
    """Near copies of their partners, in a ring. Without its fake neighbours, each is too like its partner."""
    budget, partners = Threat(10, 20, stealth=True).on(graph), torch.arange(10)
    fakes = graph.num_nodes + partners
    edges = torch.stack([fakes.repeat(2), torch.cat([partners, fakes.roll(1)])])
    whole = hidden(Injection(graph.x[partners], edges), Anchors(graph, budget))
    arrays = {"edges": whole.edges, "features": whole.features}
    found = gatecrash.judge(model, graph, budget.threat, **arrays)
    assert found.runs[0].injection.features.equal(whole.features)
    assert len(found.findings[0].curve) >= 3
    monkeypatch.setattr(parts, "hidden", lambda part, _: part)
    with pytest.raises(InvalidInjectionError, match="its homophily"):
        gatecrash.judge(model, graph, budget.threat, **arrays)


def test_the_judge_names_the_broken_rule(result, graph, model):
    threat, found = result.setting.threat.to_threat(), result.injection
    copied = found.features.clone()
    copied[3] = graph.x[0]
    with pytest.raises(InvalidInjectionError, match=r"Fake node 3 is not stealthy: its CAD.* is 0, but"):
        gatecrash.judge(model, graph, threat, edges=found.edges, features=copied)
    forged = replace(result, runs=(replace(result.strongest, injection=found.with_features(copied)),))
    with pytest.raises(InvalidInjectionError, match="its CAD"):
        gatecrash.replay(forged, graph=graph)

    stranger = int((graph.x @ found.features[0]).argmin())
    edge, threat = torch.tensor([[graph.num_nodes], [stranger]]), replace(threat, linkable=None)
    with pytest.raises(InvalidInjectionError, match="Fake node 0 is not stealthy: its homophily"):
        gatecrash.judge(model, graph, threat, edges=edge, features=found.features[:1])


@pytest.mark.parametrize(
    ("graph", "settings", "why"),
    [
        (WORDS, {"features": "zero"}, "no choice"),
        (with_rows(torch.eye(150)), {}, "stealth cannot be met"),
        (DENSE, {"fixed": {0: 100}}, "no realistic row within the limits"),
    ],
)
def test_a_threat_that_cannot_be_met_is_refused(graph, settings, why):
    with pytest.raises(InputError, match=why):
        gatecrash.audit(torch.nn.Identity(), graph, Threat(stealth=True, **settings))


def test_flip_and_other_values_are_refused(graph, model):
    with pytest.raises(InputError, match="flip does not take stealth"):
        gatecrash.flip(model, graph, threat=Threat(stealth=True))
    with pytest.raises(InputError, match="True or False"):
        Threat(stealth="no")


def test_annealing_stays_hidden_and_gains(graph, model):
    judge = Judge(model, graph, Threat(8, 30, stealth=True).on(graph), Goal().on(graph))
    problem, rng = WhiteBox(judge.model, graph, judge.budget, judge.aim, 0), np.random.default_rng(0)
    start = problem.admissible(Random()(problem, rng))
    assert judge(Annealing(10)(problem, rng, start)).accuracy < judge(start).accuracy - 0.05
