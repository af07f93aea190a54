"""IMDB's two typed graphs, and typed models of the kinds that users bring. `GATECRASH_DATA` holds the files."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric import nn as gnn
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToSparseTensor

import gatecrash

FILES = {"imdb": ("imdb", "genre"), "imdb5k": ("imdb5k.mat", None)}
"""Each graph's file and label."""
HIDDEN, EPOCHS = 32, 40


@cache
def graph(name: str) -> gatecrash.Graph:
    file, label = FILES[name]
    # The models below are trained on the split that the reader makes.
    return replace(gatecrash.load(Path(os.environ["GATECRASH_DATA"], file), label=label), split_is_made_up=False)


class Hgt(nn.Module):
    def __init__(self, data: HeteroData, classes: int, hidden: int) -> None:
        super().__init__()
        self.encoders = nn.ModuleDict({name: nn.Linear(x.shape[1], hidden) for name, x in data.x_dict.items()})
        self.layers = nn.ModuleList(gnn.HGTConv(hidden, hidden, data.metadata(), heads=2) for _ in range(2))
        self.head, (self.labelled,) = nn.Linear(hidden, classes), data.y_dict

    def forward(self, x_dict: dict[str, Tensor], edge_index_dict: dict[Any, Tensor]) -> Tensor:
        h = {name: self.encoders[name](x).relu() for name, x in x_dict.items()}
        for layer in self.layers:
            h = layer(h, edge_index_dict)
        return self.head(h[self.labelled])


class Rgcn(nn.Module):
    def __init__(self, data: HeteroData, classes: int, hidden: int) -> None:
        super().__init__()
        self.encoder = nn.Linear(max(x.shape[1] for x in data.x_dict.values()), hidden)
        self.first, self.second = (gnn.RGCNConv(hidden, width, len(data.edge_types)) for width in (hidden, classes))

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        return self.second(self.first(self.encoder(x), edge_index, edge_type).relu(), edge_index, edge_type)


def sage(data: HeteroData, classes: int, hidden: int) -> nn.Module:
    model = gnn.to_hetero(gnn.GraphSAGE((-1, -1), hidden, 2, classes, dropout=0.5), data.metadata())
    model({name: x[:1] for name, x in data.x_dict.items()}, {key: torch.zeros(2, 1).long() for key in data.edge_types})
    return model


MODELS: dict[str, Callable[[HeteroData, int, int], nn.Module]] = {"sage": sage, "hgt": Hgt, "rgcn": Rgcn}


def trained(folder: Path, graph_name: str, model_name: str) -> nn.Module:
    """With the best epoch on the validation nodes. The weights are kept in the folder."""
    loaded, path = graph(graph_name), folder / f"{graph_name}-{model_name}.pt"
    torch.manual_seed(0)
    model = MODELS[model_name](loaded.to_data(), loaded.num_classes, HIDDEN)
    if not path.exists():
        torch.save(_best_weights(model, loaded), path)
    model.load_state_dict(torch.load(path))
    return model.eval()


def _best_weights(model: nn.Module, loaded: gatecrash.Graph) -> dict[str, Tensor]:
    data = loaded.to_data()
    (labelled,), inputs = data.y_dict, (data.x_dict, data.edge_index_dict)
    if isinstance(model, Rgcn):
        inputs = loaded.x[:, : loaded.types.width], loaded.edge_index, loaded.edge_type
    elif not isinstance(model, Hgt):
        # GraphSAGE would otherwise copy a whole row of words for every edge.
        inputs = data.x_dict, ToSparseTensor(layout=torch.sparse_csr)(data).adj_t_dict

    def scores() -> Tensor:
        output = model(*inputs)
        return output[labelled] if isinstance(output, dict) else output

    optimiser, best = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4), (-1.0, {})
    for epoch in range(EPOCHS):
        optimiser.zero_grad()
        model.train()
        nn.functional.cross_entropy(scores()[loaded.train], loaded.y[loaded.train]).backward()
        optimiser.step()
        if epoch % 5 == 4:
            model.eval()
            with torch.no_grad():
                right = float((scores()[loaded.val].argmax(1) == loaded.y[loaded.val]).float().mean())
            best = max(best, (right, {k: v.clone() for k, v in model.state_dict().items()}), key=lambda pair: pair[0])
    return best[1]
