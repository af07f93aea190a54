"""The built-in models' forward pass for training, where the graph is the same in every epoch.

It computes what the PyG layers compute, from the same weights. But the adjacency is normalised once, no
message is stored for each edge, and sparse features stay sparse. On a large graph, attention is trained on
samples of each node's neighbours.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.utils import softmax

from gatecrash.core.arrays import rank_in_group
from gatecrash.core.graph import Graph
from gatecrash.core.seeds import stream
from gatecrash.core.sparse import Pattern, SparseMatrix, sparse_if_mostly_zeros
from gatecrash.models.builtin import BuiltinModel

MOST_ATTENDED_EDGES = 100_000
LEAST_NEIGHBOURS = 4
NEIGHBOUR_SAMPLES = 8
Rows = Tensor | SparseMatrix


class FixedGraphForward:
    """`x` stands for the graph's features, for a model that standardises them."""

    def __init__(self, graph: Graph, x: Tensor | None = None) -> None:
        self._graph = graph
        x = graph.x if x is None else x
        self._x: Rows = sparse_if_mostly_zeros(x)
        self._per_head: dict[tuple[Pattern, int], Pattern] = {}
        self._training_passes = 0

    def __call__(self, model: BuiltinModel, dropout_rng: np.random.Generator | None = None) -> Tensor:
        """Logits for every node. Dropout is on when a generator is given."""
        x = self._x
        self._training_passes += dropout_rng is not None
        for conv in model.convs:
            if dropout_rng is not None:
                x = _dropout(x, model.architecture.dropout, dropout_rng)
            output = self._layer(conv, x)
            x = output.relu()
        return output

    def _layer(self, conv: GCNConv | GATConv | SAGEConv, x: Rows) -> Tensor:
        if isinstance(conv, GCNConv):
            return self._normalised @ (x @ conv.lin.weight.T) + conv.bias
        if isinstance(conv, GATConv):
            return self._attend(conv, x @ conv.lin.weight.T) + conv.bias
        return self._average(conv, x)

    def _average(self, conv: SAGEConv, x: Rows) -> Tensor:
        messages, own = (x @ torch.cat([conv.lin_l.weight, conv.lin_r.weight]).T).chunk(2, dim=1)
        return self._mean @ messages + own + conv.lin_l.bias

    def _attend(self, conv: GATConv, projected: Tensor) -> Tensor:
        count, pattern = len(projected), self._attended[self._training_passes % len(self._attended)]
        values = projected.view(count, conv.heads, conv.out_channels)
        receiver, sender = torch.from_numpy(pattern.rows), torch.from_numpy(pattern.columns)
        scores = (values * conv.att_src).sum(2).index_select(0, sender)
        scores = scores + (values * conv.att_dst).sum(2).index_select(0, receiver)
        attention = softmax(leaky_relu(scores, conv.negative_slope), receiver, num_nodes=count)
        key = pattern, conv.heads
        if key not in self._per_head:
            self._per_head[key] = pattern.repeated(conv.heads)
        return (SparseMatrix(self._per_head[key], attention.flatten()) @ values.flatten(0, 1)).view(count, -1)

    @cached_property
    def _attended(self) -> list[Pattern]:
        """All edges or, past a limit, a few samples that keep each node's self-loop and as many neighbours as fit."""
        whole, rng = self._with_loops, stream(0, "neighbour samples")
        if len(whole.rows) <= MOST_ATTENDED_EDGES:
            return [whole]
        edges_at_cap = np.bincount(rank_in_group(whole.rows)).cumsum()
        cap = max(int(np.searchsorted(edges_at_cap, MOST_ATTENDED_EDGES)), LEAST_NEIGHBOURS + 1)
        links = len(whole.rows) - self._graph.num_nodes
        samples = []
        for _ in range(NEIGHBOUR_SAMPLES):
            order = np.concatenate([np.arange(links, len(whole.rows)), rng.permutation(links)])
            kept = np.sort(order[rank_in_group(whole.rows[order]) < cap])
            samples.append(Pattern(whole.rows[kept], whole.columns[kept], whole.shape))
        return samples

    @cached_property
    def _with_loops(self) -> Pattern:
        nodes = np.arange(self._graph.num_nodes)
        receiver, sender = self._graph.incoming.expand(nodes)
        return Pattern(np.concatenate([receiver, nodes]), np.concatenate([sender, nodes]), (len(nodes), len(nodes)))

    @cached_property
    def _normalised(self) -> SparseMatrix:
        pattern = self._with_loops
        scale = np.bincount(pattern.rows) ** -0.5
        values = scale[pattern.rows] * scale[pattern.columns]
        return SparseMatrix(pattern, torch.from_numpy(values).to(self._graph.x.dtype))

    @cached_property
    def _mean(self) -> SparseMatrix:
        sender, receiver = self._graph.edge_index.numpy()
        values = torch.from_numpy(1 / np.bincount(receiver)[receiver]).to(self._graph.x.dtype)
        return SparseMatrix(Pattern(receiver, sender, (self._graph.num_nodes,) * 2), values)


def _dropout(x: Rows, rate: float, rng: np.random.Generator) -> Rows:
    if isinstance(x, SparseMatrix):
        return SparseMatrix(x.pattern, x.values * _dropout_mask(x.values, rate, rng))
    return x * _dropout_mask(x, rate, rng)


def _dropout_mask(values: Tensor, rate: float, rng: np.random.Generator) -> Tensor:
    # A random byte for each value is much faster than PyTorch's own sampler.
    dropped = min(round(rate * 256), 255)
    kept = np.frombuffer(rng.bytes(values.numel()), dtype=np.uint8) >= dropped
    return torch.from_numpy(kept).view(values.shape).to(values.dtype).mul_(256 / (256 - dropped))
