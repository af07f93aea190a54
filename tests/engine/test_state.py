"""Edits that are scored against a state get the scores of the real pass over the edited injection."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import typed
from layer_zoo import HAND_WRITTEN, PYG, Two
from support import (
    CLASSES,
    FEATURES,
    Window,
    awkward_graph,
    builtin,
    random_injection,
    randomised,
    weighted,
    weighted_layers,
    with_own_links,
    with_values,
)
from torch_geometric.nn import GAT

from gatecrash import Injection
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.engine import build_engine
from gatecrash.engine.real_pass import real_scores
from gatecrash.engine.state import reach, table, traced
from gatecrash.engine.state.base import State
from gatecrash.engine.state.combined import GuidedState, JointState
from gatecrash.engine.state.edits import Edits, links_of
from gatecrash.engine.state.packed import PackedState
from gatecrash.engine.state.traced import TracedState

LAYERS = {name: made for name, made in (PYG | HAND_WRITTEN).items() if name not in ("ChebConv", "GPSConv", "HANConv")}


def random_edits(state, donor, rng, count=3):
    """Each drops links, takes some of the donor's and changes rows, in any mix."""
    own, parts = links_of(state.injection, state.graph), []
    offered = links_of(donor, state.graph)
    offered = offered[:, ~(offered[:, :, None] == own[:, None]).all(0).any(1)]
    for _ in range(count):
        dropped, added, fakes = (rng.permutation(n)[: rng.integers(3)] for n in (own.shape[1], offered.shape[1], 3))
        zeros = [np.zeros(len(each)) for each in (dropped, added, fakes)]
        links = [zeros[1], *offered[:, added]]
        values = donor.edge_values and {name: each[added] for name, each in donor.edge_values.items()}
        parts.append(Edits.of(1, [zeros[0], dropped], links, [zeros[2], fakes], donor.features[fakes], values))
    return Edits.joined(parts)


def check(engine, state, donors, others=(), **tolerance):
    @torch.no_grad()
    def real(injection):
        return torch.cat(
            [real_scores(each.model, each.graph, injection, rows=each.targets) for each in (engine, *others)]
        )

    rng = np.random.default_rng(0)
    for donor in donors:
        torch.testing.assert_close(state.scores, real(state.injection), **tolerance)
        moved = state.try_apart(edits := random_edits(state, donor, rng))
        for edit in range(edits.count):
            scores, own = state.scores.clone(), moved.edit == edit
            scores[moved.target[own]] = moved.scores[own]
            expected = real(edits.as_one([edit]).applied(state.injection, engine.graph))
            torch.testing.assert_close(scores, expected, **tolerance)
        assert not state.commit(edits.as_one([0]), lambda _: False)
        assert state.commit(edits.as_one([1]))
    torch.testing.assert_close(state.scores, real(state.injection), **tolerance)


@pytest.mark.parametrize("name", LAYERS)
def test_every_traced_layer(name):
    graph, is_odd = weighted(awkward_graph(len(name))), len(name) % 2 == 1
    engine = build_engine(randomised(lambda: Two(*LAYERS[name]), 0), graph, np.arange(0, 60, 3), "traced")
    start, *donors = (random_injection(graph, seed, 4, 20, directed=len(name) % 3 == 0) for seed in range(3))
    donors = [with_own_links(donor, graph, 0) if is_odd else donor for donor in donors]
    check(engine, TracedState(engine, start, own_links=is_odd), donors)


@pytest.mark.parametrize("kind", ["gcn", "gat", "appnp", "gcn-pruned", "gnnguard", "robust-gcn"])
def test_built_in_kinds_and_their_refreshed_tables(kind, monkeypatch):
    monkeypatch.setattr(traced, "COMMITS_BETWEEN_REFRESHES", 2)
    graph = awkward_graph(0)
    engine = build_engine(randomised(lambda: builtin(kind, 3), 0), graph, np.arange(0, 60, 3), "traced")
    start, *donors = (random_injection(graph, seed, 4, 20) for seed in range(4))
    check(engine, TracedState(engine, start), donors)


@pytest.mark.parametrize("name", [name for name in typed.MODELS if name != "han"])
def test_typed_models(name):
    model, data = typed.untrained(name)
    engine = build_engine(model, graph := as_graph(data), graph.nodes_of("user"))
    start = typed.random_injection(graph, engine.model.open_types, np.random.default_rng(0))
    donor = start.with_features(
        graph.rows(np.array([graph.nodes_of(int(k))[0] for k in graph.types.of_rows(start.features)]))
    )
    state = TracedState(engine, start.with_edges(np.arange(0, start.num_edges, 2)), own_links=True)
    check(engine, state, [donor] * 2, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("make", [weighted_layers, lambda: GAT(FEATURES, 8, 2, CLASSES, edge_dim=2), Window])
def test_links_with_values_of_their_own_and_repeats(make):
    graph = weighted(awkward_graph(0))
    engine = build_engine(randomised(make, 0), graph, np.arange(0, 60, 2), "traced")
    start, *donors = (with_values(random_injection(graph, seed, 4, 20), graph) for seed in range(4))
    check(engine, TracedState(engine, start), donors)


def test_any_engine_answers_the_same_calls():
    graph = awkward_graph(0)
    engine = build_engine(randomised(lambda: builtin("soft-median"), 0), graph, np.arange(0, 60, 3))
    check(engine, State(engine, random_injection(graph, 0, 4, 20)), [random_injection(graph, 1, 4, 20)])


def traced_engine(kind, graph):
    return build_engine(randomised(lambda: builtin(kind), 0), graph, np.arange(0, 60, 3), "traced")


@pytest.mark.parametrize("kind", ["gcn", "gat"])
def test_a_large_graph_is_read_row_by_row_and_its_lists_are_not_copied(kind, monkeypatch):
    monkeypatch.setattr(table, "MOST_READ_AT_ONCE", 0)
    monkeypatch.setattr(reach, "MOST_EDGES_COPIED", 0)
    engine = traced_engine(kind, graph := awkward_graph(0))
    start, *donors = (random_injection(graph, seed, 4, 20) for seed in range(4))
    check(engine, TracedState(engine, start), donors)


def test_several_models_answer_one_after_another():
    engines = [traced_engine(kind, awkward_graph(0)) for kind in ("gcn", "gat")]
    start, donor = (random_injection(awkward_graph(0), seed, 4, 20) for seed in (0, 1))
    check(engines[0], JointState([TracedState(each, start) for each in engines]), [donor], engines[1:])


def test_a_guided_commit_takes_the_mended_rows_or_is_refused():
    engine, answers = traced_engine("gcn", graph := awkward_graph(0)), [None]
    start, donor = (random_injection(graph, seed, 4, 20) for seed in (0, 1))

    def ask(injection):
        mended = injection.with_features(injection.features.clamp(-0.5, 0.5))
        return (mended, engine.scores(mended)) if answers else None

    state = GuidedState(guide := TracedState(engine, ask(start)[0]), ask, 1)
    edit = Edits.of(1, changed=[[0], [1]], rows=9 * donor.features[:1])
    assert state.commit(edit)
    assert state.injection.features[1].equal(edit.rows[0].clamp(-0.5, 0.5))
    torch.testing.assert_close(guide.scores, state.scores)
    answers.clear()
    assert not state.commit(edit)


def test_edits_that_lie_far_apart_share_a_pass_and_are_still_exact():
    path = torch.arange(59) + torch.tensor([[0], [1]])
    graph = replace(awkward_graph(0), edge_index=torch.cat([path, path.flip(0)], 1))
    engine, partners = traced_engine("sage", graph), np.array([3, 4, 18, 30, 45, 57])
    start = Injection(graph.x[:6], torch.empty(2, 0, dtype=torch.long))
    edits = Edits.of(6, added=[np.arange(6), 60 + np.arange(6), partners, 0 * partners, 0 * partners])
    packed, single = PackedState(engine, start), State(engine, start)
    for found, expected in zip(packed.try_apart(edits), single.try_apart(edits), strict=True):
        torch.testing.assert_close(found, expected)
    assert packed.work == single.work / 3
