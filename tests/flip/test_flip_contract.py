"""What every single-node attack promises."""

from dataclasses import replace

import pytest
import torch
from support import Chain
from torch_geometric.nn import GCNConv, SAGEConv

import gatecrash
from gatecrash import InputError, Threat
from gatecrash.attacks.flip import FLIP_ATTACKS, GFaker, GradAtt, LocalSearch

QUICK = FLIP_ATTACKS | {
    "g-faker": GFaker(steps=5, batch=16),
    "local-search": LocalSearch(restarts=1, sweeps=1, feature_steps=5),
}
THREATS = {
    "zero": Threat(1, 5, features="zero"),
    "three fake nodes": Threat(3, 7, max_degree=3, features="zero"),
    "few partners": Threat(2, 6, features="zero", linkable=tuple(range(0, 400, 3)), link_targets=False),
    "more fake nodes than edges": Threat(3, 2),
    "realistic": Threat(2, 3),
    "box, one-way": Threat(1, 2, features="box", directed=True),
}


def packed(flips):
    return [flip.injection.pack() for flip in flips]


@pytest.mark.parametrize("threat", THREATS.values(), ids=THREATS)
@pytest.mark.parametrize("name", QUICK)
@pytest.mark.usefixtures("few_restarts")
def test_valid_repeatable_and_judged_by_the_real_model(graph, model, name, threat):
    def run():
        return gatecrash.flip(model, graph, graph.test[:12], attack=QUICK[name], threat=threat)

    if name == "g-faker" and threat.features != "zero":
        with pytest.raises(InputError, match="needs `zero` features"):
            run()
        return
    flips = run()
    assert packed(flips) == packed(run())
    assert [flip.node for flip in flips] == graph.test[:12].tolist()
    clean = model(graph.x, graph.edge_index).argmax(1)
    for flip in flips:
        attacked = flip.injection.apply(graph)
        assert flip.flipped == (model(attacked.x, attacked.edge_index)[flip.node].argmax() != clean[flip.node])


@pytest.mark.parametrize("features", ["zero", "realistic"])
@pytest.mark.usefixtures("few_restarts")
def test_the_order_of_strength(graph, model, features):
    nodes = graph.test[:80]
    to = (model(graph.x, graph.edge_index)[nodes].argmax(1) + 1) % 3
    found = [
        gatecrash.flip(model, graph, nodes, to, attack=QUICK[name], threat=Threat(1, 6, features=features))
        for name in ("random-all", "random-class", "gradatt", "local-search")
    ]
    rates = [flips.success_rate for flips in found]
    assert rates[0] < rates[1] < rates[2] <= rates[3]
    assert all(ours.edges <= theirs.edges for theirs, ours in zip(*found[2:], strict=True) if theirs.flipped)


def test_an_attack_stops_at_its_first_success(graph, model):
    many = gatecrash.flip(model, graph, graph.test[:60], attack="gradatt", threat=Threat(features="zero"))
    node = next(flip.node for flip in many if flip.flipped and flip.edges > 2)
    one = gatecrash.flip(model, graph, node, attack="gradatt", threat=Threat(features="zero"))
    assert one[0].partners[0] == node
    assert [one[0].margin_of(step) > 0 for step in one.history] == [False] * (one[0].edges - 1) + [True]


def test_a_shared_budget_pays_for_features_as_for_edges(graph, model):
    flips = gatecrash.flip(model, graph, graph.test[:40], attack=GradAtt(shared_budget=True), threat=Threat(1, 6))
    features = [int(flip.injection.features.count_nonzero()) for flip in flips]
    assert max(flip.edges + used for flip, used in zip(flips, features, strict=True)) == 6
    zero = gatecrash.flip(model, graph, graph.test[:40], attack="gradatt", threat=Threat(1, 6, features="zero"))
    assert flips.success_rate > zero.success_rate


@pytest.mark.usefixtures("short_side_work")
def test_transfer_cannot_see_the_nodes_labels(graph, model):
    nodes = graph.train[:10]
    y = graph.y.clone()
    y[nodes] = (y[nodes] + 1) % 3
    first, second = (
        gatecrash.flip(model, g, nodes, attack="gradatt", access="transfer") for g in (graph, replace(graph, y=y))
    )
    assert packed(first) == packed(second)
    assert first.success_rate > 0.3


@pytest.mark.parametrize("attack", ["gradatt", LocalSearch(restarts=0, sweeps=1)], ids=["gradatt", "local-search"])
def test_a_model_of_other_layers(graph, model, attack):
    torch.manual_seed(0)
    twin = Chain(SAGEConv(60, 16, aggr="max"), GCNConv(16, 3))
    optimiser = torch.optim.Adam(twin.parameters(), 0.02)
    for _ in range(30):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(twin(graph.x, graph.edge_index), graph.y).backward()
        optimiser.step()
    ours, random = (
        gatecrash.flip(twin, graph, graph.test[:10], attack=a, threat=Threat(1, 3, features="zero"))
        for a in (attack, "random-all")
    )
    assert ours.run.engine == "traced"
    assert sum(flip.margin for flip in ours) > sum(flip.margin for flip in random)


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"nodes": [400]}, "node 400"),
        ({"nodes": ["ann"]}, "Unknown node 'ann'"),
        ({"nodes": []}, "no nodes to flip"),
        ({"nodes": [1], "to": 3}, "Unknown class 3"),
        ({"nodes": [1], "to": "spam"}, "Unknown class 'spam'"),
        ({"nodes": [1, 2, 3], "to": [0, 1]}, "one for each of the 3 nodes"),
        ({"nodes": [1, 1, 1], "to": [0, 1, 2]}, "already takes node 1 for class"),
        ({"attack": "pgd"}, "Unknown attack 'pgd'"),
        ({"nodes": [1], "access": "query"}, "cannot run under query access"),
        ({"attack": "g-faker", "access": "transfer"}, "It needs query"),
    ],
)
def test_bad_input_names_its_cause(graph, model, settings, why):
    with pytest.raises(InputError, match=why):
        gatecrash.flip(model, graph, **settings)


def test_with_a_class_and_no_nodes_the_other_test_nodes_are_ranked(graph, model):
    flips = gatecrash.flip(model, graph, to=1, attack="gradatt")
    predicted = model(graph.x, graph.edge_index)[graph.test].argmax(1)
    assert len(flips) == int(((predicted != 1) & (predicted == graph.y[graph.test])).sum())
    costs = [flip.edges if flip.flipped else 99 for flip in flips.ranked()]
    assert costs == sorted(costs)
    assert costs[0] < costs[-1]
