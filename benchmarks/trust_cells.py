"""The cells of `trust.py`: each is a graph, a trained model and a goal, and is named `GRAPH:MODEL`."""

import os
from pathlib import Path

import numpy as np
import robust
import torch
import typed_users
import users
from torch import Tensor, nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import ToUndirected
from torch_geometric.utils import scatter, to_undirected

import gatecrash
from gatecrash.core.graph.from_pyg import as_graph

HELD_OUT = (
    *(f"{graph}:{model}" for graph in ("sichuan", "facebook", "chameleon") for model in users.MODELS),
    *("facebook:rung", "facebook:egnnguard", "bitcoin:edge-values", "generated-payments-1:typed-sage"),
)
TUNED_ON = (
    *(f"{graph}:{model}" for graph in ("tolokers", "reddit", "cora") for model in users.MODELS),
    *("cora:rung", "cora:egnnguard", "cora-generated-values:edge-values", "generated-payments-0:typed-sage"),
)
ROBUST = {"rung": "reweighted", "egnnguard": "guarded"}
"""Their names in `robust.py`."""
PAYERS, SHOPS, PAYMENTS = 800, 80, 2400


def built(cell: str) -> tuple[Data | HeteroData, nn.Module, gatecrash.Goal]:
    graph, kind = cell.split(":")
    if kind == "typed-sage":
        data = generated_payments(seed=int(graph.rpartition("-")[2]))
        torch.manual_seed(0)
        model = typed_users.sage(data, 2, users.HIDDEN)
        users.fitted(model, lambda: model(data.x_dict, data.edge_index_dict)["user"], data["user"])
        return data, model, users.goal(data["user"])
    if kind == "edge-values":
        data = bitcoin() if graph == "bitcoin" else with_generated_values(users.sample(graph.partition("-")[0]))
        torch.manual_seed(0)
        model = EdgeGated(data)
        users.fitted(model, lambda: model(data.x, data.edge_index, data.edge_attr), data)
        return data, model, users.goal(data)
    data = users.sample(graph)
    model = robust.victim(ROBUST[kind], as_graph(data), 0) if kind in ROBUST else users.trained(graph, kind)
    return data, model, users.goal(data)


class EdgeGated(nn.Module):
    """Two layers of means, in which an edge's values gate its message and add to it."""

    def __init__(self, data: Data) -> None:
        super().__init__()
        self.encoder, self.head = (
            nn.Linear(data.num_features, users.HIDDEN),
            nn.Linear(users.HIDDEN, int(data.y.max()) + 1),
        )
        self.gates, self.shifts = (
            nn.ModuleList(nn.Linear(data.num_edge_features, users.HIDDEN) for _ in range(2)) for _ in range(2)
        )
        self.updates = nn.ModuleList(nn.Linear(2 * users.HIDDEN, users.HIDDEN) for _ in range(2))

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor) -> Tensor:
        hidden, (senders, receivers) = self.encoder(x).relu(), edge_index
        for gate, shift, update in zip(self.gates, self.shifts, self.updates, strict=True):
            messages = gate(edge_attr).sigmoid() * hidden.index_select(0, senders) + shift(edge_attr)
            hidden = update(torch.cat([hidden, scatter(messages, receivers, 0, len(x), "mean")], dim=1)).relu()
        return self.head(hidden)


def bitcoin() -> Data:
    """Bitcoin OTC's one-way ratings, each with its score and its date.

    A random half are the edges. The other half give the rows and the labels, so that no edge is part of a label: a
    trader is distrusted whose ratings there sum to less than zero. Traders who have none there are left out.
    """
    table = torch.from_numpy(np.loadtxt(Path(os.environ["GATECRASH_DATA"], "bitcoin-otc.csv.gz"), delimiter=","))
    ends, values = table[:, :2].T.long(), ((table[:, 2:] - table[:, 2:].mean(0)) / table[:, 2:].std(0)).float()
    rng, size = np.random.default_rng(0), int(ends.max()) + 1
    is_edge = torch.from_numpy(rng.random(len(table)) < 0.5)
    raters, rated = ends[:, ~is_edge]
    activity = torch.stack([each.bincount(minlength=size) for each in (raters, rated)], dim=1).log1p()
    x = torch.cat([activity, scatter(values[~is_edge], raters, 0, size, "mean")], dim=1)
    y = (scatter(table[~is_edge, 2], rated, 0, size) < 0).long()
    data = Data(x, ends[:, is_edge], values[is_edge], y).subgraph(rated.unique())
    users.split(data, rng)
    return data


def with_generated_values(data: Data) -> Data:
    """Each link gets a strength, which is higher within a class, and an age, which says nothing."""
    links, rng = data.edge_index[:, data.edge_index[0] < data.edge_index[1]], np.random.default_rng(0)
    is_within = (data.y[links[0]] == data.y[links[1]]).numpy()
    values = torch.from_numpy(np.stack([rng.normal(2.0 * is_within - 1), rng.random(len(is_within))], axis=1)).float()
    data = data.clone()
    data.edge_index, data.edge_attr = to_undirected(links, values)
    return data


def generated_payments(seed: int) -> HeteroData:
    """Every payment has one user and one shop. Fraudsters mostly pay at shady shops."""
    rng, data = np.random.default_rng(seed), HeteroData()
    is_fraud, is_shady = rng.random(PAYERS) < 0.42, np.arange(SHOPS) < SHOPS // 2
    payers = np.concatenate([np.arange(PAYERS), rng.integers(PAYERS, size=PAYMENTS - PAYERS)])
    at_shady = is_fraud[payers] ^ (rng.random(PAYMENTS) < 0.15)
    shops = rng.integers(SHOPS // 2, size=PAYMENTS) + SHOPS // 2 * ~at_shady
    for name, shifts, width in (("user", 0.4 * is_fraud, 4), ("shop", is_shady, 6), ("payment", 0.2 * at_shady, 2)):
        data[name].x = torch.from_numpy(rng.normal(shifts[:, None], size=(len(shifts), width))).float()
    for relation, name, partners in (("by", "user", payers), ("at", "shop", shops)):
        data["payment", relation, name].edge_index = torch.from_numpy(np.stack([np.arange(PAYMENTS), partners]))
    data["user"].y = torch.from_numpy(is_fraud).long()
    users.split(data["user"], rng)
    return ToUndirected()(data)
