"""CAD and homophily: the measures that the report shows and that a stealthy threat limits."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from gatecrash.core.arrays import Bools, Floats, Ints, row_blocks
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.row_search import RowSearch
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.injection import Injection

REAL_NODES_MEASURED = 200
DOUBLE_COPIES = 5
MOST_ROWS_SEARCHED = 50_000
USUAL_QUANTILES = (0.05, 0.95)
ROUNDING = 1e-5


class Range(NamedTuple):
    """The values of nine in ten real nodes, both ends included."""

    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray) -> Range:
        """With no real value to go by, nothing is unusual."""
        return cls(*np.quantile(values, USUAL_QUANTILES).tolist()) if len(values) else cls(-np.inf, np.inf)

    def widened(self, share: float) -> Range:
        slack = share * max(abs(self.low), abs(self.high))
        return Range(self.low - slack, self.high + slack)

    def excludes(self, values: np.ndarray | float) -> Bools:
        """False for NaN, which stands for a value that there is nothing to measure for."""
        low, high = self.widened(ROUNDING)
        return np.less(values, low) | np.greater(values, high)

    def __str__(self) -> str:
        return f"{self.low:.6g} to {self.high:.6g}"


class Resemblance:
    """Measures a fixed sample of real nodes once, and then any fake ones. It holds no label, so attacks may have it."""

    def __init__(self, graph: Graph) -> None:
        self._x, self._incoming = graph.x, graph.incoming
        self.search = RowSearch(graph.x, stream(0, "detectability").permutation(graph.num_nodes)[:MOST_ROWS_SEARCHED])
        sample = self.search.nodes[:REAL_NODES_MEASURED]
        cad, _ = self.search.nearest(graph.rows(sample), own=sample)
        homophily = self.homophily(Injection.empty(graph), sample)
        self.real_cad, self.real_homophily = cad[np.isfinite(cad)], homophily[~np.isnan(homophily)]
        self.cad_range, self.homophily_range = Range.of(self.real_cad), Range.of(self.real_homophily)

    def cad(self, injection: Injection) -> Floats:
        """Each fake row's distance to the nearest real one."""
        return self.search.nearest(injection.features.to(self._x.dtype))[0]

    def homophily(self, injection: Injection, real: Ints | None = None) -> Floats:
        """On the attacked graph, for each fake node or else for these real ones. NaN without a neighbour."""
        if real is None:
            return self._cosines(injection.features.to(self._x.dtype), injection, None)
        blocks = (real[block] for block in row_blocks(len(real), self._x.shape[1]))
        return np.concatenate([self._cosines(self.search.rows(nodes), injection, nodes) for nodes in blocks])

    def _cosines(self, rows: Tensor, injection: Injection, real: Ints | None) -> Floats:
        sums, degrees = self.surroundings(injection, real)
        cosines = np.full(len(rows), np.nan)
        for block in row_blocks(len(rows), DOUBLE_COPIES * rows.shape[1]):
            cosines[block] = cosine_similarity(rows[block].double(), sums[block].double()).numpy()
        return np.where(degrees > 0, cosines, np.nan)

    def surroundings(self, injection: Injection, real: Ints | None = None) -> tuple[Tensor, Ints]:
        """Σ_j x_j / √deg_j over the same nodes' neighbours j, and how many those are.

        A node's own degree only scales the sum, which a cosine ignores. A new link counts at both ends.
        """
        count, edges = len(self._x), injection.edges.numpy()
        ends, others = np.concatenate([edges, edges[::-1]], axis=1)
        linked, added = np.unique(ends, return_counts=True)
        nodes = count + np.arange(injection.num_nodes) if real is None else real
        is_own, order = np.isin(ends, nodes), np.argsort(nodes)
        owners, neighbours = order[np.searchsorted(nodes, ends[is_own], sorter=order)], others[is_own]
        if real is not None:
            owners, neighbours = np.concatenate([self._incoming.expand(real), (owners, neighbours)], axis=1)

        is_real, is_linked = neighbours < count, np.isin(neighbours, linked)
        degrees = np.zeros(len(neighbours))
        degrees[is_real] = self._incoming.degree(neighbours[is_real])
        degrees[is_linked] += added[np.searchsorted(linked, neighbours[is_linked])]
        weights, rows = degrees.clip(min=1) ** -0.5, injection.features.to(self._x.dtype)
        sums = _weighted_sums(len(nodes), owners[is_real], neighbours[is_real], weights[is_real], self._x)
        sums += _weighted_sums(len(nodes), owners[~is_real], neighbours[~is_real] - count, weights[~is_real], rows)
        return sums, np.bincount(owners, minlength=len(nodes))


def _weighted_sums(count: int, owners: Ints, neighbours: Ints, weights: Floats, x: Tensor) -> Tensor:
    pairs, values = torch.from_numpy(np.stack([owners, neighbours])), torch.from_numpy(weights).to(x.dtype)
    return torch.sparse_coo_tensor(pairs, values, (count, len(x)), check_invariants=True) @ x
