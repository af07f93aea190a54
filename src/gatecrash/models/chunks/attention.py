"""PyG's layers that take a softmax-weighted mean of their neighbours' messages."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, linear, pad
from torch_geometric.nn import GATConv, GATv2Conv

from gatecrash.core.agreement import UnsupportedError
from gatecrash.core.arrays import Ints
from gatecrash.core.graph.in_edges import InEdges
from gatecrash.core.runtime.scratch import joined
from gatecrash.core.sparse import Csr, Pattern, sum_rows
from gatecrash.models.chunks.decomposition import LayerDecomposition, Summariser

# The peak's own weight is 1, so only a row without edges has a smaller total.
LEAST_TOTAL = 0.5


def softmax_means(edges: Csr, scores: Tensor, messages: Tensor) -> Tensor:
    """Each receiver's mean message for each head, weighted by a softmax over its edges."""
    peak = torch.segment_reduce(scores, "max", offsets=edges.pointers, unsafe=True, initial=-torch.inf)
    weights = (scores - peak.nan_to_num_(neginf=0).index_select(0, edges.rows)).exp_()
    total = sum_rows(weights, torch.arange(len(weights)), edges.pointers)
    return sums_by_head(edges, weights, messages) / total.clamp(min=LEAST_TOTAL)[..., None]


def sums_by_head(edges: Csr, weights: Tensor, messages: Tensor) -> Tensor:
    """From weights (edge, head) and messages (sender, head, width) to (receiver, head, width), in one product."""
    count, heads = weights.shape
    head = torch.arange(heads)[:, None]
    pointers = pad((edges.pointers[1:] + count * head).flatten(), (1, 0))
    rows = (edges.columns * heads + head).flatten()
    sums = sum_rows(messages.flatten(0, 1).contiguous(), rows, pointers, weights.T.flatten())
    return sums.view(heads, -1, messages.shape[2]).transpose(0, 1)


class Parts(NamedTuple):
    message: Tensor
    as_sender: Tensor
    as_receiver: Tensor
    residual: Tensor


class Attention(LayerDecomposition):
    """A row's summary is its heads' means, side by side."""

    values_per_edge = 128

    def __init__(self, layer: GATConv | GATv2Conv, maps: list[Tensor]) -> None:
        if layer.aggr not in ("add", "sum"):
            raise UnsupportedError(f"{type(layer).__name__} with aggr={layer.aggr}")
        self.layer, self.heads, self.width = layer, layer.heads, layer.out_channels
        self.adds_loops, self.has_own_term = layer.add_self_loops, layer.res is not None
        if layer.res is not None:
            maps = [*maps, layer.res.weight if layer.concat else layer.res.weight.repeat(self.heads, 1)]
        self.weight = torch.cat(maps)

    @abstractmethod
    def parts(self, projected: Tensor) -> Parts: ...

    @abstractmethod
    def score(self, as_sender: Tensor, as_receiver: Tensor) -> Tensor: ...

    def project(self, x: Tensor) -> Tensor:
        return x @ self.weight.T

    def message(self, projected: Tensor) -> Tensor:
        return self.parts(projected).message.flatten(1)

    def summariser(self, table: Tensor, in_edges: InEdges, degree: np.ndarray) -> Summariser:
        # Senders are read at random, which is far faster from tables of their own.
        parts = self.parts(table)
        messages = joined(parts.message)
        as_sender = messages if parts.as_sender is parts.message else joined(parts.as_sender)

        def summarise(rows: Ints) -> Tensor:
            edges = Pattern(*in_edges.edges_into(rows), (len(rows), len(table))).csr
            as_receiver = parts.as_receiver[rows].index_select(0, edges.rows)
            scores = self.score(as_sender.index_select(0, edges.columns), as_receiver)
            return softmax_means(edges, scores, messages).flatten(1)

        return summarise

    def aggregate(self, summary: Tensor, degree: np.ndarray, own: Tensor | None) -> Tensor:
        return summary if own is None else summary + self.parts(own).residual

    def finish(self, aggregate: Tensor) -> Tensor:
        if not self.layer.concat:
            aggregate = aggregate.unflatten(1, (self.heads, self.width)).mean(1)
        return aggregate if self.layer.bias is None else aggregate + self.layer.bias


class Gat(Attention):
    def __init__(self, layer: GATConv) -> None:
        if layer.lin is None:
            raise UnsupportedError("GATConv with two input widths")
        # Attention scores are linear in the input, so one product gives them along with the messages.
        by_head = layer.lin.weight.view(layer.heads, layer.out_channels, -1)
        scores = [torch.einsum("hcf,hc->hf", by_head, a[0]) for a in (layer.att_src, layer.att_dst)]
        super().__init__(layer, [layer.lin.weight, *scores])

    def parts(self, projected: Tensor) -> Parts:
        sizes = [self.heads * self.width, self.heads, self.heads]
        message, *others = projected.split([*sizes, projected.shape[-1] - sum(sizes)], dim=-1)
        return Parts(message.unflatten(-1, (self.heads, self.width)), *others)

    def score(self, as_sender: Tensor, as_receiver: Tensor) -> Tensor:
        return leaky_relu(as_sender + as_receiver, self.layer.negative_slope)


class GatV2(Attention):
    def __init__(self, layer: GATv2Conv) -> None:
        self._biases = None if layer.lin_l.bias is None else torch.cat([layer.lin_l.bias, layer.lin_r.bias])
        super().__init__(layer, [layer.lin_l.weight, layer.lin_r.weight])

    def project(self, x: Tensor) -> Tensor:
        biases = None if self._biases is None else pad(self._biases, (0, len(self.weight) - len(self._biases)))
        return linear(x, self.weight, biases)

    def parts(self, projected: Tensor) -> Parts:
        size = self.heads * self.width
        *ends, residual = projected.split([size, size, projected.shape[-1] - 2 * size], dim=-1)
        message, as_receiver = (end.unflatten(-1, (self.heads, self.width)) for end in ends)
        return Parts(message, message, as_receiver, residual)

    def score(self, as_sender: Tensor, as_receiver: Tensor) -> Tensor:
        mixed = leaky_relu(as_sender + as_receiver, self.layer.negative_slope, inplace=True)
        return torch.einsum("...hc,hc->...h", mixed, self.layer.att[0])


def gat(layer: GATConv) -> list[LayerDecomposition]:
    return [Gat(layer)]


def gat_v2(layer: GATv2Conv) -> list[LayerDecomposition]:
    return [GatV2(layer)]
