"""The default `white-box` audit of a two-layer `TransformerConv` on the generated graph of 170,000 nodes.

OMP_NUM_THREADS=1 python benchmarks/own_model_scale.py CACHE
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import graphs
import numpy as np
import torch
from common import print_table, run_command
from torch import Tensor, nn
from torch_geometric.nn import TransformerConv
from torch_geometric.utils import k_hop_subgraph

import gatecrash

STEPS, NODES_PER_STEP = 600, 128


class Transformer(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = TransformerConv(features, 16, heads=4), TransformerConv(64, classes)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.second(self.first(x, edge_index).relu(), edge_index)


def train(store: Path, weights: Path) -> None:
    graph, rng = gatecrash.load(store), np.random.default_rng(0)
    torch.manual_seed(0)
    model = Transformer(graph.num_features, graph.num_classes)
    optimiser = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for _ in range(STEPS):
        nodes = torch.from_numpy(rng.choice(graph.train, NODES_PER_STEP, replace=False))
        field, edges, places, _ = k_hop_subgraph(nodes, 2, graph.edge_index, True, graph.num_nodes, directed=True)
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(graph.x[field], edges)[places], graph.y[nodes]).backward()
        optimiser.step()
        schedule.step()
    torch.save(model.state_dict(), weights)


def row(cache: Path) -> list[str]:
    store, weights = cache / "170k-x1", cache / "170k-transformer.pt"
    if not weights.exists():
        # A child's peak memory starts from its parent's, so this process must never hold a graph.
        subprocess.run([sys.executable, __file__, cache, weights], check=True)
    folder = Path(tempfile.mkdtemp(prefix="transformer-", dir=cache))
    os.chdir(Path(__file__).parent)
    model = ["--model", f"{Path(__file__).stem}:Transformer", "--weights", weights]
    seconds, memory = run_command("audit", store, *model, "--access", "white-box", "--out", folder)
    result = gatecrash.load_result(folder)
    threat, accuracy = result.setting.threat, f"{result.clean_accuracy:.1%} → {result.robust_accuracy:.1%}"
    return [
        f"{threat.nodes:,} / {threat.edges:,}",
        str(result.runs[0].engine),
        accuracy,
        f"{seconds:.0f}",
        f"{memory:.1f}",
    ]


if __name__ == "__main__":
    cache = Path(sys.argv[1]).resolve()
    if sys.argv[2:]:
        train(graphs.store(cache, "170k"), Path(sys.argv[2]))
    else:
        print_table(["Fake nodes / edges", "Way", "Accuracy", "Seconds", "GB"], [row(cache)])
