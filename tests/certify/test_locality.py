"""Which models are refused, and that shared passes count the votes of plain ones."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import CLASSES, FEATURES, Pooling, UserStyle, awkward_graph, builtin, random_injection, randomised
from torch import nn
from torch_geometric.nn import GCNConv
from torch_geometric.utils import degree

from gatecrash import InputError
from gatecrash.defences.smoothing import locality, voting
from gatecrash.defences.smoothing.noise import Noise, sample_keys
from gatecrash.defences.smoothing.noisy_graph import NoisyGraph
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.zoo.builtin import LAYERS

GRAPH = awkward_graph(0)
TARGETS = np.arange(0, GRAPH.num_nodes, 2)


class Then(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.conv, self.step = GCNConv(FEATURES, CLASSES), step

    def forward(self, x, edge_index):
        return self.step(self.conv(x, edge_index), edge_index)


def voter_of(make, samples=12):
    model = as_classifier(randomised(make, 0), GRAPH)
    keys = sample_keys(samples, np.random.default_rng(0))
    return voting.smoothed(model, NoisyGraph(GRAPH, Noise(0.3, 0.2)), TARGETS, keys)


NOT_LOCAL = {
    "nlgcn": lambda: builtin("nlgcn"),
    "pooling": Pooling,
    "batch statistics": lambda: Then(lambda h, _: nn.functional.batch_norm(h, None, None, training=True)),
    "global attention": lambda: Then(lambda h, _: h + (h @ h.T).softmax(1) @ h),
    "the node count": lambda: Then(lambda h, _: h + torch.arange(CLASSES) * (len(h) > 500)),
    "a rare maximum": lambda: Then(lambda h, _: h + (h.amax(0) - 1000).relu()),
    "a maximum beyond any probe": lambda: Then(lambda h, _: h + (h.amax(0) - 1e12).relu()),
    "only once edges are deleted": lambda: Then(lambda h, edges: h + h.mean(0) * (edges.shape[1] < 70)),
    "a count beyond any probe": lambda: Then(lambda h, _: -h if len(h) > 10**9 else h),
    "pooling in a branch for no edges": lambda: Then(lambda h, edges: h if edges.numel() else h - h.mean(0)),
}


@pytest.mark.parametrize("make", NOT_LOCAL.values(), ids=NOT_LOCAL)
def test_a_model_that_unlinked_nodes_can_sway_is_refused(make):
    with pytest.raises(InputError, match="not local"):
        voter_of(make)


@pytest.mark.parametrize("kind", [*sorted(set(LAYERS) - {"nlgcn"}), "a user's"])
def test_shared_passes_give_the_votes_of_plain_ones(kind, monkeypatch):
    monkeypatch.setattr(voting, "PROGRESS_STEPS", 1)
    shared = voter_of(lambda: builtin(kind) if kind in LAYERS else UserStyle())
    plain = voting.PlainPasses(shared.model, shared.noisy, TARGETS, shared.keys)
    injection = random_injection(GRAPH, 0, fakes=5, edges=25, directed=len(kind) % 2 == 1)
    assert shared.way == "shared"
    assert (shared.votes == plain.votes).all()
    assert (shared.votes_under(injection) == plain.votes_under(injection)).all()
    assert (plain.votes_under(injection) != plain.votes).any() or kind == "mlp"


UNLISTED = {
    "a table of all pairs": lambda h, edges: h.index_add(
        0, edges[1], (h @ h.T)[edges[0], edges[1], None] * h[edges[0]]
    ),
    "rows that are sorted and put back": lambda h, _: h[h[:, 0].argsort()].sin()[h[:, 0].argsort().argsort()],
    "the edge count": lambda h, edges: h + torch.arange(CLASSES) * edges.shape[1] / 100,
    "random numbers": lambda h, _: h + torch.rand_like(h),
    "a branch for no edges": lambda h, edges: h if (edges[0] != edges[1]).any() else -h,
}


@pytest.mark.parametrize("step", UNLISTED.values(), ids=UNLISTED)
def test_what_would_pass_every_probe_is_refused_without_a_proof(step):
    with pytest.raises(InputError, match="not local, as far as can be proven"):
        voter_of(lambda: Then(step))


def test_the_probes_still_refuse_what_gets_past_the_proof(monkeypatch):
    monkeypatch.setattr(locality, "why_unproven", lambda *_, **__: None)
    with pytest.raises(InputError, match="without any link changed"):
        voter_of(NOT_LOCAL["the node count"])
    assert voter_of(lambda: Then(UNLISTED["the edge count"])).way == "plain"
    with pytest.raises(InputError, match="fails once edges are deleted"):
        voter_of(lambda: Then(lambda h, edges: h + 0 * edges[0, edges[0] != edges[1]].max()))


def test_a_model_that_needs_a_link_is_refused_with_the_cause():
    def by_degree(h, edges):
        links = edges[:, edges[0] != edges[1]]
        has_links = degree(links[1], len(h)).clamp(max=1)[:, None]
        return h * has_links / has_links

    ring = replace(GRAPH, edge_index=torch.stack([torch.arange(60), torch.arange(60).roll(1)]))
    model = as_classifier(randomised(lambda: Then(by_degree), 0), ring)
    with pytest.raises(InputError, match="NaN once edges are deleted"):
        locality.require_local(model, NoisyGraph(ring, Noise(0.3, 0.2)))
