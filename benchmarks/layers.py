"""One feature step for several kinds of layer, against the same step on the whole graph.

Each has an encoder, two layers of 64 columns and a linear head, with random weights. The graphs are generated, and
every edge has one of three relations. The fake nodes link to random targets, which are 28% of the nodes.

    OMP_NUM_THREADS=1 python benchmarks/layers.py [20k | 170k] [LAYER ...]
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from common import print_table
from feature_step import HEADERS, box, compare
from torch import Tensor, nn
from torch_geometric.nn import GCN2Conv, HGTConv, PNAConv, ResGatedGraphConv, RGCNConv, SAGEConv, TransformerConv
from torch_geometric.utils import add_self_loops, degree

import gatecrash

WIDTH, HEADS = 64, 4
RELATIONS = [("node", name, "node") for name in "abc"]
SIZES = {"20k": (20_000, 142_000, 20, 100), "170k": (170_000, 1_205_000, 500, 12_500)}


class SparseProduct(nn.Linear):
    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        edges, _ = add_self_loops(edge_index, num_nodes=len(x))
        scale = degree(edges[1], len(x)).rsqrt()
        values = scale[edges[0]] * scale[edges[1]]
        matrix = torch.sparse_coo_tensor(edges.flip(0), values, (len(x), len(x)), check_invariants=False)
        return torch.sparse.mm(matrix, super().forward(x))


LAYERS: dict[str, Callable[[], nn.Module]] = {
    "SAGEConv": lambda: SAGEConv(WIDTH, WIDTH, aggr="max"),
    "GCN2Conv": lambda: GCN2Conv(WIDTH, alpha=0.1),
    "RGCNConv": lambda: RGCNConv(WIDTH, WIDTH, len(RELATIONS)),
    "sparse": lambda: SparseProduct(WIDTH, WIDTH),
    "TransformerConv": lambda: TransformerConv(WIDTH, WIDTH // HEADS, HEADS),
    "HGTConv": lambda: HGTConv(WIDTH, WIDTH, (["node"], RELATIONS), HEADS),
    "ResGatedGraphConv": lambda: ResGatedGraphConv(WIDTH, WIDTH),
    "PNAConv": lambda: PNAConv(WIDTH, WIDTH, ["mean", "max"], ["identity", "amplification"], torch.ones(30)),
}


class TwoLayers(nn.Module):
    def __init__(self, name: str, features: int, classes: int) -> None:
        super().__init__()
        self.encoder, self.head = nn.Linear(features, WIDTH), nn.Linear(WIDTH, classes)
        self.layers = nn.ModuleList(LAYERS[name]() for _ in range(2))

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor) -> Tensor:
        first = x = self.encoder(x).relu()
        for layer in self.layers:
            if isinstance(layer, HGTConv):
                typed = {
                    relation: edge_index[:, edge_attr[:, 0] == number] for number, relation in enumerate(RELATIONS)
                }
                x = layer({"node": x}, typed)["node"]
            elif isinstance(layer, RGCNConv):
                x = layer(x, edge_index, edge_attr[:, 0])
            else:
                x = layer(x, first, edge_index) if isinstance(layer, GCN2Conv) else layer(x, edge_index)
            x = x.relu()
        return self.head(x)


def rows(sizes: list[str], names: list[str]) -> Iterator[list[str]]:
    for nodes, edges, fakes, links in map(SIZES.get, sizes):
        graph = gatecrash.generate(nodes, edges, features=128, classes=40, binary=False)
        graph = replace(graph, edge_attr=graph.edge_index.sum(0)[:, None] % len(RELATIONS))
        targets = np.sort(np.random.default_rng(0).choice(graph.test, nodes * 48 // 170, replace=False))
        for name in names:
            torch.manual_seed(0)
            yield compare(graph, name, TwoLayers(name, 128, 40).eval(), box(fakes, links), targets)


if __name__ == "__main__":
    sizes, names = ([word for word in sys.argv[1:] if word in known] or list(known) for known in (SIZES, LAYERS))
    print_table(HEADERS, rows(sizes, names))
