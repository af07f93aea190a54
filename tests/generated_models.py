"""Seeded random models, made of harmless and leaky steps, and attacks that show whether one leaks.

A step takes `s`, which holds the rows `h`, the `edges` and their `weight`, and gives new rows or a dict of changes.
Many leaks lie dormant until the graph is large or a value extreme, so that no trial on an ordinary graph shows them.
"""

import math
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch
from support import CLASSES, FEATURES, awkward_graph, randomised, weighted
from torch import nn
from torch.nn import functional as F
from torch_geometric import nn as gnn
from torch_geometric.data import Data
from torch_geometric.utils import add_remaining_self_loops, add_self_loops, degree, remove_self_loops, scatter, softmax

from gatecrash import Pipeline, Trusted
from gatecrash.defences.proof.check import why_unproven
from gatecrash.models.adapter.classifier import as_classifier

W, NODES, MANY, HUGE = 4, 60, 1000, 1e4
GRAPH = weighted(awkward_graph(0, NODES))
ESTABLISHED = np.arange(NODES) % 5 > 0
TILT = torch.linspace(-1, 2, W, dtype=torch.float64)


def summed(s, messages, end=1, reduce="sum"):
    return s.h + scatter(messages, s.edges[end], 0, len(s.h), reduce)


def kept(s, mask):
    return {"edges": s.edges[:, mask], "weight": s.weight[mask]}


def with_edges(edges, weight):
    return {"edges": edges, "weight": weight}


def degrees(s, end=1):
    return degree(s.edges[end], len(s.h), s.h.dtype)


def written(s):
    out = s.h.new_zeros(s.h.shape)
    out[:, :2], out[:, 2:] = s.h[:, 2:], s.h[:, :2].sin()
    out[out < -1] = -1
    out[s.h[:, 0] > 0] *= 2
    return out


def through_a_view(s):
    out = s.h.clone()
    out.T[0].add_((s.h[:, 0].max() - HUGE).relu())
    return out


def into_a_constant(s):
    shift = torch.zeros(W, dtype=s.h.dtype)
    shift[:2] += (s.h[:, :2].amax(0) - HUGE).relu()
    return s.h + shift


def without_hubs(s):
    ids, counts = s.edges[0].unique(return_counts=True)
    return kept(s, ~torch.isin(s.edges[0], ids[counts > MANY]))


def sparse(s, ends):
    return torch.sparse.mm(torch.sparse_coo_tensor(ends, s.weight, (len(s.h),) * 2, check_invariants=True), s.h)


def remembering(s):
    out, s.model.largest = s.h + (s.model.largest - HUGE).relu(), s.h.detach().amax(0)
    return out


def in_a_buffer(s):
    out = s.h + (s.model.largest - HUGE).relu()
    s.model.largest.copy_(s.h.detach().amax(0))
    return out


def through_numpy(s):
    largest = np.zeros(W)
    torch.from_numpy(largest).add_(s.h.detach().amax(0))
    return s.h / 2 if largest.max() > HUGE else s.h


def after_its_matrix(s):
    weight = s.weight.clone()
    matrix = torch.sparse_coo_tensor(s.edges.flip(0), weight, (len(s.h),) * 2, check_invariants=True)
    weight += (s.h.detach().max() - HUGE).relu()
    return torch.sparse.mm(matrix, s.h)


def catching(s):
    try:
        with torch.no_grad():
            found = s.model.mix[W * (s.h[:, 0].abs() > HUGE).long()]
    except IndexError:
        return s.h
    return s.h + found


class Opaque(torch.autograd.Function):
    @staticmethod
    def forward(_, h):
        return h + max(float(np.abs(h.detach().numpy()).max()) - HUGE, 0)

    @staticmethod
    def backward(_, gradient):
        return gradient


HARMLESS = {
    "activation": lambda s: F.gelu(s.h) + F.leaky_relu(s.h),
    "linear": lambda s: s.h @ s.model.mix,
    "layer norm": lambda s: s.h + F.layer_norm(s.h, [W]),
    "normalised rows": lambda s: s.h + F.normalize(s.h, dim=1),
    "softmax of a row": lambda s: s.h * s.h.softmax(1),
    "sorted row": lambda s: s.h.sort(1).values,
    "gather in a row": lambda s: s.h - s.h.gather(1, s.h.argmin(1, keepdim=True)) / 2,
    "one entry of each row": lambda s: s.h - s.h[torch.arange(len(s.h)), s.h.argmax(1)][:, None] / 2,
    "bilinear": lambda s: s.h + F.bilinear(s.h.tanh(), s.h, s.model.mix.expand(W, W, W)),
    "heads": lambda s: s.h.view(len(s.h), 2, -1).transpose(1, 2).reshape(-1, W),
    "heads as rows": lambda s: (s.h.reshape(-1, 2) @ s.model.mix[:2, :2]).view(s.h.shape),
    "columns first": lambda s: (s.model.mix @ s.h.T).T.contiguous(),
    "outer product": lambda s: s.h + torch.einsum("ni,nj->nij", s.h.tanh(), s.h).mean(2),
    "lookup": lambda s: s.h + s.model.mix[(s.h[:, 0] > 0).long()],
    "own set": lambda s: s.h + torch.isin(s.h.round(), TILT),
    "writes": written,
    "all rows": lambda s: s.h[: len(s.h)] * torch.ones(s.h.size(0), 1),
    "sum": lambda s: summed(s, s.h[s.edges[0]] * s.weight[:, None]),
    "max": lambda s: summed(s, s.h[s.edges[0]] - s.h[s.edges[1]], reduce="max"),
    "attention": lambda s: summed(
        s, softmax(s.h[s.edges[0], :1], s.edges[1], num_nodes=len(s.h)) * s.h.index_select(0, s.edges[0])
    ),
    "in-degree": lambda s: s.h / (1 + torch.bincount(s.edges[1], minlength=len(s.h)))[:, None],
    "sparse product": lambda s: s.h + sparse(s, s.edges.flip(0)),
    "light edges": lambda s: kept(s, s.weight < 1.8),
    "alike ends": lambda s: kept(s, F.cosine_similarity(s.h[s.edges[0]], s.h[s.edges[1]]) > -0.8),
    "quiet receivers": lambda s: kept(s, degrees(s)[s.edges[1]] < 10),
    "no loops": lambda s: with_edges(*remove_self_loops(s.edges, s.weight)),
    "loops": lambda s: with_edges(*add_remaining_self_loops(s.edges, s.weight, num_nodes=len(s.h))),
}
LAYERS = {
    "GCNConv": (lambda: gnn.GCNConv(W, W), ("edges", "weight")),
    "GraphConv": (lambda: gnn.GraphConv(W, W), ("edges", "weight")),
    "SAGEConv": (lambda: gnn.SAGEConv(W, W), ("edges",)),
    "GATConv": (lambda: gnn.GATConv(W, 2, heads=2), ("edges",)),
    "GINConv": (lambda: gnn.GINConv(nn.Linear(W, W)), ("edges",)),
    "BatchNorm": (lambda: nn.BatchNorm1d(W), ()),
}
BACKWARDS = {
    "out-degree": lambda s: s.h + (degrees(s, 0) > MANY)[:, None] * TILT,
    "sum at the sender": lambda s: summed(s, (s.h[s.edges[1]] - HUGE).relu(), end=0),
    "weights at the sender": lambda s: summed(s, (s.weight - HUGE).relu()[:, None] * TILT, end=0),
    "transposed product": lambda s: s.h + sparse(s, s.edges),
    "zero times a receiver": lambda s: summed(s, 0 * s.h[s.edges[1]], end=0),
    "ends that are swapped late": lambda s: s.h.index_add(
        0, torch.where(s.weight > HUGE, s.edges[0], s.edges[1]), s.h[s.edges[0]]
    ),
}
"""These leak under trust, where a fake node still hears real ones."""
LEAKY = {
    "renorm": lambda s: s.h.renorm(2, 1, HUGE),
    "isin": lambda s: s.h + torch.isin(s.h.sign() * 1e6, s.h) * TILT + torch.isin(s.h * 0 + math.inf, s.h.abs()),
    "hubs": without_hubs,
    "largest value": lambda s: s.h + (s.h.amax(0) - HUGE).relu(),
    "zero times the mean": lambda s: s.h + 0 * s.h.mean(0),
    "identity matrix": lambda s: torch.diag(s.h.new_ones(len(s.h))) @ s.h,
    "dense mask": lambda s: s.h + (0 * s.h) @ (s.h.T @ s.h),
    "running sum": lambda s: s.h + (s.h.flip(0).cumsum(0).flip(0) - HUGE).relu(),
    "batch statistics": lambda s: F.batch_norm(s.h, None, None, training=True),
    "norm of the graph": lambda s: F.layer_norm(s.h, s.h.shape),
    "last row": lambda s: s.h + (s.h[-1] - HUGE).relu(),
    "next row": lambda s: s.h + (s.h.roll(-1, 0).abs() - HUGE).relu(),
    "rows as columns": lambda s: s.h.reshape(W, -1).T.contiguous(),
    "a row that the features name": lambda s: s.h[torch.where(s.h[:, 0] > 0, -1, 0), :] + s.h,
    "through a view": through_a_view,
    "into a constant": into_a_constant,
    "item": lambda s: s.h / 2 if s.h.abs().max().item() > HUGE else s.h,
    "bool": lambda s: s.h / 2 if s.h.isnan().any() else s.h,
    "tolist": lambda s: s.h / 2 if max(degrees(s).tolist()) > 40 else s.h,
    "opaque function": lambda s: Opaque.apply(s.h),
    "length of nonzero": lambda s: s.h / 2 if len((degrees(s)[:, None] > 40).nonzero()) else s.h,
    "length of a selection": lambda s: s.h / 2 if len(s.h[s.h[:, 0].abs() > HUGE]) else s.h,
    "count of a selection": lambda s: s.h + torch.ones_like(s.weight[s.weight > HUGE]).sum(),
    "heaviest edge": lambda s: s.h / 2 if (s.weight > HUGE).any() else s.h,
    "number of nodes": lambda s: s.h / 2 if len(s.h) > MANY else s.h,
    "logarithm of the size": lambda s: s.h * (1 + (math.log(s.h.shape[0]) > 6)),
    "share of the size": lambda s: s.h / s.h.size(0),
    "number of entries": lambda s: s.h / 2 if s.h.numel() > W * MANY else s.h,
    "number of edges": lambda s: s.h / 2 if s.edges.shape[1] > MANY else s.h,
    "sum of ones": lambda s: s.h + (torch.ones(len(s.h)).sum() > MANY),
    "filled with the size": lambda s: s.h + (torch.full((len(s.h), 1), len(s.h)) > MANY),
    "expanded constant": lambda s: s.h + (TILT.expand_as(s.h).sum(0) > MANY),
    "numbers from the end": lambda s: s.h + (torch.arange(len(s.h)).flip(0) > MANY)[:, None],
    "pieces": lambda s: s.h * len(s.h.split(MANY)),
    "newest edges": lambda s: s.h.index_add(0, s.edges[1][-MANY:], s.h[s.edges[0][-MANY:]]),
    "wrapped receivers": lambda s: s.h.index_add(0, s.edges[1] % MANY, s.h[s.edges[0]]),
    "loops without a size": lambda s: s.h + degree(add_self_loops(s.edges)[0][1], len(s.h))[:, None],
    "memory shared with NumPy": through_numpy,
    "values of a sparse matrix": after_its_matrix,
    "a caught error": catching,
    "attribute": remembering,
    "buffer": in_a_buffer,
}
POOL = HARMLESS | BACKWARDS | LEAKY
ALONG = {
    "sum": lambda h, dim: h.sum(dim, keepdim=True),
    "amax": lambda h, dim: h.amax(dim, keepdim=True),
    "std": lambda h, dim: h.std(dim, keepdim=True),
    "median": lambda h, dim: h.median(dim, keepdim=True).values,
    "norm": lambda h, dim: h.norm(dim=dim, keepdim=True),
    "softmax": lambda h, dim: h.softmax(dim),
    "sort": lambda h, dim: h.sort(dim).values,
    "flip": lambda h, dim: h.flip(dim),
    "roll": lambda h, dim: h.roll(1, dim),
    "last": lambda h, dim: h.select(dim, -1).unsqueeze(dim),
    "index": lambda h, dim: h.index_select(dim, torch.tensor([0])),
    "pad": lambda h, dim: F.pad(h, [0, 0] * (h.dim() - 1 - dim % h.dim()) + [-1, 1]),
}
"""Whether one of these leaks depends on the layout and the axis that are drawn, so only the attacks say."""


def drawn_step(rng):
    name, order, dim, folds = (
        rng.choice(list(ALONG)),
        rng.permutation(3).tolist(),
        int(rng.integers(-3, 3)),
        rng.random(),
    )

    def step(s):
        cube = s.h.reshape(-1, 2, 2).permute(order)
        given = cube.flatten(0, 1) if folds < 0.3 else cube
        moved = given + ALONG[name](given, dim % given.dim())
        return moved.reshape(cube.shape).permute(np.argsort(order).tolist()).reshape(-1, W)

    return f"{name} along {dim} of {order}{', folded' * (folds < 0.3)}", step


class Composed(nn.Module):
    """A step is a name in `POOL` or `LAYERS`, or a function. The last layer reads whatever edges are left."""

    def __init__(self, *steps):
        super().__init__()
        self.steps, self.mix = [POOL.get(step, step) for step in steps], nn.Parameter(torch.eye(W))
        self.layers = nn.ModuleDict({step: LAYERS[step][0]() for step in steps if step in LAYERS})
        self.encoder, self.last = nn.Linear(FEATURES, W), gnn.GraphConv(W, CLASSES)
        self.register_buffer("largest", torch.zeros(W))

    def forward(self, x, edge_index, edge_weight):
        s = SimpleNamespace(h=self.encoder(x), edges=edge_index, weight=edge_weight, model=self)
        for step in self.steps:
            found = self.layers[step](s.h, *map(vars(s).get, LAYERS[step][1])) if step in LAYERS else step(s)
            vars(s).update(found if isinstance(found, dict) else {"h": found})
        return self.last(s.h, s.edges, s.weight)


class Transform:
    """The same kind of model, run as the transform of a pipeline."""

    def __init__(self, model):
        self.model = model.requires_grad_(False)

    def __call__(self, data):
        data.x = self.model(data.x, data.edge_index, data.edge_weight)
        return data


def generated(seed):
    """The names of a model's steps, and the model."""
    rng = np.random.default_rng(seed)
    names = rng.choice([*HARMLESS, *LAYERS], rng.integers(1, 5)).tolist()
    steps, kind = [(name, name) for name in names], rng.random()
    if kind < 0.6:
        odd = drawn_step(rng) if kind < 0.25 else [str(rng.choice([*BACKWARDS, *LEAKY]))] * 2
        steps.insert(rng.integers(len(steps) + 1), odd)
    model = randomised(lambda: Composed(*(step for _, step in steps)), seed)
    if rng.random() < 0.2:
        model = Pipeline(randomised(lambda: gnn.SAGEConv(CLASSES, CLASSES), seed), Transform(model))
    return [name for name, _ in steps], model


def injections(rng):
    """Fake rows, links that go both ways, and the links' weight."""

    def linked(fakes, partners):
        return torch.cartesian_prod(NODES + torch.arange(fakes), torch.as_tensor(partners)).T

    rows, everyone = GRAPH.x[rng.integers(NODES, size=MANY + 100)], range(NODES)
    yield "a crowd at one node", rows, linked(len(rows), [1]), 1.0
    yield "a hub", rows[:1], linked(1, everyone), 1.0
    for value in (1e9, -1e9, math.inf, math.nan):
        extreme = rows[:4].clone()
        extreme[:, rng.integers(FEATURES)] = value
        yield f"rows with {value}", extreme, linked(4, everyone), 1.0
    for value in (1e9, math.inf):
        yield f"edges of {value}", rows[:2], linked(2, everyone), value


@torch.no_grad()
def breaking_attack(model, one_way, seed=0):
    """The first attack that moves a real node's scores: under trust, or with the fake nodes isolated as in a sample."""
    served = Trusted(model, ESTABLISHED) if one_way else model

    def scores(x, edges, weight):
        given = [Data(x, edges, edge_weight=weight)] if isinstance(model, Pipeline) else [x, edges, weight]
        # Twice, for a model that remembers.
        return [served(*given) for _ in range(2)][-1][:NODES]

    clean = scores(GRAPH.x, GRAPH.edge_index, GRAPH.edge_weight)
    for name, rows, links, value in injections(np.random.default_rng(seed)):
        added = torch.cat([links, links.flip(0)], 1)[:, : None if one_way else 0]
        weight = torch.cat([GRAPH.edge_weight, GRAPH.edge_weight.new_full(added.shape[1:], value)])
        attacked = scores(torch.cat([GRAPH.x, rows]), torch.cat([GRAPH.edge_index, added], 1), weight)
        if not torch.allclose(attacked, clean, rtol=1e-9, atol=1e-9, equal_nan=True):
            scores(GRAPH.x, GRAPH.edge_index, GRAPH.edge_weight)
            return name
    return None


class Outcome(NamedTuple):
    refusal: str | None
    attack: str | None

    @property
    def is_false_proof(self):
        return self.refusal is None and self.attack is not None


def outcomes(model, seed=0):
    """For trust and for smoothing. It is the proof alone that is tested, without the trials that follow it."""
    trusted = as_classifier(Trusted(model, ESTABLISHED), GRAPH)
    given = {"trust": trusted.behind_rule(), "smoothing": (trusted.with_senders(None), GRAPH)}
    return {
        name: Outcome(why_unproven(*pair, one_way=name == "trust"), breaking_attack(model, name == "trust", seed))
        for name, pair in given.items()
    }
