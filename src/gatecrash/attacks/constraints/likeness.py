"""Fake rows that resemble their partners, which is what gets an edge past a filter on similarity."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.constraints.similarity import row_lengths
from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.injection import Injection

LEVEL_QUANTILES = (0.25, 0.5, 0.75, 0.95)
LEVELS_WITHOUT_ALIKE_EDGES = (0.1, 0.3)
EDGES_SAMPLED = 500
TRIES = 5
RELAXATION = 0.75
GROWTH = 1.3
PULL_PER_SHORTFALL = 2.0
LEAST_PULL = 0.01
MOST_PULL = 3.0


def homophily_levels(graph: Graph) -> list[float]:
    """Cosines that span those of the real edges. A filter that spares most real edges cuts somewhere below the last."""
    count = graph.edge_index.shape[1]
    ends = graph.edge_index[:, stream(0, "homophily levels").integers(max(count, 1), size=min(count, EDGES_SAMPLED))]
    first, second = (graph.rows(nodes) for nodes in ends.numpy())
    cosines = torch.cosine_similarity(first.double(), second.double()).numpy()
    levels = {round(level, 3) for level in np.quantile(cosines, LEVEL_QUANTILES).tolist()} if count else set()
    return sorted(level for level in levels if level > 0) or list(LEVELS_WITHOUT_ALIKE_EDGES)


def partner_copies(graph: Graph, domain: Domain, injection: Injection) -> Injection:
    """Each linked fake node with the row of one of its real partners, as far as the domain allows."""
    fakes, partners = real_links(graph, injection)
    fakes, first = np.unique(fakes, return_index=True)
    rows = domain.project(domain.clamp_(graph.rows(partners[first]).to(injection.features, copy=True)))
    return injection.with_features(injection.features.index_copy(0, torch.from_numpy(fakes), rows))


@dataclass(frozen=True, eq=False)
class HomophilyConstraint(Domain):
    """The rows of `base`, drawn towards their partners until each edge has a cosine of `level`.

    It is a homophily term with a strength for each edge: a Lagrange multiplier, which rises while the edge falls short
    and eases between calls. A row's strengths have a bounded sum, so one that cannot please all its partners still
    attacks. `edges`, `places` and `values` list the non-zeros of the partners' unit rows, and `typical` is their mean
    length before that.
    """

    base: Domain
    level: float
    typical: float
    fakes: Tensor
    edges: Tensor
    places: Tensor
    values: Tensor
    strengths: Tensor

    @classmethod
    def of(cls, base: Domain, graph: Graph, owners: Ints, partners: Ints, level: float) -> HomophilyConstraint:
        """Row `owners[i]` is to resemble the real node `partners[i]`."""
        rows = graph.rows(partners).to(base.lower)
        has_direction = rows.any(1)
        fakes, rows = torch.from_numpy(owners)[has_direction], rows[has_direction]
        edges, columns = rows.nonzero(as_tuple=True)
        values = rows[edges, columns] / row_lengths(rows)[edges, 0]
        places = fakes[edges] * graph.num_features + columns
        typical, strengths = float(row_lengths(rows).mean().nan_to_num(1)), rows.new_zeros(len(fakes))
        return cls(base.lower, base.upper, base, level, typical, fakes, edges, places, values, strengths)

    @property
    def has_choices(self) -> bool:
        return self.base.has_choices

    def on(self, device: torch.device) -> Self:
        return replace(super().on(device), base=self.base.on(device))

    def clamp_(self, rows: Tensor) -> Tensor:
        return self.base.clamp_(rows)

    def project(self, rows: Tensor, gain: Tensor | None = None) -> Tensor:
        gain = rows if gain is None else gain
        worth = gain / row_lengths(gain) if self.has_choices else None
        # A pull in proportion to an empty row would switch nothing on.
        lengths = row_lengths(rows).clamp_(min=self.typical)
        valid, strengths = torch.empty_like(rows), self.strengths.mul_(RELAXATION)
        some: Tensor | slice = slice(None)
        for _ in range(TRIES):
            pull = rows.new_zeros(rows.numel()).index_add_(0, self.places, self.values * strengths[self.edges])
            pull = pull.view(rows.shape)[some]
            drawn = torch.addcmul(rows[some], pull, lengths[some]).div_(1 + self.level * self._totals(rows)[some, None])
            valid[some] = self.base.project(self.clamp_(drawn), None if worth is None else pull.add_(worth[some]))

            shortfall = self.level - self._cosines(valid)
            raised = GROWTH * strengths + PULL_PER_SHORTFALL * shortfall + LEAST_PULL
            strengths.copy_(torch.where(shortfall > 0, raised, strengths))
            strengths.div_((self._totals(rows) / MOST_PULL).clamp(min=1)[self.fakes])
            # Picking out the rows that fall short would wait for a GPU.
            if rows.is_cpu and not len(some := self.fakes[shortfall > 0].unique()):
                break
        return valid

    def _totals(self, rows: Tensor) -> Tensor:
        return rows.new_zeros(len(rows)).index_add_(0, self.fakes, self.strengths)

    def _cosines(self, rows: Tensor) -> Tensor:
        products = rows.view(-1).index_select(0, self.places) * self.values
        return torch.zeros_like(self.strengths).index_add_(0, self.edges, products) / row_lengths(rows)[self.fakes, 0]


def real_links(graph: Graph, injection: Injection) -> tuple[Ints, Ints]:
    """The fake node, counted from 0, and the partner of each link to a real node."""
    partners, fakes = np.sort(injection.edges.numpy(), axis=0)
    is_real = partners < graph.num_nodes
    return fakes[is_real] - graph.num_nodes, partners[is_real]
