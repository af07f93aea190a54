"""The formulas inside the attacks, against brute force."""

import copy

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector

from gatecrash import Goal, InputError, Threat, train
from gatecrash.attacks import Coverage, GradientAttack, losses
from gatecrash.attacks.access.problem import Transfer, WhiteBox
from gatecrash.attacks.access.surrogates import attention_hedges
from gatecrash.attacks.baselines.perturbation import perturbed
from gatecrash.attacks.coverage.forecast import Forecast
from gatecrash.attacks.ensemble import Ensemble
from gatecrash.attacks.reach import Reach
from gatecrash.attacks.steps import l2_direction, noisy_start
from gatecrash.attacks.wiring import gradient_wiring, independent_wiring
from gatecrash.engine import build_engine
from gatecrash.engine.real_pass import real_scores
from gatecrash.models.adapter.classifier import as_classifier


def white_box(model, graph, threat):
    return WhiteBox(as_classifier(model, graph), graph, threat.on(graph), Goal().on(graph), seed=0)


@pytest.mark.parametrize("scale", [1, 40], ids=["mild", "saturated"])
def test_the_forecast_gains_equal_brute_force(graph, scale):
    torch.manual_seed(0)
    reach = Reach.of(graph, graph.test[:40], np.arange(graph.num_nodes))
    scores = scale * torch.randn(40, 2, 3, dtype=torch.float64)
    pushes = 2 * scale * torch.rand(len(reach.anchor), 2, 3, dtype=torch.float64)
    chances = torch.rand(40, 3, dtype=torch.float64)

    def pushed(scores, anchor, label):
        scores = scores.clone()
        for pair in np.flatnonzero(reach.anchor == anchor):
            scores[reach.target[pair], :, label] += pushes[pair, :, label]
        return scores

    def loss(scores):
        return losses.soft_failures(scores, chances[:, None], 1).sum()

    forecast = Forecast(reach, scores, pushes, chances)
    forecast.add(np.array([3]), np.array([1]))
    after = pushed(scores, 3, 1)
    expected = [[loss(after) - loss(pushed(after, a, c)) for c in range(3)] for a in range(len(reach.nodes))]
    torch.testing.assert_close(forecast.gains, torch.tensor(expected))
    torch.testing.assert_close(forecast.worth(np.array([3]), np.array([1]))[0], loss(scores) - loss(after))


def test_weights_move_by_rho_up_the_training_loss(graph, model):
    before = as_classifier(model, graph)
    after = perturbed(before, graph, graph.train, 0.2)
    moved = parameters_to_vector(after.parameters()) - parameters_to_vector(before.parameters())
    loss = cross_entropy(model(graph.x, graph.edge_index)[graph.train], graph.y[graph.train])
    gradient = parameters_to_vector(torch.autograd.grad(loss, list(model.parameters())))
    torch.testing.assert_close(moved, 0.2 * gradient / gradient.norm())


def test_mda_follows_algorithm_1_on_the_whole_graph(graph, model):
    problem = white_box(model, graph, Threat(4, 12, features="box"))
    attack = GradientAttack(loss="margin", gamma=5.0, step="l2", step_size=0.05, steps=6)
    injection = attack(problem, np.random.default_rng(0))

    x = noisy_start(problem.budget.domain, 4, np.random.default_rng(0))
    labels = torch.nn.functional.one_hot(graph.y[graph.test]).bool()
    first = real_scores(as_classifier(model, graph), graph, injection, x)[graph.test].detach()
    for step in range(6):
        z = real_scores(as_classifier(model, graph), graph, injection, x.requires_grad_())[graph.test]
        margin_loss = z.masked_fill(labels, -torch.inf).amax(1) - z[labels]
        gamma = 5.0 if step < 4 else 0
        (gradient,) = torch.autograd.grad((margin_loss - gamma * torch.cosine_similarity(z, first)).mean(), x)
        x = (x.detach() + 0.05 * x.numel() ** 0.5 * gradient / gradient.norm()).clamp(0, 1)
    torch.testing.assert_close(injection.features, x, atol=1e-4, rtol=0)


def test_gradient_wiring_takes_only_links_that_help(graph, model):
    problem = white_box(model, graph, Threat(5, 40, features="box"))
    (engine,), rng = problem.engines([]), np.random.default_rng(0)
    injection = gradient_wiring(problem, engine, problem.budget.domain.sample(5, rng), rng)
    unlinked = problem.injection(injection.features, graph.test[:0], graph.test[:0])
    slope = engine.link_gradient(unlinked, lambda z: cross_entropy(z, graph.y[graph.test]))
    assert injection.num_edges == 40
    assert (slope(*injection.edges.numpy()) > 0).all()


def test_independent_wiring_links_some_targets_twice_but_never_from_one_fake_node(graph, model):
    problem = white_box(model, graph, Threat(40, 200))
    edges = independent_wiring(problem, graph.x[:40], np.random.default_rng(0)).edges
    assert edges.unique(dim=1).shape[1] == 200 > len(edges[1].unique())


def test_attention_hedges_differ_only_in_the_sign_of_their_last_attention(graph):
    gat = train("gat", graph, epochs=5)
    first, second = attention_hedges(gat)
    assert not first.convs[0].att_src.any()
    assert first.convs[1].att_src.equal(-second.convs[1].att_src)
    assert first.convs[1].att_src.sign().equal(gat.convs[1].att_src.sign())
    assert all(a.lin.weight.equal(b.lin.weight) for a, b in zip(second.convs, gat.convs, strict=True))


def test_coverage_leaves_out_a_surrogate_that_has_learnt_nothing(graph, model):
    problem = Transfer(graph, Threat().on(graph), Goal().on(graph), seed=0)
    backwards = copy.deepcopy(model)
    backwards.convs[-1].lin.weight.data *= -1
    engines = [build_engine(each, graph, problem.aim.targets) for each in (backwards, model)]
    assert Ensemble.of(problem, engines).engines == engines[1:]


def test_an_l2_step_of_a_zero_gradient_is_zero():
    assert not l2_direction(torch.zeros(2, 3)).any()


def test_a_surrogate_is_not_the_twin_of_a_victim_with_the_same_seed(graph):
    from gatecrash import train

    no_validation = type(graph)(graph.x, graph.edge_index, graph.y, graph.train, test=graph.test)
    problem = Transfer(no_validation, Threat().on(graph), Goal().on(graph), seed=0)
    victim, surrogate = train("gcn", no_validation, seed=0), problem.surrogates.train("gcn")
    assert not victim.convs[0].lin.weight.allclose(surrogate.convs[0].lin.weight, atol=1e-2)


@pytest.mark.parametrize(
    "make", [lambda: GradientAttack(step="l1"), lambda: GradientAttack(steps=0), lambda: Coverage(surrogates="gcn")]
)
def test_bad_settings_are_refused(make):
    with pytest.raises(InputError):
        make()
