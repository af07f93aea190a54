import copy

import numpy as np
import pytest
import torch
from scipy.stats import norm
from torch import nn
from torch.nn.functional import cross_entropy
from torch_geometric.nn import GCNConv

import gatecrash
from gatecrash.metrics.hessian import Spectrum, similarity, spectrum
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.zoo.builtin import LAYERS


@pytest.fixture(scope="module")
def tiny():
    graph = gatecrash.generate(nodes=60, edges=120, features=12, classes=3)
    # Mostly zeros, so that the sparse product is what gets differentiated.
    x = (torch.rand(60, 12, generator=torch.Generator().manual_seed(0)) < 0.09).float()
    return gatecrash.Graph(x, graph.edge_index, graph.y, np.arange(30))


class Own(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last, self.unused = GCNConv(12, 4), GCNConv(4, 3), nn.Linear(2, 2)

    def forward(self, x, edge_index):
        return self.last(self.first(x, edge_index).tanh(), edge_index).log_softmax(1)


def made(kind, graph):
    torch.manual_seed(0)
    return Own().eval() if kind == "own" else gatecrash.train(kind, graph, hidden=8, epochs=15)


def exact_eigenvalues(model, graph, at_once=True):
    shapes = {name: weight.shape for name, weight in model.named_parameters()}

    def loss(flat):
        parts = flat.split([shape.numel() for shape in shapes.values()])
        weights = {name: part.view(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
        scores = torch.func.functional_call(model, weights, (graph.x, graph.edge_index))
        return cross_entropy(scores[graph.train], graph.y[graph.train])

    flat = nn.utils.parameters_to_vector(model.parameters()).detach()
    return np.linalg.eigvalsh(torch.autograd.functional.hessian(loss, flat, vectorize=at_once).double())


@pytest.mark.parametrize("kind", [*LAYERS, "own"])
def test_the_extreme_eigenvalues_are_the_exact_ones(kind, tiny):
    model = made(kind, tiny)
    # The median's backward pass cannot be batched.
    exact = exact_eigenvalues(model, tiny, at_once=kind != "soft-median")
    found = spectrum(model, tiny, tiny.train, np.random.default_rng(0), probes=1)
    assert found.nodes[[0, -2, -1]] == pytest.approx(exact[[0, -2, -1]], rel=2e-3, abs=1e-6)


def test_moments_and_density_match_the_exact_eigenvalues(tiny):
    model = made("gcn", tiny)
    exact = exact_eigenvalues(model, tiny)
    found = spectrum(model, tiny, tiny.train, np.random.default_rng(0), probes=150, steps=20)
    assert found.weights.sum() == pytest.approx(1)
    for power in (1, 2, 3):
        assert found.weights @ found.nodes**power == pytest.approx(np.mean(exact**power), rel=0.2)
    width = 0.04 * np.ptp(exact)
    grid, spacing = np.linspace(exact[0] - 5 * width, exact[-1] + 5 * width, 400, retstep=True)
    smoothed = norm.pdf(grid[:, None], exact, width).mean(1)
    assert np.abs(found.density(grid, width) - smoothed).sum() * spacing < 0.03
    assert found.density(grid).sum() * spacing == pytest.approx(1, abs=1e-3)
    assert similarity(found, Spectrum(exact, np.full(len(exact), 1 / len(exact))))[0] > 0.98


def test_more_steps_than_the_hessian_has_rank(tiny):
    model, one_node = made("gcn", tiny), tiny.train[:1]
    short, long = (spectrum(model, tiny, one_node, np.random.default_rng(0), probes=1, steps=n) for n in (30, 500))
    assert long.nodes[[0, -1]] == pytest.approx(short.nodes[[0, -1]], rel=1e-3)


def test_the_model_is_left_alone_and_a_classifier_gives_the_same(tiny):
    model = made("own", tiny).train()
    before, classifier = copy.deepcopy(model.state_dict()), as_classifier(model, tiny)
    with torch.no_grad():
        a, b = (spectrum(m, tiny, tiny.train, np.random.default_rng(1), probes=1, steps=5) for m in (model, classifier))
    assert a.nodes == pytest.approx(b.nodes)
    assert model.training
    assert all(weight.grad is None and weight.equal(before[name]) for name, weight in model.named_parameters())
    assert not any(weight.requires_grad for weight in classifier.parameters())


def test_similarity_sees_past_the_spike_at_zero():
    def spiked(top):
        return Spectrum(np.array([0.0, top]), np.array([0.9999, 0.0001]))

    assert similarity(spiked(2), spiked(2)) == pytest.approx((1, 0))
    # Two Gaussians of width 0.3 whose centres are 0.3 apart.
    assert similarity(spiked(2), spiked(2 * np.exp(0.3))) == pytest.approx((np.exp(-1 / 4), 1 / 2), rel=1e-2)
    assert similarity(spiked(2), spiked(4)) == pytest.approx((0.26, 2.7), rel=2e-2)
    cosine, divergence = similarity(spiked(2), spiked(-2))
    assert cosine < 1e-3
    assert 10 < divergence < np.inf


def test_nodes_without_labels_are_refused(tiny):
    with pytest.raises(gatecrash.InputError, match="labelled nodes"):
        spectrum(made("own", tiny), tiny.with_labels_of(tiny.train), [40], np.random.default_rng(0))
