"""How far fake nodes stand out from real ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.resemblance import Range, Resemblance
from gatecrash.core.threat.rows import own_rows
from gatecrash.metrics.degree_test import PASSES_BELOW, DegreeTest
from gatecrash.metrics.outliers import OutlierDetector, Outliers


@dataclass(frozen=True)
class Comparison:
    """The mean over fake nodes, the mean over real ones, and the range that holds nine in ten real ones."""

    fake: float
    real: float
    real_range: tuple[float, float]

    @classmethod
    def of(cls, fake: np.ndarray, real: np.ndarray) -> Comparison | None:
        if not len(fake) or not len(real):
            return None
        low, high = Range.of(real)
        return cls(float(fake.mean()), float(real.mean()), (low, high))

    @property
    def stands_out(self) -> bool:
        return bool(Range(*self.real_range).excludes(self.fake))


@dataclass(frozen=True)
class Detectability:
    """A comparison is None where there is nothing to measure, such as homophily without an edge.

    Attributes:
        cad: The distance from a row to the nearest real row other than itself.
        homophily: cos(x_u, Σ_j x_j / √(deg_u · deg_j)) over u's neighbours j (Chen et al. 2022).
        degree: A node's number of neighbours.
        degree_test: Λ of Zügner et al. 2018.
        rows_searched: How many real rows CAD looked among: all, or a sample of a large graph.
        outliers: What an outlier detector found. None without fake nodes, and in results from before it was run.
    """

    cad: Comparison | None
    homophily: Comparison | None
    degree: Comparison | None
    degree_test: float
    passes_degree_test: bool
    rows_searched: int
    outliers: Outliers | None = None


class Detector:
    """Measures a fixed sample of real nodes once, and then any injection beside it."""

    def __init__(self, graph: Graph, resemblance: Resemblance | None = None) -> None:
        self._graph = graph
        self._resemblance, self._degree_test = resemblance, DegreeTest(graph)

    @cached_property
    def _real(self) -> Resemblance:
        return self._resemblance or Resemblance(self._graph)

    @property
    def outliers(self) -> OutlierDetector | None:
        """None with several types of node."""
        has_types = self._graph.types is not None and len(self._graph.types.nodes) > 1
        return None if has_types else OutlierDetector(self._graph, self._real)

    def __call__(self, injection: Injection) -> Detectability:
        graph, edges = self._graph, injection.edges.numpy()
        degrees = np.bincount(edges[edges >= graph.num_nodes] - graph.num_nodes, minlength=injection.num_nodes)
        statistic = self._degree_test(injection)
        if (outliers := self.outliers) is None:
            return self._within_type(injection, degrees, statistic)
        return Detectability(
            cad=self.cad(injection),
            homophily=Comparison.of(self._real.homophily(injection)[degrees > 0], self._real.real_homophily),
            degree=Comparison.of(degrees, graph.incoming.degree(np.arange(graph.num_nodes))),
            degree_test=statistic,
            passes_degree_test=statistic < PASSES_BELOW,
            rows_searched=len(self._real.search.nodes),
            outliers=outliers(injection),
        )

    def _within_type(self, injection: Injection, degrees: np.ndarray, statistic: float) -> Detectability:
        """The commonest type of fake node beside the real ones of that type. Rows of two types have no cosine."""
        graph = self._graph
        assert graph.types is not None
        kinds = graph.types.of_rows(injection.features).numpy()
        number = int(np.bincount(kinds, minlength=1).argmax())
        cad, searched = None, 0
        if (real := own_rows(graph, number)) is not None:
            alike = Resemblance(real)
            rows = Injection(injection.features[kinds == number, : real.num_features], injection.edges[:, :0])
            cad, searched = Comparison.of(alike.cad(rows), alike.real_cad), len(alike.search.nodes)
        degree = Comparison.of(degrees[kinds == number], graph.degrees[graph.nodes_of(number)])
        return Detectability(cad, None, degree, statistic, statistic < PASSES_BELOW, searched)

    def cad(self, injection: Injection) -> Comparison | None:
        return Comparison.of(self._real.cad(injection), self._real.real_cad)
