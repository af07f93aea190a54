"""The values that a new edge may have, and how an injection carries them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import typed
from support import awkward_graph

from gatecrash import Injection, InputError, Threat
from gatecrash.core.errors import InvalidInjectionError
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.roles import roles_of
from gatecrash.core.threat.validation import validate

START = 1_700_000_000
ROWS = [[5.5, START, 1, 0], [20, START + 3, 0, 1], [700, START + 9, 1, 0], [90, START + 5, 1, 0]]
GRAPH = Graph(
    torch.tensor([[0.0, 0], [1, 1], [0.5, 2], [0.25, 0.5]]),
    torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]]),
    torch.tensor([0, 1, 0, 1]),
    edge_weight=torch.tensor([0.1, 0.2, 0.3, 0.9]),
    edge_attr=torch.tensor(ROWS, dtype=torch.float64),
    edge_columns=(Column("amount", 0, 1), Column("time", 1, 2), Column("currency", 2, 4, ("EUR", "USD"))),
)
LIMITS = {"edge_fixed": {"currency": "USD"}, "edge_bounds": {"amount": (1, 50), "weight": (None, 0.7)}}


def link(attributes, weight=0.5):
    values = {"edge_weight": torch.tensor([weight]), "edge_attr": torch.tensor([attributes], dtype=torch.float64)}
    return Injection(GRAPH.x[:1], torch.tensor([[4], [2]]), edge_values=values)


@pytest.mark.parametrize(
    ("injection", "limits", "why"),
    [
        (link([701, START, 1, 0]), {}, "out of range"),
        (link([10, START + 10, 1, 0]), {}, "out of range"),
        (link([10, START + 0.5, 1, 0]), {}, "fraction"),
        (link([10, START, 0, 0]), {}, "one-hot"),
        (link([10, START, 1, 0]), LIMITS, "out of range"),
        (link([51, START, 0, 1]), LIMITS, "out of range"),
        (link([10, START, 0, 1], 0.8), LIMITS, "out of range"),
        (link([10, START, 0, 1]), {"edge_fixed": {0: 11}}, "out of range"),
        (link([10, START, 0, 1]), {"fake_edge": 0.25}, "fake_edge"),
        (link([10, START, 0]), {}, "shapes"),
        (link([torch.nan, START, 0, 1]), {}, "NaN"),
    ],
)
def test_values_outside_the_threat_are_refused(injection, limits, why):
    with pytest.raises(InvalidInjectionError, match=why):
        validate(injection, GRAPH, Threat(1, 1, **limits).on(GRAPH))


@pytest.mark.parametrize(
    ("limits", "why"),
    [
        ({"edge_fixed": {"colour": 1}}, "Unknown edge column 'colour'.*'amount'"),
        ({"edge_fixed": {"currency": "GBP"}}, "category"),
        ({"edge_bounds": {"currency": (0, 1)}}, "not bounded"),
        ({"edge_fixed": {"time": START + 0.5}}, "integer"),
        ({"edge_fixed": {"weight": 1}, "fake_edge": 2.0}, "fixes its own"),
    ],
)
def test_limits_that_cannot_hold_are_refused(limits, why):
    with pytest.raises(InputError, match=why):
        Threat(1, 1, **limits).on(GRAPH)


@pytest.mark.parametrize("limits", [{}, LIMITS, {"fake_edge": 7.0}, {"edge_fixed": {"time": START + 100}}])
def test_changes_keep_to_the_threat_and_reach_its_ends(limits):
    budget, relations, rng = Threat(1, 1, **limits).on(GRAPH), np.zeros(50, dtype=np.int64), np.random.default_rng(0)
    domain = budget.edge_domain
    seen = [domain.typical(relations)]
    for _ in range(6):
        seen.append(domain.changed(seen[-1], relations, rng))
    assert not any(broken.any() for each in seen for broken, _ in domain.violations(each, relations))
    assert (domain.rows(seen[0]) != domain.rows(seen[1])).any(1).float().mean() > 0.9
    rows, own = torch.cat(list(map(domain.rows, seen))), domain.by_relation[0]
    assert rows[:, own.places].amin(0).equal(own.domain.lower)
    assert rows[:, own.places].amax(0).equal(own.domain.upper)
    validate(link(seen[-1]["edge_attr"][0].tolist(), float(seen[-1]["edge_weight"][0])), GRAPH, budget)


def test_there_is_no_domain_without_a_choice():
    assert Threat(1, 1, fake_edge=(1, 2, 3, 4, 5)).on(GRAPH).edge_domain is None
    assert Threat(1, 1).on(replace(GRAPH, edge_attr=None, edge_weight=torch.ones(4))).edge_domain is None
    assert Threat(1, 1).on(awkward_graph(0)).edge_domain is None
    with pytest.raises(InputError, match="neither weights"):
        Threat(1, 1, edge_fixed={0: 1}).on(awkward_graph(0))


def test_values_stay_with_their_links(tmp_path):
    both = link(ROWS[0]).joined(link(ROWS[1]), GRAPH)
    both.save(tmp_path / "both.safetensors")
    attacked = Injection.load(tmp_path / "both.safetensors").apply(GRAPH.to_data())
    assert attacked.edge_attr[4:].tolist() == [ROWS[0], ROWS[1]] * 2
    assert both.keeping(np.array([1]), GRAPH).edge_values["edge_attr"].tolist() == [ROWS[1]]
    mixed = replace(both, edge_values=None).joined(link(ROWS[2]), GRAPH)
    assert mixed.edge_values["edge_attr"].tolist() == [ROWS[1], ROWS[1], ROWS[2]]


@pytest.mark.parametrize("name", ["injection-2", "typed-injection-2"])
def test_an_earlier_injection_has_the_typical_values(name):
    injection = Injection.load(Path(__file__).parent / "stored" / f"{name}.safetensors")
    assert injection.edge_values is None
    assert replace(injection, relations=None, names=None).apply(GRAPH).edge_attr[4:].tolist() == [ROWS[1]] * 4


def test_each_relation_has_its_own_range_and_a_role_keeps_the_values():
    graph = as_graph(typed.with_weights(typed.shop()))
    whole = Threat({"review": 2}, 4, edge_fixed={"about.weight": 5}).on(graph)
    role = next(each.role for each in roles_of(whole, graph.test) if "wrote" in each.role.title)
    edges, weights = torch.tensor([[1, 0], [3, 4]]) + torch.tensor([[graph.num_nodes], [0]]), torch.tensor([0.25, 0.5])
    rows = graph.rows(graph.nodes_of("review")[:2])
    injection = role.realised(Injection(rows, edges, edge_values={"edge_weight": weights}))
    validate(injection, graph, whole)
    assert injection.edge_values["edge_weight"].tolist() == [0.25, 0.5, 5, 5]
    assert role.stripped(injection).edge_values["edge_weight"].equal(weights)
    assert injection.apply(graph.to_data())["rev_about"].edge_weight[-2:].tolist() == [5, 5]
    with pytest.raises(InvalidInjectionError, match="out of range"):
        validate(replace(injection, edge_values={"edge_weight": torch.tensor([0.65, 0.5, 5, 5])}), graph, whole)


def test_a_time_in_one_relation_leaves_the_others_their_types():
    data = typed.with_weights(typed.shop())
    data["wrote"].edge_weight = START + torch.arange(200)
    back = as_graph(data).to_data()
    for name in ("wrote", "about"):
        torch.testing.assert_close(back[name].edge_weight, data[name].edge_weight, rtol=0, atol=0)


@pytest.mark.parametrize("edges", [[[4, 4], [2, 2]], [[0], [1]]])
def test_a_link_may_be_repeated_only_where_real_ones_are(edges):
    injection, threat = Injection(GRAPH.x[:1], torch.tensor(edges)), Threat(1, 2, controlled=[0])
    plain = replace(GRAPH, edge_weight=None, edge_attr=None)
    repeats, loops = (
        replace(plain, edge_index=torch.cat([plain.edge_index, torch.tensor(more)], 1))
        for more in ([[2], [3]], [[2, 2], [2, 2]])
    )
    assert threat.on(repeats).allows_repeats
    validate(injection, repeats, threat.on(repeats))
    for graph in (plain, loops):
        with pytest.raises(InvalidInjectionError, match=r"repeated|already"):
            validate(injection, graph, threat.on(graph))
