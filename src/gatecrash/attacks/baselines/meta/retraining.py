"""A linear two-layer GCN, trained anew on the attacked graph in a way that can be differentiated."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.overlay import Overlay
from gatecrash.core.sparse import Pattern, SparseMatrix
from gatecrash.engine.rows import take

HIDDEN = 16
RATE = 0.1
MOMENTUM = 0.9
ROW_LENGTH = 2.0


class SoftGraph:
    """The graph with fake nodes whose links have weights. Link i goes from node `links[0, i]` to `links[1, i]`."""

    def __init__(self, graph: Graph, fakes: int, links: Ints, weights: Tensor) -> None:
        self._graph, self._links, self._weights = graph, links, weights
        # An added edge leads to its own number here, which gives both its sender and its weight.
        self._incoming = Overlay.of(graph.incoming, links[1], np.arange(links.shape[1]))
        self._added = weights.new_zeros(graph.num_nodes + fakes).index_add(0, torch.from_numpy(links[1]), weights)

    def propagated(self, nodes: Ints, real_rows: Callable[[Ints], Tensor], fake_rows: Tensor) -> Tensor:
        """The sorted nodes' rows of Â²V, where V's rows are given in two parts."""
        outer, middle = self._hop(nodes)
        inner, field = self._hop(middle)
        real, fake = np.split(field, [np.searchsorted(field, self._graph.num_nodes)])
        return outer @ (inner @ torch.cat([real_rows(real), take(fake_rows, fake - self._graph.num_nodes)]))

    def _hop(self, nodes: Ints) -> tuple[SparseMatrix, Ints]:
        """The nodes' rows of Â, and the nodes that its columns stand for."""
        (owners, senders, _), links = self._incoming.real_edges(nodes), np.sort(self._incoming.added_edges(nodes)[1])
        owners = np.concatenate([owners, np.arange(len(nodes)), np.searchsorted(nodes, self._links[1, links])])
        field, columns = np.unique(np.concatenate([senders, nodes, self._links[0, links]]), return_inverse=True)
        values = torch.cat([self._weights.new_ones(len(senders) + len(nodes)), self._weights[links]])
        values = values * self._scale(nodes, owners) * self._scale(field, columns)
        return SparseMatrix(Pattern(owners, columns, (len(nodes), len(field))), values), field

    def _scale(self, nodes: Ints, positions: Ints) -> Tensor:
        clean = torch.from_numpy(self._incoming.real_degree(nodes))
        return (clean + 1 + self._added[nodes]).rsqrt().index_select(0, torch.from_numpy(positions))


class Retraining:
    """Gradient descent with momentum on the training nodes, always from the same random weights."""

    def __init__(self, graph: Graph, nodes: Ints, classes: int, epochs: int, rng: np.random.Generator) -> None:
        self._nodes, self._real_rows, self._epochs = nodes, graph.rows, epochs
        self._labels = one_hot(graph.y[nodes], classes).to(graph.x.dtype)
        self.start = [
            torch.from_numpy(rng.uniform(-1, 1, shape) * (6 / sum(shape)) ** 0.5).to(graph.x.dtype)
            for shape in ((graph.num_features, HIDDEN), (HIDDEN, classes))
        ]
        # The rate is fixed, so the features' units must not matter: columns are brought to one size, and so are rows.
        clean = SoftGraph(graph, 0, np.empty((2, 0), dtype=np.int64), self._labels.new_zeros(0))
        largest = graph.rows(nodes).abs().amax(0)
        columns = 1 / torch.where(largest > 0, largest, largest.amax().clamp(min=1))
        length = (clean.propagated(nodes, graph.rows, graph.rows(nodes[:0])) * columns).square().sum(1).mean().sqrt()
        self.scale = columns * (ROW_LENGTH / length if length > 0 else 1)

    def __call__(self, graph: SoftGraph, fake_rows: Tensor) -> Tensor:
        """W₁W₂ after training on this graph.

        With S for the training rows of Â²X, every step adds Sᵀ·(something) to W₁. Only that small factor is
        followed, so an epoch does not depend on the number of features.
        """
        rows = graph.propagated(self._nodes, self._real_rows, fake_rows) * self.scale
        first, second = self.start
        kernel, start = rows @ rows.T, rows @ first
        factor, factor_speed, second_speed = torch.zeros_like(start), torch.zeros_like(start), torch.zeros_like(second)
        rate = RATE / len(rows)
        for _ in range(self._epochs):
            hidden = torch.addmm(start, kernel, factor)
            errors = (hidden @ second).softmax(1) - self._labels
            factor_speed = torch.addmm(factor_speed, errors, second.T, beta=MOMENTUM)
            second_speed = torch.addmm(second_speed, hidden.T, errors, beta=MOMENTUM)
            factor, second = factor.sub(factor_speed, alpha=rate), second.sub(second_speed, alpha=rate)
        return self.scale[:, None] * torch.addmm(first, rows.T, factor) @ second
