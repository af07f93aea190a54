"""Graphs and models that several test modules share."""

import copy
import os
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.nn import (
    APPNP,
    GAT,
    GIN,
    GATConv,
    GATv2Conv,
    GCNConv,
    GINConv,
    GraphConv,
    MessagePassing,
    SAGEConv,
    SGConv,
    TransformerConv,
)
from torch_geometric.utils import scatter

from gatecrash import Graph, Injection
from gatecrash.engine import build_engine
from gatecrash.models.zoo.builtin import Architecture, BuiltinModel

needs_real_data = pytest.mark.skipif(not os.environ.get("GATECRASH_DATA"), reason="GATECRASH_DATA is not set")

FEATURES, CLASSES = 6, 3
DEFENDED = ["gcn-pruned", "gnnguard", "robust-gcn", "soft-median"]


def awkward_graph(seed, nodes=60):
    """Float64, with a hub, isolated nodes, self-loops, repeated edges and one-way edges."""
    rng = np.random.default_rng(seed)
    linked = nodes - 4
    two_way = rng.integers(linked, size=(2, nodes // 2))
    one_way = rng.integers(linked, size=(2, nodes // 3))
    hub = np.stack([np.zeros(nodes // 5, dtype=int), rng.integers(linked, size=nodes // 5)])
    loops = np.tile(rng.integers(linked + 1, size=5), (2, 1))
    edges = np.concatenate([two_way, two_way[::-1], one_way, hub, hub[::-1], loops, loops[:, :1], one_way[:, :2]], 1)
    x = torch.from_numpy(rng.normal(size=(nodes, FEATURES)))
    return Graph(x, torch.from_numpy(edges), torch.arange(nodes) % CLASSES)


def weighted(graph, seed=0):
    """With edge weights on both sides of 1, and two attributes for each edge."""
    values = torch.from_numpy(np.random.default_rng(seed).uniform(0.1, 2, (graph.edge_index.shape[1], 3)))
    values = values.to(graph.x.dtype)
    return replace(graph, edge_weight=values[:, 0], edge_attr=values[:, 1:])


def random_injection(graph, seed, fakes, edges, directed=False):
    """Links to real nodes and between fake ones. Some fake nodes may stay unlinked."""
    rng = np.random.default_rng(seed)
    pairs = [(u, v) for u in range(graph.num_nodes, graph.num_nodes + fakes) for v in range(u)]
    chosen = np.array(pairs)[rng.permutation(len(pairs))[:edges]]
    if fakes > 1 and edges > 2 and pairs[-1] not in map(tuple, chosen):
        chosen[0] = pairs[-1]
    features = torch.from_numpy(rng.normal(size=(fakes, graph.num_features)) * 3).to(graph.x.dtype)
    return Injection(features, torch.from_numpy(chosen.T.copy()), directed)


def with_own_links(injection, graph, seed, count=6):
    """Also some edges between real nodes that are not linked yet."""
    rng, linked = np.random.default_rng(seed), set(map(frozenset, graph.edge_index.T.tolist()))
    pairs = [
        pair for pair in rng.permutation(graph.num_nodes)[: 4 * count].reshape(-1, 2) if frozenset(pair) not in linked
    ]
    return replace(injection, edges=torch.cat([injection.edges, torch.from_numpy(np.array(pairs[:count]).T)], dim=1))


class Chain(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, x, edge_index):
        for layer in self.layers[:-1]:
            x = layer(x, edge_index).tanh_()
        return self.layers[-1](x=x, edge_index=edge_index)


class Weighted(Chain):
    """Its layers are given a function of the edge weights."""

    def forward(self, x, edge_index, edge_weight):
        for layer in self.layers:
            x = layer(x.tanh(), edge_index, edge_weight.sqrt())
        return x


class UserStyle(nn.Module):
    """An encoder, batch norm, skips, dropout and log-probabilities."""

    def __init__(self, features=FEATURES, classes=CLASSES, layers=(GCNConv, GCNConv)):
        super().__init__()
        self.encoder = nn.Linear(features, 16)
        self.convs = nn.ModuleList(layer(16, 16) for layer in layers)
        self.norms = nn.ModuleList(nn.BatchNorm1d(16) for _ in layers)
        self.head = nn.Linear(32, classes)

    def forward(self, x, edge_index):
        first = h = self.encoder(x).relu()
        for conv, norm in zip(self.convs, self.norms, strict=True):
            h = h + nn.functional.dropout(norm(conv(h, edge_index)).relu(), 0.3, self.training)
        return self.head(torch.cat([first, h], dim=1)).log_softmax(1)


class Pooling(nn.Module):
    """Not local: every node sees the largest hidden values in the graph, and their mean."""

    def __init__(self):
        super().__init__()
        self.conv = GCNConv(FEATURES, 8)
        self.head = nn.Linear(8, CLASSES)

    def forward(self, x, edge_index):
        h = self.conv(x, edge_index)
        return self.head(h + h.amax(0) + h.mean(0))


class Branches(nn.Module):
    """Two layers side by side, and one that is called twice."""

    def __init__(self):
        super().__init__()
        self.left, self.right = GCNConv(FEATURES, CLASSES), SAGEConv(FEATURES, CLASSES)
        self.twice = GATConv(CLASSES, CLASSES)

    def forward(self, x, edge_index):
        h = self.left(x, edge_index) + self.right(x, edge_index)
        return self.twice(self.twice(h, edge_index).tanh(), edge_index)


class Window(nn.Module):
    """It drops the edges whose first attribute is low, as the typical one is."""

    def __init__(self, reduce="mean"):
        super().__init__()
        self.message, self.reduce = nn.Linear(FEATURES + 1, CLASSES), reduce

    def forward(self, x, edge_index, edge_attr):
        kept = edge_attr[:, 0] > 1.3
        senders, receivers = edge_index[:, kept]
        messages = self.message(torch.cat([x[senders], edge_attr[kept, 1:]], 1)).tanh()
        return x[:, :CLASSES] + scatter(messages, receivers, 0, len(x), self.reduce)


def with_values(injection, graph):
    """Its first two links are there twice."""
    injection, rng = injection.with_edges(np.r_[0, 1, : injection.num_edges]), np.random.default_rng(0)
    values = {
        name: torch.from_numpy(rng.uniform(0.1, 2, (injection.num_edges, *real.shape[1:]))).to(real.dtype)
        for name, real in graph.edge_values.items()
    }
    return replace(injection, edge_values=values)


def builtin(kind, layers=2):
    return BuiltinModel(Architecture(kind, FEATURES, CLASSES, hidden=16, layers=layers))


# Between them, these hold every known layer that is not in a built-in model.
OTHER_LAYERS = {
    "GIN and GATv2": lambda: Chain(
        GINConv(nn.Sequential(nn.Linear(FEATURES, 5), nn.ReLU(inplace=True), nn.Linear(5, 4)), train_eps=True),
        GATv2Conv(4, 2, heads=2),
        GATv2Conv(4, CLASSES, share_weights=True),
    ),
    "SG, GraphConv and APPNP": lambda: Chain(SGConv(FEATURES, 5, K=2), GraphConv(5, CLASSES), APPNP(K=2, alpha=0.2)),
}
PYG_MODELS = {
    "PyG's GIN": lambda: GIN(FEATURES, 8, 2, CLASSES, norm="batch_norm"),
    "PyG's GATv2": lambda: GAT(FEATURES, 8, 2, CLASSES, heads=2, v2=True, residual=True),
}


def weighted_layers():
    return Weighted(
        GCNConv(FEATURES, 5, improved=True),
        GraphConv(5, 4, aggr="mean"),
        SGConv(4, CLASSES, add_self_loops=False),
        APPNP(K=1, alpha=0.3),
    )


def randomised(make, seed):
    """A float64 model in evaluation mode, with random weights, biases and batch statistics."""
    torch.manual_seed(seed)
    model = make().double().eval()
    with torch.no_grad():
        for name, value in [*model.named_parameters(), *model.named_buffers()]:
            if value.is_floating_point():
                value.uniform_(0.5, 1.5) if "running_var" in name else value.normal_(0, 0.5)
    return model


def shared_engine(make, seed, way=None, for_batches=False):
    """One of three graphs, a model and its engine, so that a property test's examples do not each build their own.

    The targets are most of the nodes or, for batches, all of them on a weighted graph.
    """
    return _shared_engine(make, seed % 3, way, for_batches)


@lru_cache(maxsize=64)
def _shared_engine(make, seed, way, for_batches):
    graph, model = weighted(awkward_graph(seed)) if for_batches else awkward_graph(seed), randomised(make, seed)
    targets = np.sort(np.random.default_rng(seed).permutation(60)[: 60 if for_batches else 60 - 12 * seed])
    return graph, model, build_engine(model, graph, targets, way)


def with_dense_layers(model, graph):
    """A copy of the model that reads edge weights from a matrix [receiver, sender], and that matrix."""
    size = graph.num_nodes
    adjacency = torch.zeros(size, size, dtype=graph.x.dtype)
    adjacency.index_put_(tuple(graph.edge_index.flip(0)), adjacency.new_ones(1), accumulate=True).requires_grad_()

    def forward(layer, x, edge_index):
        looped = adjacency * (1 - torch.eye(size)) + torch.eye(size)
        scale = looped.sum(1) ** -0.5
        normalised = scale[:, None] * looped * scale
        if isinstance(layer, GCNConv):
            return normalised @ layer.lin(x) + layer.bias
        if isinstance(layer, SGConv):
            return layer.lin(normalised.matrix_power(layer.K) @ x)
        if isinstance(layer, APPNP):
            state = x
            for _ in range(layer.K):
                state = (1 - layer.alpha) * normalised @ state + layer.alpha * x
            return state
        if isinstance(layer, GINConv):
            return layer.nn(adjacency @ x + (1 + layer.eps) * x)
        if isinstance(layer, GraphConv):
            return layer.lin_rel(adjacency @ x) + layer.lin_root(x)
        if isinstance(layer, SAGEConv):
            return layer.lin_l(adjacency @ x / adjacency.sum(1, keepdim=True).clamp(min=1)) + layer.lin_r(x)
        if isinstance(layer, TransformerConv):
            query, key, value = (
                lin(x).view(size, layer.heads, -1) for lin in (layer.lin_query, layer.lin_key, layer.lin_value)
            )
            terms = looped[..., None] * (torch.einsum("ihc,jhc->ijh", query, key) / layer.out_channels**0.5).exp()
            return torch.einsum("ijh,jhc->ihc", terms / terms.sum(1, keepdim=True), value).flatten(1) + layer.lin_skip(
                x
            )
        leaky = partial(nn.functional.leaky_relu, negative_slope=layer.negative_slope)
        if isinstance(layer, GATv2Conv):
            h, own = (lin(x).view(size, layer.heads, -1) for lin in (layer.lin_l, layer.lin_r))
            scores = (leaky(own[:, None] + h) * layer.att).sum(3)
        else:
            h = layer.lin(x).view(size, layer.heads, -1)
            scores = leaky((h * layer.att_dst).sum(2)[:, None] + (h * layer.att_src).sum(2))
        terms = looped[..., None] * scores.exp()
        return torch.einsum("ijh,jhc->ihc", terms / terms.sum(1, keepdim=True), h).flatten(1) + layer.bias

    dense = copy.deepcopy(model)
    for layer in dense.modules():
        if isinstance(layer, MessagePassing):
            layer.forward = partial(forward, layer)
    return dense, adjacency
