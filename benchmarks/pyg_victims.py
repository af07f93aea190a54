"""Plain PyG modules, trained as a user would. They share nothing with the library's surrogates."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from common import write_whole
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch_geometric.nn import GATConv, GCNConv, SAGEConv

import gatecrash

HIDDEN, HEADS, EPOCHS, WEIGHT_DECAY = 64, 8, 200, 5e-4


class TwoLayers(nn.Module):
    def __init__(self, before: nn.Module, first: nn.Module, between: nn.Module, last: nn.Module) -> None:
        super().__init__()
        self.before, self.first, self.between, self.last = before, first, between, last

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.last(self.between(self.first(self.before(x), edge_index)), edge_index)


def convolutional(layer: type[nn.Module], features: int, classes: int) -> nn.Module:
    between = nn.Sequential(nn.ReLU(), nn.Dropout(0.5))
    return TwoLayers(nn.Identity(), layer(features, HIDDEN), between, layer(HIDDEN, classes))


def attentive(features: int, classes: int) -> nn.Module:
    """As in PyG's example for Cora."""
    return TwoLayers(
        nn.Dropout(0.6),
        GATConv(features, HIDDEN // HEADS, HEADS, dropout=0.6),
        nn.Sequential(nn.ELU(), nn.Dropout(0.6)),
        GATConv(HIDDEN, classes, concat=False, dropout=0.6),
    )


class Recipe(NamedTuple):
    make: Callable[[int, int], nn.Module]
    rate: float


RECIPES = {
    "PyG GCN": Recipe(partial(convolutional, GCNConv), 0.01),
    "PyG GraphSAGE": Recipe(partial(convolutional, SAGEConv), 0.01),
    "PyG GAT": Recipe(attentive, 0.005),
}


def trained(name: str, graph: gatecrash.Graph, seed: int, path: Path) -> nn.Module:
    """At its last epoch. The weights are kept in the file."""
    torch.manual_seed(seed)
    model = RECIPES[name].make(graph.num_features, graph.num_classes)
    if not path.exists():
        optimiser = torch.optim.Adam(model.parameters(), RECIPES[name].rate, weight_decay=WEIGHT_DECAY)
        for _ in range(EPOCHS):
            optimiser.zero_grad()
            cross_entropy(model(graph.x, graph.edge_index)[graph.train], graph.y[graph.train]).backward()
            optimiser.step()
        write_whole(path, safetensors.torch.save(model.state_dict()))
    model.load_state_dict(safetensors.torch.load_file(path))
    return model.eval()
