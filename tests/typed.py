"""A generated shop of users, reviews, products and devices, and typed models as users write them."""

from functools import cache

import numpy as np
import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToUndirected
from torch_geometric.utils import coalesce

from gatecrash import Injection

WIDTH = 8
SIZES = {"product": 24, "user": 120, "review": 200, "device": 40}


def shop(seed=0):
    """A review has one user and one product. Users have friends, follow others one way, and share devices.

    A user's class shows faintly in its own row, and more in those of its reviews and friends. All devices are alike.
    """
    rng, data = torch.Generator().manual_seed(seed), HeteroData()
    y = torch.arange(SIZES["user"]) % 2

    def some(name, count):
        return torch.randint(SIZES[name], (count,), generator=rng)

    def rows(signal, width, strength):
        return torch.randn(len(signal), width, generator=rng) + strength * (2 * signal[:, None] - 1)

    def pairs(count):
        first = some("user", count)
        edges = torch.stack([first, (first + 2 * (1 + some("user", count) % 20)) % len(y)])
        return coalesce(edges)

    author, reviews = torch.cat([torch.arange(len(y)), some("user", 80)]), torch.arange(SIZES["review"])
    data["product"].x = torch.rand(SIZES["product"], 3, generator=rng).round()
    data["user"].x, data["user"].y = rows(y, 5, 0.2), y
    data["review"].x = rows(y[author], 7, 0.5)
    data["device"].x = torch.ones(SIZES["device"], 1)
    data["user", "wrote", "review"].edge_index = torch.stack([author, reviews])
    data["review", "about", "product"].edge_index = torch.stack([reviews, some("product", len(reviews))])
    data["user", "uses", "device"].edge_index = coalesce(torch.stack([some("user", 90), some("device", 90)]))
    data["user", "friend", "user"].edge_index = pairs(100)
    data = ToUndirected()(data)
    data["user", "follows", "user"].edge_index = pairs(100)
    part = torch.arange(len(y)) // 2 % 5
    data["user"].train_mask, data["user"].val_mask, data["user"].test_mask = part < 2, part == 2, part > 2
    return data


class Stack(nn.Module):
    """An encoder for each type, and two typed layers."""

    def __init__(self, data, layer, only="user"):
        super().__init__()
        self.encoders = nn.ModuleDict({name: nn.Linear(x.shape[1], WIDTH) for name, x in data.x_dict.items()})
        self.layers, self.head, self.only = nn.ModuleList([layer(), layer()]), nn.Linear(WIDTH, 2), only

    def forward(self, x_dict, edge_index_dict):
        return self.scores({name: self.encoders[name](x) for name, x in x_dict.items()}, edge_index_dict)

    def scores(self, h, *edges):
        for layer in self.layers:
            h = {name: rows.relu() for name, rows in layer(h, *edges).items()}
        return self.head(h[self.only]) if self.only else {name: self.head(rows) for name, rows in h.items()}


class OnData(Stack):
    """It takes the data object, and looks its devices up in a table."""

    def __init__(self, data):
        super().__init__(data, lambda: sage(data))
        self.devices = nn.Embedding(data["device"].num_nodes, WIDTH)

    def forward(self, data):
        h = {name: self.encoders[name](x) for name, x in data.x_dict.items()}
        return self.scores(h | {"device": self.devices(data["device"].node_id)}, data.edge_index_dict)


class Weighted(Stack):
    def __init__(self, data):
        super().__init__(data, lambda: gnn.HeteroConv({key: gnn.GraphConv(WIDTH, WIDTH) for key in data.edge_types}))

    def forward(self, x_dict, edge_index_dict, edge_weight_dict):
        h = {name: self.encoders[name](x) for name, x in x_dict.items()}
        return self.scores(h, edge_index_dict, edge_weight_dict)


class Relational(nn.Module):
    def __init__(self, data, layer=gnn.RGCNConv):
        super().__init__()
        self.first, self.second = layer(7, WIDTH, len(data.edge_types)), layer(WIDTH, 2, len(data.edge_types))

    def forward(self, x, edge_index, edge_type):
        return self.second(self.first(x, edge_index, edge_type).relu(), edge_index, edge_type)


def sage(data, aggr="mean"):
    return gnn.HeteroConv({key: gnn.SAGEConv(WIDTH, WIDTH, aggr) for key in data.edge_types})


def with_ids(data):
    data["device"].node_id = torch.arange(data["device"].num_nodes)
    return data


def with_weights(data):
    for number, store in enumerate(data.edge_stores):
        store.edge_weight = 0.1 * number + torch.linspace(0.2, 0.6, store.num_edges)
    return data


def joined(data):
    return data.to_homogeneous()


def to_hetero(data):
    model = gnn.to_hetero(gnn.GraphSAGE((-1, -1), WIDTH, 2, 2), data.metadata())
    model(data.x_dict, data.edge_index_dict)
    return model


MODELS = {
    "to_hetero": (to_hetero, None),
    "max, all types' scores": (lambda data: Stack(data, lambda: sage(data, "max"), only=None), None),
    "hgt": (lambda data: Stack(data, lambda: gnn.HGTConv(WIDTH, WIDTH, data.metadata(), heads=2)), None),
    "han": (lambda data: Stack(data, lambda: gnn.HANConv(WIDTH, WIDTH, data.metadata(), heads=2)), None),
    "rgcn": (Relational, None),
    "fast rgcn, on a Data": (lambda data: Relational(data, gnn.FastRGCNConv), joined),
    "embeddings": (OnData, with_ids),
    "weights": (Weighted, with_weights),
}
"""From a name to the model, and to what it needs done to the data."""


@cache
def untrained(name):
    torch.manual_seed(0)
    make, prepare = MODELS[name]
    return make(shop()).eval(), shop() if prepare is None else prepare(shop())


@cache
def trained():
    torch.manual_seed(0)
    model = to_hetero(data := shop())
    optimiser, users = torch.optim.Adam(model.parameters(), 0.03, weight_decay=0.02), data["user"]
    for _ in range(25):
        optimiser.zero_grad()
        scores = model(data.x_dict, data.edge_index_dict)["user"]
        nn.functional.cross_entropy(scores[users.train_mask], users.y[users.train_mask]).backward()
        optimiser.step()
    return model.eval(), data


def own_pass(model, data):
    """The users' scores, as the model's owner gets them."""
    if isinstance(model, Relational):
        data = data if "edge_type" in data else joined(data.clone())
        return model(data.x, data.edge_index, data.edge_type)[data.node_type == 1]
    if isinstance(model, OnData):
        return model(data)
    output = model(
        data.x_dict, data.edge_index_dict, *[data.edge_weight_dict for _ in "w" if isinstance(model, Weighted)]
    )
    return output["user"] if isinstance(output, dict) else output


def random_injection(graph, node_types, rng):
    """Links of every type: from fake nodes, among them, and between real ones."""
    kinds = rng.choice(node_types, 6)
    rows = graph.rows(np.array([rng.choice(graph.nodes_of(int(kind))) for kind in kinds]))
    for row, kind in zip(rows, kinds, strict=True):
        own = row[: graph.types.nodes[kind].width]
        own += torch.from_numpy(rng.normal(size=len(own))).float()
    every, links = np.concatenate([graph.node_type, kinds]), set()
    for link, ends in graph.types.links.items():
        for real_share in (0.02, 0.02, 1):
            chances = [
                np.where(np.arange(len(every)) < graph.num_nodes, real_share, 1) * (every == end) for end in ends
            ]
            source, target = (int(rng.choice(len(every), p=each / each.sum())) for each in chances)
            links |= {(source, target, *link)} if source != target else set()
    edges, relations = torch.tensor(sorted(links)).T.split(2)
    return Injection(rows, edges, relations=relations, names=graph.types.names)
