"""Each baseline's defining formula, against dense matrices or the whole graph's forward pass."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch_geometric.nn import SGConv

import gatecrash
from gatecrash import Goal, InputError, Threat
from gatecrash.attacks import Afgsm, GNia, MetaAttack, Speit, Tdgia, links
from gatecrash.attacks.access.problem import WhiteBox
from gatecrash.attacks.baselines import afgsm
from gatecrash.attacks.baselines.g_nia.attack import TrainingBatch, relaxed_loss
from gatecrash.attacks.baselines.g_nia.tasks import TaskSampler
from gatecrash.attacks.baselines.linear import ClassPairs, linearised
from gatecrash.attacks.baselines.meta import attack as meta
from gatecrash.data.generated import generate
from gatecrash.engine import build_engine
from gatecrash.engine.real_pass import real_scores
from gatecrash.evaluate.judge import Judge
from gatecrash.metrics.margins import margins
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.zoo.builtin import Architecture, BuiltinModel


def white_box(model, graph, nodes, edges, targets=None):
    budget = Threat(nodes, edges, features="box").on(graph)
    return WhiteBox(as_classifier(model, graph), graph, budget, Goal(targets).on(graph), seed=0)


def rng():
    return np.random.default_rng(0)


def looped(graph, fakes=0):
    adjacency = torch.eye(graph.num_nodes + fakes, dtype=graph.x.dtype)
    return adjacency.index_put_(tuple(graph.edge_index), adjacency.new_ones(1))


def normalised(adjacency):
    scale = adjacency.sum(1).rsqrt()
    return scale[:, None] * adjacency * scale


def weights_of(model):
    return (model.convs[1].lin.weight @ model.convs[0].lin.weight).detach().T


def test_speit_is_adam_on_the_cross_entropy_from_zero(graph, model):
    injection = Speit(rate=0.1, steps=5)(white_box(model, graph, 4, 12), rng())
    x = torch.zeros(4, graph.num_features, requires_grad=True)
    optimiser = torch.optim.Adam([x], lr=0.05, eps=1e-10)
    for _ in range(5):
        scores = real_scores(as_classifier(model, graph), graph, injection, x)[graph.test]
        (x.grad,) = torch.autograd.grad(-cross_entropy(scores, graph.y[graph.test]), x)
        optimiser.step()
        x.data.clamp_(0, 1)
    torch.testing.assert_close(injection.features, x.detach(), atol=2e-3, rtol=0)


def test_tdgia_tunes_sines_on_the_smooth_loss(graph, model):
    injection = Tdgia(batches=1, rate=0.3, steps=8)(white_box(model, graph, 4, 12), rng())
    z = torch.from_numpy(rng().standard_normal((4, graph.num_features))).float().requires_grad_()
    optimiser = torch.optim.Adam([z], lr=0.3)
    for _ in range(8):
        scores = real_scores(as_classifier(model, graph), graph, injection, 0.5 + 0.5 * z.sin())[graph.test]
        losses = (4 - cross_entropy(scores, graph.y[graph.test], reduction="none")).relu().square()
        (z.grad,) = torch.autograd.grad(losses.sum(), z)
        optimiser.step()
    torch.testing.assert_close(injection.features, 0.5 + 0.5 * z.detach().sin(), atol=1e-3, rtol=0)


def test_tdgia_wires_each_batch_to_the_weakest_targets_with_the_classes_mixed(graph, model):
    problem = white_box(model, graph, 10, 60)
    # With so small a rate the first batch keeps its features, so the graph that the second one saw can be rebuilt.
    injection = Tdgia(batches=2, rate=1e-9, steps=1)(problem, rng())
    for done in (0, 30):
        before = replace(injection, edges=injection.edges[:, :done])
        p = real_scores(as_classifier(model, graph), graph, before).softmax(1)[graph.test, graph.y[graph.test]]
        d = looped(before.apply(graph)).sum(1)[graph.test]
        best = graph.test[((p + 2) * (0.9 / d + 0.1 / (6 * d).sqrt())).topk(30).indices]
        partners = injection.edges[1, done : done + 30]
        assert sorted(partners.tolist()) == sorted(best)
        counts = torch.nn.functional.one_hot(graph.y[partners]).view(5, 6, -1).sum(1).float()
        assert (counts - counts.mean(0)).abs().max() < 1.5


def test_afgsm_follows_its_closed_form_for_one_target(graph, model):
    target = int(graph.test[graph.incoming.degree(graph.test) == 3][0])
    injection = Afgsm()(white_box(model, graph, 1, 8, (target,)), rng())
    scores, label = model(graph.x, graph.edge_index)[target].detach(), graph.y[target]
    w = weights_of(model)[:, scores.index_fill(0, label, -torch.inf).argmax()] - weights_of(model)[:, label]
    x, d = (w > 0).float(), looped(graph).sum(1)
    gains = graph.x @ w / (8 * d).sqrt() + looped(graph)[target] * (x @ w) / d
    gains[target] = torch.inf
    assert injection.features[0].equal(x)
    assert sorted(injection.edges[1].tolist()) == sorted(gains.topk(8).indices.tolist())


def test_afgsms_features_follow_the_linear_models_gradient_over_many_targets(graph, model):
    (engine,) = white_box(model, graph, 1, 5).engines([])
    paths = afgsm.Paths(graph, linearised(engine, rng()), graph.test, np.arange(graph.num_nodes), directed=False)
    partners, wishes = np.array([*graph.test[:3], *graph.train[:2]]), rng().normal(size=(len(graph.test), 3))
    paths.add(partners)
    adjacency = looped(graph, 1)
    adjacency[-1, partners] = adjacency[partners, -1] = 1
    expected = weights_of(model) @ (
        normalised(adjacency).matrix_power(2)[graph.test, -1] @ torch.tensor(wishes).float()
    )
    torch.testing.assert_close(paths.feature_gains(partners, wishes)[0] / 6**0.5, expected)


def test_the_measured_weights_of_a_linear_model_are_its_own(graph):
    torch.manual_seed(0)
    layer = SGConv(graph.num_features, 3, K=2)
    measured, own = linearised(build_engine(layer, graph, graph.test), rng()).weights, layer.lin.weight.detach().T
    torch.testing.assert_close(measured / measured.norm(), own / own.norm())


def test_the_meta_gradient_equals_that_of_plain_unrolled_training():
    graph = generate(nodes=80, edges=160, features=12, classes=3)
    graph = replace(graph, x=graph.x.double())
    problem = white_box(BuiltinModel(Architecture("gcn", 12, 3)).double(), graph, 2, 4)
    gradient = meta.MetaGradient(problem, "gcn", np.arange(80), 30, rng())
    x = torch.from_numpy(rng().random((2, 12))).requires_grad_()
    present = np.array([[0, 0, 1], [graph.train[0], graph.test[0], graph.test[1]]])
    absent = np.array([[0, 1, 1, 1], [graph.test[1], graph.train[1], graph.test[0], graph.val[0]]])
    for_features, for_links = gradient(x, present, absent)

    extra = torch.zeros(82, 82).double().index_put_(tuple(torch.tensor(present + np.array([[80], [0]]))), x.new_ones(1))
    extra.requires_grad_()
    rows = normalised(looped(graph, 2) + extra + extra.T).matrix_power(2) @ torch.cat([graph.x, x])
    rows = rows * gradient.retraining.scale
    weights, speeds = [start.clone().requires_grad_() for start in gradient.retraining.start], [0, 0]
    for _ in range(30):
        loss = cross_entropy(rows[graph.train] @ weights[0] @ weights[1], graph.y[graph.train])
        speeds = [
            0.9 * s + g for s, g in zip(speeds, torch.autograd.grad(loss, weights, create_graph=True), strict=True)
        ]
        weights = [w - 0.1 * s for w, s in zip(weights, speeds, strict=True)]
    scores = rows[graph.test] @ weights[0] @ weights[1]
    losses = -cross_entropy(scores, graph.y[graph.test], reduction="none")
    torch.testing.assert_close(for_features, torch.autograd.grad(losses.sum(), x, retain_graph=True)[0])
    (dense,) = torch.autograd.grad(losses[scores.argmax(1) == graph.y[graph.test]].sum(), extra)
    torch.testing.assert_close(for_links, dense[absent[0] + 80, absent[1]])


def test_sequential_meta_attack_freezes_the_earlier_nodes(graph, model):
    short = MetaAttack(batches=1, rounds=3, epochs=5)
    first = short(white_box(model, graph, 2, 6), rng())
    both = replace(short, batches=2)(white_box(model, graph, 4, 12), rng())
    assert both.features[:2].equal(first.features)
    assert both.edges[:, :6].equal(first.edges)


def test_g_nia_trains_on_the_hinge_under_its_top_scored_links(graph, model):
    problem = white_box(model, graph, 3, 6)
    (engine,), labels, nodes = problem.engines([]), graph.y[graph.test], np.arange(graph.num_nodes)
    sampler = TaskSampler(
        engine, ClassPairs.of(engine.clean, labels, None), linearised(engine, rng()), nodes, graph.test
    )
    tasks = sampler.tasks(np.arange(3), np.arange(3), np.full(3, 2), rng())
    near = [set(looped(graph)[target].nonzero()[:, 0].tolist()) for target in graph.test[:3]]
    assert [set(tasks.candidates[tasks.owners == fake]) for fake in range(3)] == near

    rows = graph.x[:3].clone().requires_grad_()
    scores = torch.from_numpy(rng().normal(size=len(tasks.owners))).float().requires_grad_()
    relaxed_loss(problem, TrainingBatch(tasks, engine, labels), rows, scores).backward()
    top = [np.flatnonzero(tasks.owners == f)[scores[tasks.owners == f].topk(2).indices] for f in range(3)]
    injection = problem.injection(rows, np.repeat(np.arange(3), 2), tasks.candidates[np.concatenate(top)])
    hinge = margins(real_scores(as_classifier(model, graph), graph, injection, rows)[graph.test], labels).relu().sum()
    torch.testing.assert_close(rows.grad, torch.autograd.grad(hinge, rows)[0])
    assert scores.grad.any()


def test_g_nia_learns_on_other_nodes_to_flip_one_target(graph, model):
    leads = margins(model(graph.x, graph.edge_index)[graph.test], graph.y[graph.test])
    target = int(graph.test[leads.argsort()[len(leads) // 2]])
    attacks = {"trained": GNia(steps=20), "untrained": GNia(steps=1, rate=1e-9)}
    threat, goal = Threat(1, 2, features="box"), Goal((target,))
    result = gatecrash.audit(model, graph, threat, goal=goal, access="white-box", attacks=attacks)
    assert [run.accuracy for run in result.runs[:2]] == [0, 1]


@pytest.mark.parametrize("attack", [Afgsm(), MetaAttack(rounds=4), GNia(8, 0.01)], ids=repr)
def test_the_limits_for_large_graphs_leave_a_working_attack(graph, model, attack, monkeypatch):
    for module, name, limit in ((links, "LARGEST_FIELD", 300), (afgsm, "LEAST_POOL", 1), (meta, "LEAST_POOL", 1)):
        monkeypatch.setattr(module, name, limit)
    problem = white_box(model, graph, 10, 30)
    judge, injection = Judge(model, graph, problem.budget, problem.aim), attack(problem, rng())
    assert injection.num_edges == 30
    assert judge(injection).accuracy < judge.clean.accuracy - 0.05


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (Speit, {"rate": 0}),
        (Tdgia, {"batches": 0.2}),
        (Afgsm, {"surrogate": "x"}),
        (MetaAttack, {"rounds": 0}),
        (GNia, {"rate": None}),
    ],
)
def test_bad_settings_are_refused(kind, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        kind(**settings)
