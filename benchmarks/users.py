"""Samples of real graphs, and models of the kinds that users bring. `GATECRASH_DATA` holds the graphs' files."""

import io
import os
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import Tensor, nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data
from torch_geometric.data.storage import NodeStorage
from torch_geometric.utils import degree, scatter, to_undirected

import gatecrash

FILES = {
    "tolokers": ("tolokers.npz", 1500),
    "reddit": ("reddit.pt", 2000),
    "cora": ("linqs-cora", 2708),
    "sichuan": ("sichuan.zip", 1000),
    "facebook": ("facebook", 2500),
    "chameleon": ("chameleon_filtered.npz", 890),
}
"""Each graph's file, and the nodes of its sample."""
MOST_COLUMNS = 64
COMPONENTS = 24
MOST_TARGETS = 150
HIDDEN = 32
BUCKETS = 5


@cache
def sample(name: str) -> Data:
    """Well-linked nodes and rare classes are drawn more often. Bags of words become principal components."""
    file, size = FILES[name]
    path, rng = Path(os.environ["GATECRASH_DATA"], file), np.random.default_rng(0)
    data = _sichuan(path) if name == "sichuan" else gatecrash.load(path).to_data()
    weights = ((1 + data.edge_index[0].bincount(minlength=data.num_nodes)) / data.y.bincount()[data.y]).sqrt().double()
    kept = np.sort(rng.choice(data.num_nodes, size, replace=False, p=(weights / weights.sum()).numpy()))
    data = Data(data.x, data.edge_index, y=data.y).subgraph(torch.from_numpy(kept))
    x = data.x.double().numpy()
    x = PCA(COMPONENTS, random_state=0).fit_transform(x) if x.shape[1] > MOST_COLUMNS else x
    data.x = torch.from_numpy((x - x.mean(0)) / np.where(x.std(0) > 0, x.std(0), 1)).float()
    split(data, rng)
    return data


def split(nodes: Data | NodeStorage, rng: np.random.Generator) -> None:
    draw = torch.from_numpy(rng.random(len(nodes.y)))
    nodes.train_mask, nodes.val_mask, nodes.test_mask = draw < 0.4, (draw >= 0.4) & (draw < 0.5), draw >= 0.5


def goal(data: Data | NodeStorage) -> gatecrash.Goal:
    """With two classes, to pass the rarer one's test nodes off as the other. With more, any error."""
    is_binary, rare = data.y.max() == 1, int(data.y.bincount().argmin())
    nodes = np.flatnonzero(data.test_mask & ((data.y == rare) | ~is_binary))
    return gatecrash.Goal(np.random.default_rng(0).permutation(nodes)[:MOST_TARGETS], 1 - rare if is_binary else None)


def _sichuan(path: Path) -> Data:
    with zipfile.ZipFile(path) as archive:
        table = np.genfromtxt(archive.open("all_feat_with_label.csv"), delimiter=",", skip_header=1)[:, 1:]
        edges = np.stack(sparse.load_npz(io.BytesIO(archive.read("node_adj_sparse.npz"))).nonzero())
    table = np.where(np.isnan(table), np.nanmedian(table, axis=0), table)
    edge_index = to_undirected(torch.from_numpy(edges[:, edges[0] != edges[1]]).long())
    return Data(torch.from_numpy(table[:, :-1]).float(), edge_index, y=torch.from_numpy(table[:, -1]).long())


class Bucketed(nn.Module):
    """A GCN that sees only which quantile of its column each value is in."""

    def __init__(self, x: Tensor, classes: int) -> None:
        super().__init__()
        self.register_buffer("cuts", x.quantile(torch.arange(1, BUCKETS) / BUCKETS, dim=0).T.contiguous())
        self.net = gnn.GCN(x.shape[1], HIDDEN, 2, classes)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.net((x[..., None] > self.cuts).sum(2) - (BUCKETS - 1) / 2, edge_index)


class Trees(nn.Module):
    """Boosted trees on a node's row and the mean of its neighbours'."""

    def __init__(self, data: Data) -> None:
        super().__init__()
        rounds = 40 // (1 if data.y.max() == 1 else 4)
        self.trees = HistGradientBoostingClassifier(
            learning_rate=0.2, max_iter=rounds, max_depth=4, class_weight="balanced", random_state=0
        )
        self.trees.fit(self.columns(data.x, data.edge_index)[data.train_mask], data.y[data.train_mask])

    def columns(self, x: Tensor, edge_index: Tensor) -> np.ndarray:
        means = scatter(x.index_select(0, edge_index[0]), edge_index[1], 0, len(x), "mean")
        return torch.cat([x, means], dim=1).numpy(force=True)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return torch.from_numpy(self.trees.predict_proba(self.columns(x, edge_index)))


def with_means(data: Data) -> Data:
    """Each node's row, the mean of its neighbours' and the logarithm of its degree."""
    senders, receivers = data.edge_index
    means = scatter(data.x.index_select(0, senders), receivers, 0, len(data.x), "mean")
    data.x = torch.cat([data.x, means, degree(receivers, len(data.x)).log1p()[:, None]], dim=1)
    return data


def pipeline(data: Data) -> gatecrash.Pipeline:
    trees = HistGradientBoostingClassifier(
        learning_rate=0.2,
        max_iter=40 if data.y.max() == 1 else 10,
        max_depth=4,
        class_weight="balanced",
        random_state=0,
    )
    trees.fit(with_means(data.clone()).x[data.train_mask], data.y[data.train_mask])
    return gatecrash.Pipeline(trees, with_means)


NETWORKS: dict[str, Callable[[Tensor, int], nn.Module]] = {
    "gcn": lambda x, classes: gnn.GCN(x.shape[1], HIDDEN, 2, classes, dropout=0.5),
    "sage-bn": lambda x, classes: gnn.GraphSAGE(x.shape[1], HIDDEN, 2, classes, dropout=0.5, norm="batch_norm"),
    "max": lambda x, classes: gnn.GraphSAGE(x.shape[1], HIDDEN // 2, 2, classes, dropout=0.5, aggr="max"),
    "attention": lambda x, classes: gnn.GAT(x.shape[1], HIDDEN, 2, classes, heads=2),
    "bucketed": Bucketed,
}
MODELS = (*NETWORKS, "trees")


@cache
def trained(graph: str, model: str) -> nn.Module:
    data = sample(graph)
    if model == "pipeline":
        return pipeline(data)
    if model == "trees":
        return Trees(data).eval()
    torch.manual_seed(0)
    network = NETWORKS[model](data.x, int(data.y.max()) + 1)
    return fitted(network, lambda: network(data.x, data.edge_index), data)


def fitted(network: nn.Module, forward: Callable[[], Tensor], nodes: Data | NodeStorage) -> nn.Module:
    """`forward` scores the `nodes`. Each class weighs the same."""
    labels, optimiser = nodes.y[nodes.train_mask], torch.optim.Adam(network.parameters(), 0.01, weight_decay=5e-4)
    for _ in range(100):
        optimiser.zero_grad()
        scores = forward()[nodes.train_mask]
        nn.functional.cross_entropy(scores, labels, weight=1 / labels.bincount().float()).backward()
        optimiser.step()
    return network.eval()
