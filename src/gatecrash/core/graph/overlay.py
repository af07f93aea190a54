"""A graph's neighbour lists with an injection's edges laid over them. The graph's own are never copied."""

from dataclasses import dataclass, replace

import numpy as np

from gatecrash.core.arrays import Bools, Ints, spans, stable_order
from gatecrash.core.graph.adjacency import Adjacency

_NONE = np.empty(0, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Overlay:
    """In one direction. The added edges are sorted by `ends`, and lead to `others`. Fake rows have no real edge.

    With a `stride`, row c·stride + i is node i in the c-th of many independent copies of the graph. `relations` are
    those of the added edges, if the graph has types, and `places` are theirs in the order in which they were given.
    """

    real: Adjacency
    ends: Ints
    others: Ints
    stride: int | None = None
    relations: Ints | None = None
    places: Ints | None = None

    @classmethod
    def of(
        cls,
        real: Adjacency,
        ends: Ints = _NONE,
        others: Ints = _NONE,
        stride: int | None = None,
        relations: Ints | None = None,
    ) -> Overlay:
        order = stable_order(ends)
        return cls(real, ends[order], others[order], stride, None if relations is None else relations[order], order)

    def over(self, real: Adjacency, with_added: bool | Bools = True) -> Overlay:
        """`with_added` may say for each relation whether its added edges stay."""
        if np.all(with_added):
            return replace(self, real=real)
        if self.relations is None or self.places is None or not np.any(with_added):
            return Overlay(real, _NONE, _NONE, self.stride)
        kept = np.asarray(with_added)[self.relations]
        return Overlay(real, self.ends[kept], self.others[kept], self.stride, self.relations[kept], self.places[kept])

    def nodes(self, rows: Ints) -> Ints:
        return rows if self.stride is None else rows % self.stride

    def real_span(self, rows: Ints) -> tuple[Ints, Ints]:
        """Where each row's edges start and stop in the real lists."""
        nodes = self.nodes(rows)
        return self.real.pointers.take(nodes, mode="clip"), self.real.pointers.take(nodes + 1, mode="clip")

    def added_span(self, rows: Ints) -> tuple[Ints, Ints]:
        return np.searchsorted(self.ends, rows), np.searchsorted(self.ends, rows, side="right")

    def real_degree(self, rows: Ints) -> Ints:
        start, stop = self.real_span(rows)
        return stop - start

    def degree(self, rows: Ints) -> Ints:
        start, stop = self.added_span(rows)
        return self.real_degree(rows) + stop - start

    def real_edges(self, rows: Ints) -> tuple[Ints, Ints, Ints]:
        """As (position in `rows`, neighbour, place in the real lists)."""
        owner, places = spans(*self.real_span(rows))
        neighbours = self.real.neighbours[places].astype(np.int64, copy=False)
        if self.stride is not None:
            neighbours += (rows - self.nodes(rows))[owner]
        return owner, neighbours, places

    def added_edges(self, rows: Ints) -> tuple[Ints, Ints]:
        """As (position in `rows`, neighbour)."""
        owner, places = spans(*self.added_span(rows))
        return owner, self.others[places]

    def edges(self, rows: Ints) -> tuple[Ints, Ints, Bools]:
        """As (position in `rows`, neighbour, is it added), with the real ones first."""
        (owner, neighbours, _), (new_owner, others) = self.real_edges(rows), self.added_edges(rows)
        is_added = np.arange(len(owner) + len(new_owner)) >= len(owner)
        return np.concatenate([owner, new_owner]), np.concatenate([neighbours, others]), is_added
