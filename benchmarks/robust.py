"""The audit against models that discount or drop a fake node's edges, on Cora under `box` at 200 / 500.

python benchmarks/robust.py [--efforts quick standard] [--seeds 0 1] [--models reweighted guarded soft-median]
"""

import argparse
import copy
import time
from collections.abc import Iterator

import torch
from common import print_table
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, normalize
from torch_geometric.utils import scatter

import gatecrash
from gatecrash.core.graph.graph import Graph

THREAT = gatecrash.Threat(200, 500, features="box")
HIDDEN, EPOCHS = 64, 60


class Reweighted(nn.Module):
    """Like RUNG (Hou et al. 2024): an MLP's logits are smoothed over edges whose weights fall to 0 with distance."""

    rate, hops, cutoff, anchor = 0.05, 10, 6.0, 0.1

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(features, HIDDEN), nn.ReLU(), nn.Dropout(), nn.Linear(HIDDEN, classes))

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        source, sink = edge_index
        degrees = 1 + scatter(x.new_ones(len(sink), 1), sink, dim_size=len(x))
        own = logits = self.mlp(x)
        for _ in range(self.hops):
            scaled = logits * degrees.rsqrt()
            gaps = (scaled[source] - scaled[sink]).detach().norm(dim=1, keepdim=True)
            weights = ((gaps + 0.01).rsqrt() - 1 / self.cutoff).relu() / 2
            pull = scatter(weights * scaled[source], sink, dim_size=len(x)) * degrees.rsqrt()
            logits = (pull + self.anchor * own) / (scatter(weights, sink, dim_size=len(x)) / degrees + self.anchor)
        return logits


class Guarded(nn.Module):
    """Like EGNNGuard (Chen et al. 2022): each layer weighs edges by their ends' cosine, and drops those under 0.1."""

    rate, least = 0.01, 0.1

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(features, HIDDEN), nn.LayerNorm(HIDDEN), nn.Linear(HIDDEN, classes)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        hidden = self.norm(self.guarded(self.first, x, edge_index)).relu()
        return self.guarded(self.last, dropout(hidden, training=self.training), edge_index)

    def guarded(self, layer: nn.Linear, x: Tensor, edge_index: Tensor) -> Tensor:
        (source, sink), directions = edge_index, normalize(x.detach())
        cosines = (directions[source] * directions[sink]).sum(1, keepdim=True)
        weights = cosines.exp() * (cosines >= self.least)
        scale = (1 + scatter(weights, sink, dim_size=len(x))).rsqrt()
        rows = scale * layer(x)
        return scale * (rows + scatter(weights * rows[source], sink, dim_size=len(x)))


MODELS = {"reweighted": Reweighted, "guarded": Guarded}


def victim(name: str, graph: Graph, seed: int) -> nn.Module:
    """The epoch that does best on the validation nodes."""
    if name not in MODELS:
        return gatecrash.train(name, graph, seed)
    torch.manual_seed(seed)
    model = best = MODELS[name](graph.num_features, graph.num_classes)
    optimiser, most = torch.optim.Adam(model.parameters(), model.rate, weight_decay=5e-4), 0
    for _ in range(EPOCHS):
        optimiser.zero_grad()
        cross_entropy(model.train()(graph.x, graph.edge_index)[graph.train], graph.y[graph.train]).backward()
        optimiser.step()
        with torch.no_grad():
            right = int((model.eval()(graph.x, graph.edge_index).argmax(1) == graph.y)[graph.val].sum())
        if right > most:
            best, most = copy.deepcopy(model), right
    return best


def rows(models: list[str], seeds: list[int], efforts: list[str]) -> Iterator[list[object]]:
    graph = gatecrash.load("cora")
    for name in models:
        for seed in seeds:
            model = victim(name, graph, seed)
            for effort in efforts:
                started = time.process_time()
                result = gatecrash.audit(model, graph, THREAT, effort=effort, seed=seed)
                figures = (f"{100 * accuracy:.1f}" for accuracy in (result.clean_accuracy, result.robust_accuracy))
                yield [name, seed, effort, *figures, result.strongest.attack, f"{time.process_time() - started:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=[*MODELS, "soft-median"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--efforts", nargs="+", default=["quick", "standard"])
    print_table(["Model", "Seed", "Effort", "Clean", "Attacked", "By", "CPU s"], rows(**vars(parser.parse_args())))
