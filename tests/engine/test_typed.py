"""On typed graphs the engine, the judge's pass and the user's own pass over the applied injection all agree."""

import copy
from functools import cache

import numpy as np
import pytest
import torch
import typed
from torch_geometric.nn import Linear, SAGEConv

import gatecrash
from gatecrash import Injection, Threat
from gatecrash.attacks import Coverage
from gatecrash.attacks.flip.problem import NO_PARTNER
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.core.graph.types import LinkType
from gatecrash.core.threat.roles import recast, roles_of
from gatecrash.engine import Batch, build_engine
from gatecrash.engine.in_role import in_role
from gatecrash.engine.real_pass import real_scores
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.training.batches import Batches, Examples


@cache
def engine_of(name, way=None):
    model, data = typed.untrained(name)
    graph = as_graph(data)
    return build_engine(model, graph, graph.nodes_of("user"), way)


@pytest.mark.parametrize(("name", "way"), [*((name, None) for name in typed.MODELS), ("to_hetero", "subgraph")])
def test_outputs_and_gradients_equal_the_real_ones(name, way):
    engine, (model, data), rng = engine_of(name, way), typed.untrained(name), np.random.default_rng(0)
    assert engine.way == (way or ("whole-graph" if name == "han" else "traced"))
    for _ in range(3):
        injection = typed.random_injection(engine.graph, engine.model.open_types, rng)
        with torch.no_grad():
            theirs = typed.own_pass(model, injection.apply(data))[: len(engine.targets)]
        torch.testing.assert_close(engine.scores(injection), theirs, rtol=1e-4, atol=1e-4)

        rows, wired = injection.features.clone().requires_grad_(), engine.wire(injection)
        real = real_scores(engine.model, engine.graph, injection, rows, engine.targets)
        torch.testing.assert_close(real, theirs, rtol=1e-4, atol=1e-5)
        torch.testing.assert_close(wired.scores(injection.features), theirs, rtol=1e-4, atol=1e-4)
        ours = wired.gradient(injection.features, lambda scores: scores.sin().sum())[1]
        torch.testing.assert_close(ours, torch.autograd.grad(real.sin().sum(), rows)[0], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("relation", ["wrote", "friend", "follows"])
def test_link_gradients_are_those_of_the_edges_weights(relation):
    engine, (model, data) = engine_of("weights"), typed.untrained("weights")
    graph, (number,) = engine.graph, engine.graph.types.relation_numbers(relation)
    link = LinkType(number, graph.types.relations[number].reverse)
    partners = graph.nodes_of(graph.types.links[link][1])[:4]
    edges = torch.from_numpy(np.stack([np.full(4, graph.num_nodes), partners]))
    injection = Injection(graph.x[:1], edges, link.back < 0, torch.tensor([link] * 4).T, graph.types.names)
    attacked = injection.apply(data)
    factors = torch.ones(4, requires_grad=True)
    for key in {graph.types.key(each) for each in link if each >= 0}:
        weights, added = attacked[key].edge_weight, attacked[key].num_edges - data[key].num_edges
        attacked[key].edge_weight = torch.cat([weights[:-added], weights[-added:] * factors.repeat(added // 4)])
    (expected,) = torch.autograd.grad(typed.own_pass(model, attacked)[:120].sin().sum(), factors)
    slope = engine.linking(link).link_gradient(injection, lambda scores: scores.sin().sum())
    torch.testing.assert_close(slope(*edges.numpy()), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("way", ["traced", "subgraph"])
def test_an_attack_sees_the_scores_of_the_injection_that_its_role_completes(way):
    engine, rng = engine_of("to_hetero", way), np.random.default_rng(0)
    graph, whole = engine.graph, Threat(8, 24).on(engine.graph)
    background = None
    for budget in roles_of(whole, engine.targets):
        role, fakes = budget.role, np.array([0, 1, 1])[: min(3, budget.max_degree + 1)]
        partners = rng.choice(budget.linkable, (2, len(fakes)), replace=False)
        rows = budget.domain.sample(2, rng)
        batch = Batch(
            engine.targets[:2], rows, np.array([[0, 1]] * 2), np.tile(fakes, (2, 1)), partners, budget.directed
        )
        batch.partners[1, 0] = NO_PARTNER
        made = [batch.injection(index, graph) for index in range(2)]
        expected = torch.stack([engine.scores(role.realised(each))[index] for index, each in enumerate(made)])
        torch.testing.assert_close(in_role(engine, role).scores_apart(batch), expected, rtol=1e-4, atol=1e-4)

        beside = recast(whole, role, engine.targets, background=background).role
        expected = real_scores(engine.model, graph, beside.realised(made[0]), rows=engine.targets)
        seen = in_role(engine, beside).wire(made[0]).scores(rows)
        torch.testing.assert_close(seen, expected, rtol=1e-4, atol=1e-4)
        background = role.realised(made[0])


def test_the_built_in_typed_model_is_traced_and_trains_on_what_it_computes():

    graph, rng = as_graph(typed.shop()), np.random.default_rng(0)
    model, users = gatecrash.train("rgcn", graph, hidden=8, epochs=5), graph.nodes_of("user")
    injection = typed.random_injection(graph, range(4), rng)
    real = real_scores(as_classifier(model, graph), graph, injection, rows=users)
    engine = build_engine(model, graph, users)
    assert engine.way == "traced"
    torch.testing.assert_close(engine.scores(injection), real, rtol=1e-4, atol=1e-4)
    in_training, _ = Batches(model, Examples(graph, users), None, lambda *_: injection).draw(rng, with_dropout=False)
    torch.testing.assert_close(in_training, real, rtol=1e-4, atol=1e-4)


def test_a_flat_model_gets_the_rows_in_the_order_of_to_homogeneous():
    class Placed(typed.Relational):
        def forward(self, x, edge_index, edge_type):
            return super().forward(x + torch.arange(len(x))[:, None] / 100, edge_index, edge_type)

    data = typed.shop()
    graph, model = as_graph(data), Placed(data).eval()
    injection = typed.random_injection(graph, range(4), np.random.default_rng(0))
    ours = real_scores(as_classifier(model, graph), graph, injection, rows=graph.scored_nodes)
    torch.testing.assert_close(ours, typed.own_pass(model, injection.apply(data))[:120])


def test_links_that_only_a_transform_reverses_are_attacked():
    (model, both_ways), data = typed.trained(), typed.shop()
    del data["review", "rev_wrote", "user"]

    def reversed_again(data):
        data["review", "rev_wrote", "user"].edge_index = data["user", "wrote", "review"].edge_index.flip(0)
        return data

    threat, attack = Threat({"review": 12}, 12, relations=["wrote"]), Coverage(rounds=1, steps=5)
    piped, plain = (
        gatecrash.audit(*given, threat, access="white-box", attacks=[attack])
        for given in ((gatecrash.Pipeline(model, reversed_again), data), (model, both_ways))
    )
    assert piped.robust_accuracy <= plain.robust_accuracy < plain.clean_accuracy - 0.15


def test_a_field_that_cannot_be_given_is_never_left_out():
    class Timed(typed.Stack):
        def forward(self, x_dict, edge_index_dict, time_dict=None):
            return super().forward(x_dict, edge_index_dict)

    data = typed.shop()
    data["review"].time = torch.arange(200)
    with pytest.raises(gatecrash.InputError, match="reads `time`"):
        as_classifier(Timed(data, lambda: typed.sage(data)), as_graph(data))


def test_a_lazy_layer_may_be_one_that_no_pass_reaches_but_no_other():
    model, data = typed.untrained("max, all types' scores")
    model, graph = copy.deepcopy(model), as_graph(data)
    model.spare = SAGEConv(-1, 2)
    assert build_engine(model, graph, graph.test).way == "traced"
    model.head = Linear(-1, 2)
    with pytest.raises(gatecrash.InputError, match="has no values"):
        as_classifier(model, graph)


def test_each_field_keeps_its_kind_of_number_and_ids_may_be_in_any_order():
    data = typed.shop()
    data["user", "uses", "device"].edge_attr = torch.arange(data["uses"].num_edges) % 3
    data["user", "follows", "user"].edge_attr = torch.rand(data["follows"].num_edges, 2)
    data["device"].x, data["product"].x = 1 + torch.randperm(40), data["product"].x.long() * torch.tensor([1, 5, 9])
    graph = as_graph(data)
    again = graph.to_data()
    assert [again[name].edge_attr.dtype for name in ("uses", "follows")] == [torch.long, torch.float]
    assert (graph.types.nodes[3].id_fields, again["device"].x.tolist()) == (("x",), data["device"].x.tolist())
    rows = Threat({"product": 9}, features="box").on(graph).domain.sample(9, np.random.default_rng(0))
    assert set(rows[:, :3].flatten().tolist()) <= {0, 1, 5, 9}
    flat = as_graph(typed.shop().to_homogeneous())
    assert as_graph(flat.to_data()).types == flat.types
