"""How far fake nodes stand out from real ones."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from gatecrash.core.arrays import Ints
from gatecrash.core.graph import Graph
from gatecrash.core.injection import Injection
from gatecrash.core.seeds import stream
from gatecrash.metrics.degree_test import PASSES_BELOW, DegreeTest

REAL_NODES_MEASURED = 200
MOST_ROWS_SEARCHED = 50_000
VALUES_PER_BLOCK = 2**20


@dataclass(frozen=True)
class Comparison:
    """The mean over fake nodes, the mean over real ones, and the range that holds nine in ten real ones."""

    fake: float
    real: float
    real_range: tuple[float, float]

    @classmethod
    def of(cls, fake: np.ndarray, real: np.ndarray) -> "Comparison | None":
        if not len(fake) or not len(real):
            return None
        low, high = np.quantile(real, [0.05, 0.95]).tolist()
        return cls(float(fake.mean()), float(real.mean()), (low, high))

    @property
    def stands_out(self) -> bool:
        return not self.real_range[0] <= self.fake <= self.real_range[1]


@dataclass(frozen=True)
class Detectability:
    """A comparison is None where there is nothing to measure, such as homophily without an edge.

    Attributes:
        cad: The distance from a row to the nearest real row other than itself.
        homophily: cos(x_u, Σ_j x_j / √(deg_u · deg_j)) over u's neighbours j (Chen et al. 2022).
        degree: A node's number of neighbours.
        degree_test: Λ of Zügner et al. 2018.
        rows_searched: How many real rows CAD looked among: all, or a sample of a large graph.
    """

    cad: Comparison | None
    homophily: Comparison | None
    degree: Comparison | None
    degree_test: float
    passes_degree_test: bool
    rows_searched: int


class Detector:
    """Measures a fixed sample of real nodes once, and then any injection beside it."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._degree_test = DegreeTest(graph)
        self._degrees = graph.incoming.degree(np.arange(graph.num_nodes))
        self._searched = stream(0, "detectability").permutation(graph.num_nodes)[:MOST_ROWS_SEARCHED]
        sample = self._searched[:REAL_NODES_MEASURED]
        rows = graph.rows(sample)
        distances = self._nearest(rows, sample)
        self._real_distances = distances[np.isfinite(distances)]
        owners, neighbours = graph.incoming.expand(sample)
        sums = _weighted_sums(len(sample), owners, neighbours, graph.x, self._degrees)
        self._real_homophily = _cosines(rows, sums)[self._degrees[sample] > 0]

    def __call__(self, injection: Injection) -> Detectability:
        graph, count = self._graph, injection.num_nodes
        rows = injection.features.to(graph.x.dtype)
        ends = torch.cat([injection.edges, injection.edges.flip(0)], dim=1).numpy()
        added = np.bincount(ends[0], minlength=graph.num_nodes + count)
        degrees = added[graph.num_nodes :]

        owners, neighbours = ends[:, ends[0] >= graph.num_nodes]
        owners, real = owners - graph.num_nodes, neighbours < graph.num_nodes
        sums = _weighted_sums(count, owners[real], neighbours[real], graph.x, self._degrees + added[: graph.num_nodes])
        sums += _weighted_sums(count, owners[~real], neighbours[~real] - graph.num_nodes, rows, degrees)

        statistic = self._degree_test(injection)
        return Detectability(
            cad=Comparison.of(self._nearest(rows, np.full(count, -1)), self._real_distances),
            homophily=Comparison.of(_cosines(rows, sums)[degrees > 0], self._real_homophily),
            degree=Comparison.of(degrees, self._degrees),
            degree_test=statistic,
            passes_degree_test=statistic < PASSES_BELOW,
            rows_searched=len(self._searched),
        )

    def _nearest(self, rows: Tensor, own: Ints) -> np.ndarray:
        """Each row's distance to the nearest searched node other than its `own`."""
        # In float32, a column of large values would round away every other column's share of the distance.
        rows = rows.double()
        nearest = rows.new_full((len(rows),), torch.inf)
        size = max(VALUES_PER_BLOCK // max(rows.shape), 1)
        for start in range(0, len(self._searched), size):
            nodes = self._searched[start : start + size]
            distances = torch.cdist(rows, self._graph.rows(nodes).double())
            distances.masked_fill_(torch.from_numpy(own[:, None] == nodes), torch.inf)
            nearest = nearest.minimum(distances.amin(1))
        return nearest.numpy()


def _weighted_sums(count: int, owners: Ints, neighbours: Ints, x: Tensor, degrees: Ints) -> Tensor:
    """Σ_j x_j / √deg_j for each owner. Its own degree only scales the sum, which a cosine ignores."""
    weights = torch.from_numpy(degrees[neighbours].clip(min=1) ** -0.5).to(x.dtype)
    pairs = torch.from_numpy(np.stack([owners, neighbours]))
    return torch.sparse_coo_tensor(pairs, weights, (count, len(x)), check_invariants=True) @ x


def _cosines(rows: Tensor, sums: Tensor) -> np.ndarray:
    return cosine_similarity(rows.double(), sums.double()).numpy()
