"""The built-in models: stacks of PyG layers, or of defended ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, starmap
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout
from torch_geometric.nn import APPNP, GATConv, GCNConv, MessagePassing

from gatecrash.core.errors import InputError, require_choice, require_count
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.threat import Threat
from gatecrash.models.zoo.blocks import Block
from gatecrash.models.zoo.defended import (
    DefendedConv,
    GaussianConv,
    GuardConv,
    Noise,
    SoftMedianConv,
    in_stages,
    staged_forward,
)
from gatecrash.models.zoo.edge_list import MOST_EDGES, EdgeList
from gatecrash.models.zoo.layers import NonLocalHead, ProjectFirstGINConv, ProjectFirstSAGEConv, ProjectFirstSGConv
from gatecrash.models.zoo.pruning import kept_edges
from gatecrash.models.zoo.relational import Mean, RelationalConv, TypeEncoder, mean_over
from gatecrash.models.zoo.schema import Schema

TYPED = "rgcn"
"""The kind that tells types apart. The others see a node's type as a feature, and all relations as one."""
GAT_HEADS = 8
APPNP_HOPS = 10
APPNP_RESTART = 0.1

Widths = list[tuple[int, int]]
"""Each layer's inputs and outputs."""


def _each(layer: Callable[[int, int], nn.Module]) -> Callable[[Widths], list[nn.Module]]:
    return lambda widths: list(starmap(layer, widths))


def _gat(widths: Widths) -> list[nn.Module]:
    hidden = [GATConv(inputs, outputs // GAT_HEADS, heads=GAT_HEADS) for inputs, outputs in widths[:-1]]
    return [*hidden, GATConv(*widths[-1])]


def _gin_layer(inputs: int, outputs: int) -> nn.Module:
    # Sums grow with the degree, and a hub's would swamp training without the norm.
    inner = max(outputs, min(inputs, Architecture.hidden))
    network = nn.Sequential(nn.Linear(inputs, inner), nn.LayerNorm(inner), nn.ReLU(), nn.Linear(inner, outputs))
    return ProjectFirstGINConv(network)


LAYERS: dict[str, Callable[[Widths], list[nn.Module]]] = {
    "gcn": _each(GCNConv),
    "gat": _gat,
    "sage": _each(ProjectFirstSAGEConv),
    "gin": _each(_gin_layer),
    "sgc": lambda widths: [ProjectFirstSGConv(widths[0][0], widths[-1][1], K=len(widths))],
    "appnp": lambda widths: [*starmap(nn.Linear, widths), APPNP(APPNP_HOPS, APPNP_RESTART)],
    "mlp": _each(nn.Linear),
    "nlgcn": _each(GCNConv),
    "gcn-ln": _each(GCNConv),
    "gcn-pruned": _each(GCNConv),
    "gnnguard": _each(GuardConv),
    "robust-gcn": _each(GaussianConv),
    "soft-median": _each(SoftMedianConv),
    TYPED: _each(RelationalConv),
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
    types: int = 1
    relations: int = 1

    def __post_init__(self) -> None:
        require_choice("model", self.kind, LAYERS)
        for name in ("features", "classes", "hidden", "layers", "types", "relations"):
            require_count(name, getattr(self, name))
        if self.kind == "gat" and self.hidden % GAT_HEADS:
            raise InputError(f"A gat has {GAT_HEADS} heads, so hidden must be a multiple of that, not {self.hidden}.")
        if not 0 <= self.dropout < 1:
            raise InputError(f"dropout must be at least 0 and under 1, not {self.dropout}.")


def type_counts(graph: Graph) -> tuple[int, int]:
    return (len(graph.types.nodes), len(graph.types.relations)) if graph.types else (1, 1)


def suited(kind: str, graph: Graph) -> str:
    """The kind that stands for a user's model on this graph."""
    return TYPED if graph.has_schema else kind


@dataclass(frozen=True)
class Method:
    """How a model was trained, as arguments of `gatecrash.train`, so that poisoning can train it alike."""

    recipe: str = "default"
    adversarial: bool | str = False
    inductive: bool = False
    threat: dict[str, Any] | None = None
    """The fields of the `Threat` that it was trained against, as JSON holds them."""

    @property
    def arguments(self) -> dict[str, Any]:
        try:
            return vars(self) | {"threat": None if self.threat is None else Threat(**self.threat)}
        except TypeError as error:
            raise InputError(f"The model's threat cannot be read: {error}.") from error


class BuiltinModel(nn.Module):
    """Layers of one kind with ReLU and dropout between them. Takes features in the user's units; returns logits."""

    centre: Tensor
    scale: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.schema = Schema()
        self.method = Method()
        self.trained_on: str | None = None
        widths = [architecture.features, *[architecture.hidden] * (architecture.layers - 1), architecture.classes]
        self.encoder, layers = None, LAYERS[architecture.kind]
        if architecture.kind == TYPED:
            self.encoder = TypeEncoder(architecture.types, architecture.features, architecture.hidden)
            widths[0], layers = architecture.hidden, _each(partial(RelationalConv, relations=architecture.relations))
        self.convs = nn.ModuleList(layers(list(pairwise(widths))))
        self.norms = nn.ModuleList(map(nn.LayerNorm, widths[1:-1] if architecture.kind == "gcn-ln" else []))
        self.head = NonLocalHead(architecture.classes) if architecture.kind == "nlgcn" else None
        if architecture.standardised:
            shape = [architecture.types] * (architecture.types > 1) + [architecture.features]
            self.register_buffer("centre", torch.zeros(shape))
            self.register_buffer("scale", torch.ones(shape))

    @property
    def is_plain_chain(self) -> bool:
        """Its layers are known ones, pass messages along the given edges, and read only the layer before."""
        return self.head is None and self.encoder is None and self.hops > 0 and not self.is_defended

    @property
    def is_defended(self) -> bool:
        """What an edge carries depends on the rows at its ends, in a way that no known layer covers."""
        return self.prunes or isinstance(self.convs[0], DefendedConv)

    @property
    def prunes(self) -> bool:
        """It drops the edges between unlike raw features before its first layer."""
        return self.architecture.kind == "gcn-pruned"

    @property
    def guards(self) -> bool:
        """Its layers weigh edges by cosines, the first by those of the raw features, and read no degrees."""
        return isinstance(self.convs[0], GuardConv)

    @property
    def hops(self) -> int:
        """How far its layers pass messages."""
        return sum(getattr(conv, "K", 1) for conv in self.convs if not isinstance(conv, nn.Linear))

    def marks(self, x: Tensor) -> Tensor | None:
        """The rows' types, one-hot, if it tells several apart."""
        return x[:, -self.architecture.types :].detach() if self.architecture.types > 1 else None

    def standardise(self, x: Tensor) -> Tensor:
        if not self.architecture.standardised:
            return x
        if (marks := self.marks(x)) is None:
            return (x - self.centre).div_(self.scale)
        return (x - marks @ self.centre) / (marks @ self.scale)

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor | None = None) -> Tensor:
        if self.encoder is not None:
            return self._relational_forward(x, mean_over(edge_index, edge_type, self.architecture.relations))
        if self.prunes:
            edge_index = edge_index[:, kept_edges(x, edge_index)]
        elif self.is_defended:
            is_few = edge_index.shape[1] <= MOST_EDGES and not isinstance(self.convs[0], SoftMedianConv)
            return self._defended_forward(x, EdgeList(edge_index, x) if is_few else Block.whole(edge_index, x))
        x = self.standardise(x)
        for depth, conv in enumerate(self.convs):
            if depth and self.norms:
                x = self.norms[depth - 1](x)
            if not isinstance(conv, APPNP):
                x = dropout(x.relu() if depth else x, self.architecture.dropout, self.training)
            x = conv(x, edge_index) if isinstance(conv, MessagePassing) else conv(x)
        return x if self.head is None else self.head(x)

    def _relational_forward(self, x: Tensor, mean: Mean) -> Tensor:
        assert self.encoder is not None
        drop = partial(dropout, p=self.architecture.dropout, training=self.training)
        x = self.encoder(drop(self.standardise(x)), self.marks(x))
        for depth, conv in enumerate(self.convs):
            x = conv(drop(x.relu()) if depth else x, mean)
        return x

    def _defended_forward(self, x: Tensor, block: Block | EdgeList) -> Tensor:
        filtered = [block.cosines(x) if self.guards else None, *[None] * (self.hops - 1)]
        drop = partial(dropout, p=self.architecture.dropout, training=self.training)
        noise = Noise(drop, torch.randn_like) if self.training else None
        return staged_forward(in_stages(self.convs), drop(self.standardise(x)), [block] * self.hops, filtered, noise)
