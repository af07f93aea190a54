import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import typed
from hypothesis import given
from hypothesis import strategies as st
from support import awkward_graph, random_injection, with_own_links

import gatecrash
from gatecrash import Goal, InputError, Threat
from gatecrash.attacks import CONTROLLED_ATTACKS, OwnLinks
from gatecrash.core.threat.validation import validate
from gatecrash.evaluate.audit.parts import part_of, ranking
from gatecrash.evaluate.price import search
from gatecrash.evaluate.price.ceiling import most_bought
from gatecrash.report.price_views import brief
from gatecrash.results.size import Costs, Size

CEILING = Threat(16, 80, features="box")


@pytest.fixture
def few_probes(monkeypatch):
    for name, value in (("MOST_DESCENTS", 2), ("MOST_RESHAPINGS", 1), ("POLISHES", 1)):
        monkeypatch.setattr(search, name, value)
    monkeypatch.setattr("gatecrash.evaluate.price.plan.SHARES_OF_PRICE", ())


class Formula:
    """A ladder on which n nodes and e edges flip a known number of 1,000 targets."""

    def __init__(self, flips, ceiling):
        self._flips, self.ceiling, self.runs = flips, ceiling, [ceiling]
        self.lines = [
            SimpleNamespace(
                scope=SimpleNamespace(adds_own_links=False, budget=SimpleNamespace(links_per_fake=ceiling.edges))
            )
        ]
        self.subject = SimpleNamespace(aim=SimpleNamespace(targets=range(1000)))
        self.judged = SimpleNamespace(least_part=lambda run, *_: run)

    def size(self, run):
        return run

    def left(self, run):
        return 1 - int(self._flips(run.nodes, run.edges)) / 1000

    def ranked(self, among=lambda _: True):
        return sorted(filter(among, self.runs), key=self.left)

    def best_within(self, size):
        return size

    def attack(self, size, line, share, afresh):
        assert size.fits(self.ceiling)
        self.runs.append(size)
        return size


@pytest.mark.parametrize("costs", [(5, 1), (1, 1), (40, 1), (1, 10), (1, 0), (0, 1)])
@pytest.mark.parametrize("powers", [(0.3, 0.4), (0.1, 0.8), (0.6, 0.1)])
def test_few_attacks_come_near_the_cheapest_budget_of_all(costs, powers):
    ceiling, costs = Size(100, 1000), Costs(*costs)
    ladder = Formula(lambda n, e: 900 * (min(n, e) / 100) ** powers[0] * (e / 1000) ** powers[1], ceiling)
    sizes = (Size(n, e) for n in range(1, 101) for e in range(n, 1001, 3))
    least = min(costs.of(size) for size in sizes if ladder.left(size) < 0.7)
    found = search.PriceSearch(ladder, 0.7, costs).run()
    assert ladder.left(found) < 0.7
    assert costs.of(found) <= 1.1 * least
    assert len(ladder.runs) <= 18


@given(st.integers(0, 999), st.integers(0, 6), st.integers(0, 20), st.integers(0, 4))
def test_a_part_fits_its_size_and_keeps_to_the_threat(seed, nodes, edges, accounts):
    graph = awkward_graph(seed % 3)
    injection = with_own_links(random_injection(graph, seed, 5, 14), graph, seed)
    injection = injection.with_features(injection.features.clamp(*graph.feature_range))
    budget = Threat(5, 30, features="box", directed=False, controlled=np.arange(graph.num_nodes)).on(graph)
    size = Size(nodes, edges, accounts)
    part = part_of(injection, ranking(injection, graph, np.arange(0, 60, 3)), size, graph, budget)
    validate(part, graph, budget)
    assert Size.of(part, graph).fits(size)
    assert part.num_edges or not (edges and accounts)


@pytest.mark.usefixtures("few_probes")
def test_the_price_is_that_of_an_injection_that_the_model_confirms(graph, model, tmp_path):
    found = gatecrash.price(model, graph, CEILING, below=0.7, node_cost=5, min_cost=150)
    attacked = found.injection.apply(graph)
    right = model(attacked.x, attacked.edge_index).argmax(1)[graph.test] == graph.y[graph.test]
    assert float(right.double().mean()) == found.quote.cheapest.left < 0.7
    assert found.cost == 5 * found.injection.num_nodes + found.injection.num_edges < 160 / 2
    assert not found.passed
    costs, lefts = ([getattr(each, name) for each in found.quote.curve] for name in ("cost", "left"))
    assert (costs, lefts) == (sorted(set(costs)), sorted(set(lefts), reverse=True))

    found.save(tmp_path)
    again = gatecrash.load_price(tmp_path)
    assert (again.quote, again.injection.pack()) == (found.quote, found.injection.pack())
    assert json.loads((tmp_path / "price.json").read_text())["version"] == 2
    assert len((tmp_path / "price-fake-edges.csv").read_text().splitlines()) == 1 + found.injection.num_edges


def test_a_level_out_of_reach_and_one_that_needs_no_attack_are_told_apart(graph, model):
    far = gatecrash.price(model, graph, Threat(1, 1), below=0.1, min_cost=2, effort="quick")
    assert (far.cost, far.injection, far.passed) == (None, None, True)
    assert brief(far.quote).headline.startswith("No injection within the ceiling")
    free = gatecrash.price(model, graph, CEILING, below=0.99, min_cost=1)
    assert (free.cost, free.injection.num_edges, free.passed) == (0, 0, False)


@pytest.mark.usefixtures("few_probes", "whole_annealing")
def test_the_dearer_of_fake_nodes_and_accounts_is_left_alone(graph, model, monkeypatch):
    monkeypatch.setitem(CONTROLLED_ATTACKS, "own-links", OwnLinks(rounds=1, trials=1, draws=0))
    threat, goal = Threat(6, 16, features="box", controlled="targets"), Goal(graph.test[:16])
    fakes, accounts = (
        gatecrash.price(
            model, graph, threat, goal=goal, below=0.6, node_cost=a, account_cost=b, effort="quick"
        ).quote.cheapest
        for a, b in ((1, 100), (100, 1))
    )
    assert fakes.size.accounts == accounts.size.nodes == 0
    assert accounts.cost == accounts.size.accounts + accounts.size.edges


@pytest.mark.usefixtures("few_probes")
def test_a_typed_graph_has_a_price():
    model, data = typed.trained()
    found = gatecrash.price(model, data, Threat({"review": 20}, 40), goal=Goal(of_class=1), below=0.5, effort="quick")
    users = data["user"]
    right = typed.own_pass(model, found.injection.apply(data)).argmax(1) == 1
    assert float(right[users.test_mask & (users.y == 1)].double().mean()) == found.quote.cheapest.left < 0.5
    assert found.cost < 60
    assert "recall of class 1" in brief(found.quote).headline


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"below": 35}, "below must be a fraction"),
        ({"edge_cost": -1}, "edge_cost must be"),
        ({"node_cost": 0, "edge_cost": 0}, "is free"),
        ({"min_cost": 97}, "whole threat costs 96"),
    ],
)
def test_bad_input_is_refused(settings, message, graph):
    with pytest.raises(InputError, match=message):
        gatecrash.price(torch.nn.Identity(), graph, CEILING, **{"below": 0.5, **settings})


@pytest.mark.parametrize("costs", [Costs(10, 0.7), Costs(1, 1), Costs(0, 3), Costs(7, 0), Costs(30, 1)])
@pytest.mark.parametrize("max_degree", [None, 3])
def test_a_cost_buys_what_enumeration_finds(costs, max_degree):
    graph, threat = awkward_graph(0), Threat(max_degree=max_degree)
    bought = most_bought(threat, graph, np.arange(5), costs, 30)
    rooms = {n: replace(threat, nodes=n, edges=1).on(graph).room for n in range(1, 30 if costs.node else 10)}
    mixes = [(n, e) for n, room in rooms.items() for e in range(room + 1) if costs.of(Size(n, e)) < 30]
    assert bought[:2] == tuple(np.max([(0, 0), *mixes], axis=0))


@pytest.mark.usefixtures("short_pricing")
def test_a_gate_on_the_cost_needs_a_ceiling_that_holds_every_cheaper_mix(graph, model):
    gate = {"node_cost": 10, "edge_cost": 0.5, "min_cost": 35, "effort": "quick"}
    low = gatecrash.price(model, graph, Threat(5, 10), below=0.1, **gate)
    assert (low.cost, low.passed) == (None, False)
    assert "up to 3 fake nodes, or up to 49 edges" in low.doubts[0]
    whole = gatecrash.price(model, graph, below=0.1, **gate)
    assert (whole.quote.ceiling, whole.cost, whole.passed) == (Size(4, 49), None, True)


def test_before_a_gate_passes_its_cost_is_tried_in_every_mix():
    def flips(nodes, edges):
        """Only one node with many edges is cheap, and nothing leads there."""
        return 600 if (nodes == 1 and edges > 85) or nodes * edges > 30000 else 0

    def found(min_cost):
        return search.PriceSearch(Formula(flips, Size(200, 400)), 0.5, Costs(10, 1)).run(min_cost)

    assert found(None).nodes > 1
    assert found(100) == Size(1, 89)
