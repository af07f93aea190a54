"""The real rows that fake ones are tied to. A row that is near enough to its anchor has a low enough CAD."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.row_search import RowSearch
from gatecrash.core.threat.resemblance import Resemblance
from gatecrash.core.threat.threat import Budget

MOST_ANCHORS = 4096
LEAST_ANCHORS = 128
MOST_VALUES = 2**22
OUT_OF_REACH = 1000
"""How much more a distance counts where an anchor is too far from any allowed row."""
NEGLIGIBLE = 1e-4


@dataclass(frozen=True, eq=False)
class Anchors:
    """A pool of the rows that CAD searches: all of them, on a small graph."""

    graph: Graph
    budget: Budget

    @property
    def resemblance(self) -> Resemblance:
        assert self.budget.stealth is not None
        return self.budget.stealth

    @cached_property
    def pool(self) -> RowSearch:
        whole = self.resemblance.search
        size = np.clip(MOST_VALUES // max(self.graph.num_features, self.budget.nodes), LEAST_ANCHORS, MOST_ANCHORS)
        return whole if len(whole.nodes) <= size else RowSearch(self.graph.x, whole.nodes[:size])

    @cached_property
    def scale(self) -> float:
        """A distance that matters: the allowed one or, if that is less, the spread of the real rows."""
        spread = self.pool.rows(self.pool.nodes[:LEAST_ANCHORS]).double().std(0).norm()
        return max(self.resemblance.cad_range.high, float(spread))

    def detours(self, axes: Tensor, is_linked: Tensor) -> Tensor:
        """As (fake node, anchor): how much of the allowed distance goes on getting into the domain and into range.

        `axes` are the directions of the fake nodes' neighbours, from which homophily is measured.
        """
        lengths, outside = self._lengths_and_gaps
        widest, narrowest = np.arccos(np.clip(self.resemblance.homophily_range, -1, 1))
        angles = (self.pool.products(axes).float() / lengths.clamp(min=1e-30)).clamp_(-1, 1).acos_()
        turns = (angles - angles.clamp(narrowest, widest)).abs_().clamp_(max=np.pi / 2)
        needed = turns.sin_().mul_(lengths).mul_(is_linked[:, None]).hypot_(outside)
        radius = self.resemblance.cad_range.high
        left = (radius**2 - needed.square()).clamp_(min=0).sqrt_()
        beyond = needed.sub_(radius)
        return radius - left + OUT_OF_REACH * (beyond + self.scale) * (beyond > NEGLIGIBLE * self.scale)

    def best(self, points: Tensor, detours: Tensor) -> Tensor:
        """For each point, the anchor around which an allowed row should come nearest to it."""
        return self.pool.rows(self.pool.nodes[self.pool.distances(points).add_(detours).argmin(1).numpy()])

    @cached_property
    def _lengths_and_gaps(self) -> tuple[Tensor, Tensor]:
        """Fixed and bounded columns leave a gap between a real row and the domain."""
        rows = self.pool.rows(self.pool.nodes)
        return rows.norm(dim=1).float(), self.budget.domain.clamp_(rows.clone()).sub_(rows).norm(dim=1).float()
