"""Rows that are real rows, unchanged."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints, row_blocks
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.row_search import RowSearch
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.domains.base import Domain, Violations
from gatecrash.core.threat.domains.box import Box

LEAST_POOL = 4096
MOST_POOL = 16_384
NARROW_ROWS = 256
VALUES_IN_POOL = 2**18


@dataclass(frozen=True, eq=False)
class Copies(Domain):
    """The row of any of `nodes` is valid. Attacks choose from a pool, so that a step does not grow with the graph."""

    graph: Graph
    nodes: Ints

    @classmethod
    def of(cls, graph: Graph) -> Copies:
        profile = graph.feature_profile
        lower, upper = graph.x.new_tensor(profile.lower), graph.x.new_tensor(profile.upper)
        return cls(lower, upper, graph, np.arange(graph.num_nodes))

    def within(self, lowest: Tensor, highest: Tensor) -> Self:
        return self.inside(Box(lowest, highest))

    def inside(self, other: Domain) -> Self:
        """Only the real rows that the other domain allows too."""
        blocks = (self.nodes[block] for block in row_blocks(len(self.nodes), len(self.lower)))
        nodes = np.concatenate([part[other.allows(self.graph.rows(part)).numpy()] for part in blocks])
        if not len(nodes):
            raise InputError("no real row does")
        return replace(self, lower=self.lower.maximum(other.lower), upper=self.upper.minimum(other.upper), nodes=nodes)

    def on(self, device: torch.device) -> Self:
        moved = super().on(device)
        vars(moved)["_pool"] = self._pool
        return moved

    def project(self, rows: Tensor, gain: Tensor | None = None) -> Tensor:
        if gain is None:
            return self.nearest(rows)
        if self._dense_pool is not None:
            return self._dense_pool[(gain.cpu().to(self._dense_pool) @ self._dense_pool.T).argmax(1)].to(rows)
        return self._pool.rows(self._pool.nodes[self._pool.products(gain.cpu()).argmax(1).numpy()]).to(rows)

    def nearest(self, points: Tensor) -> Tensor:
        return self._pool.rows(self._pool.nearest(points.cpu())[1]).to(points)

    def changed(self, rows: Tensor, wanted: Tensor, rng: np.random.Generator) -> Tensor:
        """The nearest row to a small change is the row itself, so one of the few nearest others is taken."""
        distances = self._pool.distances(wanted)
        near = distances.topk(min(2 ** int(rng.integers(1, 7)), distances.shape[1]), largest=False).indices.numpy()
        return self._pool.rows(
            self._pool.nodes[near[np.arange(len(near)), rng.integers(near.shape[1], size=len(near))]]
        )

    def sample(self, count: int, rng: np.random.Generator) -> Tensor:
        return self._pool.rows(rng.choice(self._pool.nodes, count))

    def violations(self, rows: Tensor) -> Violations:
        is_unknown = torch.tensor([key not in self._pool_keys for key in _keys(rows)], dtype=torch.bool)
        if is_unknown.any() and len(self._pool.nodes) < len(self.nodes):
            wanted = set(_keys(rows[is_unknown]))
            for block in row_blocks(len(self.nodes), len(self.lower)):
                wanted.difference_update(_keys(self.graph.rows(self.nodes[block])))
            is_unknown = torch.tensor([key in wanted for key in _keys(rows)])
        yield is_unknown, "it is no real node's row"

    @cached_property
    def _pool(self) -> RowSearch:
        """All the rows or, if they are many, half at random and half from those farthest from the mean."""
        graph, nodes = self.graph, self.nodes
        size = int(np.clip(VALUES_IN_POOL // graph.num_features, LEAST_POOL, MOST_POOL))
        if len(nodes) <= size:
            return RowSearch(graph.x, nodes)
        sample = stream(0, "copies").choice(nodes, size // 2, replace=False)
        spread, centre = torch.std_mean(graph.rows(sample), 0)
        scale = torch.where(spread > 0, spread, self.width.clamp(min=1))
        blocks = row_blocks(len(nodes), graph.num_features)
        distances = torch.cat([graph.rows(nodes[block]).sub_(centre).div_(scale).norm(dim=1) for block in blocks])
        return RowSearch(graph.x, np.union1d(sample, nodes[distances.topk(size // 2).indices.numpy()]))

    @cached_property
    def _dense_pool(self) -> Tensor | None:
        """For narrow rows, one product with this is several times faster than the search."""
        return self._pool.rows(self._pool.nodes) if len(self.lower) <= NARROW_ROWS else None

    @cached_property
    def _pool_keys(self) -> set[bytes]:
        return set(_keys(self._pool.rows(self._pool.nodes)))


def _keys(rows: Tensor) -> list[bytes]:
    # Adding zero turns −0 into 0.
    return [row.tobytes() for row in (rows.detach().cpu() + 0.0).numpy()]
