"""PyG's layers that are weighted sums, each written as one `Sum` for each hop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize
from torch_geometric.nn import APPNP, MLP, GCNConv, GINConv, GraphConv, MessagePassing, SAGEConv, SGConv

from gatecrash.core.agreement import UnsupportedError
from gatecrash.core.arrays import Floats
from gatecrash.core.graph.in_edges import InEdges
from gatecrash.models.chunks.decomposition import LayerDecomposition, Summariser
from gatecrash.models.copies import private_copy

RowMap = Callable[[Tensor], Tensor]


@dataclass(frozen=True, eq=False)
class Sum(LayerDecomposition):
    """out_i = after(d_i^-p · Σ_j w_ij · d_j^-q · message_j + own_i + bias). A row's summary is the Σ.

    `before` gives a row's message, followed by its own term if it has one.
    """

    before: RowMap
    p: float
    q: float = 0
    adds_loops: bool = False
    has_own_term: bool = False
    bias: Tensor | None = None
    after: RowMap | None = None
    values_per_edge = 4

    def project(self, x: Tensor) -> Tensor:
        return self.before(x)

    def message(self, projected: Tensor) -> Tensor:
        return projected[..., : projected.shape[-1] // (1 + self.has_own_term)]

    def own_term(self, projected: Tensor) -> Tensor:
        return projected[..., projected.shape[-1] // 2 :]

    def summariser(self, table: Tensor, in_edges: InEdges, degree: np.ndarray) -> Summariser:
        scale = torch.from_numpy(inverse_power(degree, self.q)).to(table.dtype) if self.q else None
        return partial(in_edges.sums, table.contiguous(), self.message(table).shape[1], scale=scale)

    def aggregate(self, summary: Tensor, degree: np.ndarray, own: Tensor | None) -> Tensor:
        total = summary * torch.from_numpy(inverse_power(degree, self.p)).to(summary.dtype)[:, None]
        if own is not None:
            total += self.own_term(own)
        return total if self.bias is None else total.add_(self.bias)

    def finish(self, aggregate: Tensor) -> Tensor:
        return aggregate if self.after is None else self.after(aggregate)


def inverse_power(degree: np.ndarray, power: float) -> Floats:
    """degree^-power; as in PyG, a degree of zero gives zero."""
    return np.where(degree > 0, np.where(degree > 0, degree, 1.0) ** -power, float(power == 0))


def gcn(layer: GCNConv) -> list[LayerDecomposition]:
    hop = _symmetric(layer, layer.normalize)
    return [hop(layer.lin, bias=layer.bias)]


def sage(layer: SAGEConv) -> list[LayerDecomposition]:
    def project(x: Tensor) -> Tensor:
        message = linear(layer.lin(x).relu() if layer.project else x, layer.lin_l.weight)
        return torch.cat([message, layer.lin_r(x)], dim=1) if layer.root_weight else message

    after = partial(normalize, dim=1) if layer.normalize else None
    return [Sum(project, _mean_power(layer), has_own_term=layer.root_weight, bias=layer.lin_l.bias, after=after)]


def graph_conv(layer: GraphConv) -> list[LayerDecomposition]:
    project = partial(linear, weight=torch.cat([layer.lin_rel.weight, layer.lin_root.weight]))
    return [Sum(project, _mean_power(layer), has_own_term=True, bias=layer.lin_rel.bias)]


def gin(layer: GINConv) -> list[LayerDecomposition]:
    """The network's first linear map is taken before the sum, which makes the messages narrow."""
    network, first = private_copy(layer.nn), None
    steps: Any = network.lins if type(network) is MLP else network if type(network) is nn.Sequential else ()
    if len(steps) and (type(network) is MLP or type(steps[0]) is nn.Linear):
        first, steps[0] = steps[0], nn.Identity()

    def project(x: Tensor) -> Tensor:
        message = x if first is None else linear(x, first.weight)
        return torch.cat([message, (1 + layer.eps) * message], dim=1)

    bias = None if first is None else first.bias
    return [Sum(project, _mean_power(layer), has_own_term=True, bias=bias, after=lambda total: network(total.clone()))]


def sg(layer: SGConv) -> list[LayerDecomposition]:
    hop, first = _symmetric(layer, True), partial(linear, weight=layer.lin.weight)
    return [
        hop(nn.Identity() if depth else first, bias=layer.lin.bias if depth == layer.K - 1 else None)
        for depth in range(layer.K)
    ]


def appnp(layer: APPNP) -> list[LayerDecomposition]:
    """Between hops a row holds its state and its input side by side, since every hop adds the input again."""

    def project(x: Tensor, depth: int) -> Tensor:
        state, start = x.chunk(2, dim=1) if depth else (x, x)
        message, own = (1 - layer.alpha) * state, layer.alpha * start
        return torch.cat([message, own] if depth == layer.K - 1 else [message, torch.zeros_like(start), own, start], 1)

    hop = _symmetric(layer, layer.normalize)
    return [hop(partial(project, depth=depth), has_own_term=True) for depth in range(layer.K)]


def _mean_power(layer: MessagePassing) -> float:
    if layer.aggr not in ("mean", "add", "sum"):
        raise UnsupportedError(f"{type(layer).__name__} with aggr={layer.aggr}")
    return float(layer.aggr == "mean")


def _symmetric(layer: MessagePassing, normalises: bool) -> Callable[..., Sum]:
    if _mean_power(layer):
        raise UnsupportedError(f"{type(layer).__name__} with aggr=mean")
    power = 0.5 if normalises else 0
    return partial(Sum, p=power, q=power, adds_loops=normalises and layer.add_self_loops)
