"""The settings of `GradientAttack`, against their formulas on the whole graph."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, one_hot

from gatecrash import Goal, Injection, InputError, Threat
from gatecrash.attacks import GradientAttack, links
from gatecrash.attacks.access.problem import WhiteBox
from gatecrash.attacks.baselines import noisy_matrix
from gatecrash.attacks.baselines.noisy_matrix import noisy_matrix_wiring, weighted_scores
from gatecrash.attacks.constraints.similarity import homophily_term
from gatecrash.attacks.steps import noisy_start
from gatecrash.attacks.wiring import gradient_wiring
from gatecrash.engine.real_pass import real_scores
from gatecrash.engine.traced import TracedEngine
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.zoo.builtin import Architecture, BuiltinModel


def white_box(model, graph, nodes, edges):
    budget = Threat(nodes, edges, features="box").on(graph)
    return WhiteBox(as_classifier(model, graph), graph, budget, Goal().on(graph), seed=0)


def dense_homophily(graph, injection, x):
    attacked = injection.apply(graph)
    adjacency = torch.zeros(attacked.num_nodes, attacked.num_nodes).index_put_(
        tuple(attacked.edge_index), torch.ones(1)
    )
    scale = adjacency.sum(1).clamp(min=1) ** -0.5
    sums = (scale[:, None] * adjacency * scale) @ attacked.x
    return torch.cosine_similarity(x, sums[graph.num_nodes :]).mean()


def test_the_other_readings_and_hao_follow_their_formulas(graph, model):
    problem = white_box(model, graph, 4, 12)
    readings = {"loss": "margin-probabilities", "cosine": "features", "step": "l2-per-node"}
    attack = GradientAttack(**readings, gamma=0.1, homophily=0.05, step_size=0.05, steps=6)
    injection = attack(problem, np.random.default_rng(0))

    x = first = noisy_start(problem.budget.domain, 4, np.random.default_rng(0))
    labels = one_hot(graph.y[graph.test]).bool()
    for step in range(6):
        x = x.clone().requires_grad_()
        p = real_scores(as_classifier(model, graph), graph, injection, x)[graph.test].softmax(1)
        loss = (p[labels] - p.masked_fill(labels, 0).amax(1)).mean() - 0.05 * dense_homophily(graph, injection, x)
        (gradient,) = torch.autograd.grad(loss + 0.1 * (step < 4) * torch.cosine_similarity(x, first).mean(), x)
        x = (x.detach() - 0.05 * x.shape[1] ** 0.5 * gradient / gradient.norm(dim=1, keepdim=True)).clamp(0, 1)
    torch.testing.assert_close(injection.features, x, atol=1e-4, rtol=0)


def test_homophily_counts_fake_neighbours_and_survives_a_lone_node(graph):
    u = graph.num_nodes
    x = torch.rand(3, graph.num_features, generator=torch.Generator().manual_seed(0))
    injection = Injection(x, torch.tensor([[u, u, u + 1, u], [3, 7, 3, u + 1]]))
    gradient, rows = torch.zeros_like(x), x.clone().requires_grad_()
    expected = -2 * dense_homophily(graph, injection, rows)
    torch.testing.assert_close(homophily_term(graph, injection, 2).add_to(gradient, x), expected)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected, rows)[0])


@pytest.mark.parametrize("step", ["sign", "l2"])
def test_the_cosine_alone_turns_the_outputs_away(graph, model, step):
    problem = white_box(model, graph, 10, 30)
    injection = GradientAttack(loss="none", gamma=0.1, step=step, steps=20, step_size=0.05)(
        problem, np.random.default_rng(0)
    )
    start = noisy_start(problem.budget.domain, 10, np.random.default_rng(0))
    before, after = (
        real_scores(as_classifier(model, graph), graph, injection, x)[injection.edges[1]]
        for x in (start, injection.features)
    )
    assert torch.cosine_similarity(before, after).mean() < 0.7


def test_more_wiring_steps_drop_links_that_stop_helping(graph, model):
    problem = white_box(model, graph, 5, 100)
    (engine,), rows = problem.engines([]), problem.budget.domain.sample(5, np.random.default_rng(0))

    def harmful(steps):
        injection = gradient_wiring(problem, engine, rows, np.random.default_rng(0), steps)
        slope = engine.link_gradient(injection, lambda z: cross_entropy(z, graph.y[graph.test]))
        return (slope(*injection.edges.numpy()) < 0).sum()

    assert harmful(6) < harmful(1)


def test_the_noisy_matrix_wiring_is_algorithm_1_on_a_dense_matrix(graph, model):
    budget = Threat(6, 15, max_degree=3, features="box").on(graph)
    problem = WhiteBox(as_classifier(model, graph), graph, budget, Goal().on(graph), seed=0)
    rows = budget.domain.sample(6, np.random.default_rng(1))
    injection = noisy_matrix_wiring(problem, problem.engines([])[0], rows, np.random.default_rng(0))

    size, targets = graph.num_nodes, torch.from_numpy(problem.aim.targets)
    noise = torch.from_numpy(0.1 * np.random.default_rng(0).standard_normal((6, len(targets)))).requires_grad_()
    added = torch.zeros(size + 6, size + 6)
    added[size:, targets] = noise.relu().float()
    adjacency = torch.eye(size + 6).index_put_(tuple(graph.edge_index), torch.ones(1)) + added + added.T
    scale, (first, second) = adjacency.sum(1).rsqrt(), model.convs
    spread = scale[:, None] * adjacency * scale
    hidden = (spread @ first.lin(torch.cat([graph.x, rows])) + first.bias).relu()
    cross_entropy((spread @ second.lin(hidden) + second.bias)[targets], graph.y[targets]).backward(inputs=[noise])
    values, columns = (noise + noise.grad.sign()).topk(3)
    best = values.flatten().topk(15).indices
    expected = zip((size + best // 3).tolist(), targets[columns.flatten()[best]].tolist(), strict=True)
    assert set(map(tuple, injection.edges.T.tolist())) == set(expected)


@pytest.mark.parametrize("kind", ["gcn", "gat"])
def test_a_link_of_whole_weight_counts_as_so_many_edges(graph, kind):
    model = as_classifier(BuiltinModel(Architecture(kind, graph.num_features, 3, hidden=8)).eval(), graph)
    u, weights = graph.num_nodes, torch.tensor([2, 0, 1, 3])
    edges = torch.tensor([[u, u, u + 1, u + 1], [3, 7, 3, 9]])
    repeated = Injection(graph.x[:2], edges.repeat_interleave(weights, dim=1))
    found = weighted_scores(model, graph, Injection(graph.x[:2], edges), weights.float())
    torch.testing.assert_close(found, real_scores(model, graph, repeated))


def test_the_noisy_matrix_is_refused_for_other_layers_and_when_too_large(graph, model, monkeypatch):
    attack, rng = GradientAttack(wiring="noisy-gradient", steps=1), np.random.default_rng(0)
    with pytest.raises(InputError, match="GCNConv or GATConv"):
        attack(white_box(BuiltinModel(Architecture("sage", graph.num_features, 3)).eval(), graph, 2, 4), rng)
    monkeypatch.setattr(noisy_matrix, "MOST_ENTRIES", 100)
    with pytest.raises(InputError, match="the limit is 100"):
        attack(white_box(model, graph, 2, 4), rng)


def test_the_targets_within_two_hops_give_the_whole_slope(graph, model, monkeypatch):
    problem = white_box(model, graph, 1, 1)
    (engine,), labels = problem.engines([]), graph.y[graph.test]
    partners = graph.test[graph.incoming.degree(graph.test) == 2][:2]
    unlinked = problem.injection(graph.x[:1], partners[:0], partners[:0])

    def slopes():
        return links.link_slopes(
            engine, unlinked, lambda z, rows: cross_entropy(z, labels[rows], reduction="sum"), partners * 0, partners
        )

    whole = slopes()
    monkeypatch.setattr(links, "LARGEST_FIELD", 600)
    assert len(links.targets_near(graph, graph.test, partners)) < len(graph.test) / 2
    torch.testing.assert_close(slopes(), whole)


def test_with_many_targets_the_wiring_scores_a_few_small_blocks(graph, model, monkeypatch):
    monkeypatch.setattr(links, "LARGEST_FIELD", 200)
    monkeypatch.setattr(links, "LINKS_PER_BLOCK", 8)
    sizes, link_gradient = [], TracedEngine.link_gradient
    monkeypatch.setattr(
        TracedEngine, "link_gradient", lambda e, *rest: sizes.append(len(e.targets)) or link_gradient(e, *rest)
    )
    problem, rng = white_box(model, graph, 5, 20), np.random.default_rng(0)
    injection = gradient_wiring(problem, problem.engines([])[0], problem.budget.domain.sample(5, rng), rng)
    assert injection.num_edges == 20
    assert 2 < len(sizes) < 10
    assert max(sizes) < len(graph.test) / 3


@pytest.mark.parametrize(
    "settings",
    [{"loss": "none"}, {"cosine": "logits"}, {"wiring_steps": 2}, {"homophily": -1}, {"gamma": "0.1"}, {"rho": np.inf}],
    ids=str,
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError):
        GradientAttack(**settings)
