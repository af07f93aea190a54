"""The built-in models: stacks of PyG layers."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, linear
from torch_geometric.nn import GATConv, GCNConv, SAGEConv

from gatecrash.core.errors import InputError, require_choice, require_count
from gatecrash.models.schema import Schema

GAT_HEADS = 8


class ProjectFirstSAGEConv(SAGEConv):
    """`SAGEConv`'s function and weights, but it averages projected rows, which are far narrower."""

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        messages = linear(x, self.lin_l.weight)
        return self.propagate(edge_index, x=(messages, messages), size=None) + self.lin_l.bias + self.lin_r(x)


def _gat_layer(inputs: int, outputs: int, is_last: bool) -> nn.Module:
    heads = 1 if is_last else GAT_HEADS
    return GATConv(inputs, outputs // heads, heads=heads)


LAYERS: dict[str, Callable[[int, int, bool], nn.Module]] = {
    "gcn": lambda inputs, outputs, _: GCNConv(inputs, outputs),
    "gat": _gat_layer,
    "sage": lambda inputs, outputs, _: ProjectFirstSAGEConv(inputs, outputs),
}


@dataclass(frozen=True)
class Architecture:
    kind: str
    features: int
    classes: int
    hidden: int = 64
    layers: int = 2
    dropout: float = 0.5
    standardised: bool = False

    def __post_init__(self) -> None:
        require_choice("model", self.kind, LAYERS)
        for name in ("features", "classes", "hidden", "layers"):
            require_count(name, getattr(self, name))
        if self.kind == "gat" and self.hidden % GAT_HEADS:
            raise InputError(f"A gat has {GAT_HEADS} heads, so hidden must be a multiple of that, not {self.hidden}.")
        if not 0 <= self.dropout < 1:
            raise InputError(f"dropout must be at least 0 and under 1, not {self.dropout}.")


class BuiltinModel(nn.Module):
    """Layers of one kind with ReLU and dropout between them. Takes features in the user's units; returns logits."""

    centre: Tensor
    scale: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.schema = Schema()
        widths = [architecture.features, *[architecture.hidden] * (architecture.layers - 1), architecture.classes]
        self.convs = nn.ModuleList(
            LAYERS[architecture.kind](widths[i], widths[i + 1], i == architecture.layers - 1)
            for i in range(architecture.layers)
        )
        if architecture.standardised:
            self.register_buffer("centre", torch.zeros(architecture.features))
            self.register_buffer("scale", torch.ones(architecture.features))

    def standardise(self, x: Tensor) -> Tensor:
        return (x - self.centre).div_(self.scale) if self.architecture.standardised else x

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = self.standardise(x)
        for depth, conv in enumerate(self.convs):
            x = conv(dropout(x.relu() if depth else x, self.architecture.dropout, self.training), edge_index)
        return x
