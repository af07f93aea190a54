"""One hop of a message-passing layer, in a form that can be evaluated for any few receivers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.in_edges import InEdges, pieces
from gatecrash.core.runtime.scratch import filled

VALUES_PER_CHUNK = 2**21
VALUES_PER_ROW = 128

Summariser = Callable[[Ints], Tensor]


class LayerDecomposition(ABC):
    """Each row is projected on its own, its senders' projections are summarised, and the row is finished on its own.

    A `table` holds every row's projection. A `degree` counts self-loops.
    """

    values_per_edge: ClassVar[int]
    """About how many temporary values an edge takes while it is summarised."""

    adds_loops: bool
    has_own_term: bool

    @abstractmethod
    def project(self, x: Tensor) -> Tensor:
        """All that the layer computes from a row on its own, side by side."""

    @abstractmethod
    def summariser(self, table: Tensor, in_edges: InEdges, degree: np.ndarray) -> Summariser:
        """A function from sorted rows to their summaries."""

    @abstractmethod
    def aggregate(self, summary: Tensor, degree: np.ndarray, own: Tensor | None) -> Tensor:
        """`own` holds the same rows' projections, if the layer has a term for them."""

    @abstractmethod
    def finish(self, aggregate: Tensor) -> Tensor: ...

    @abstractmethod
    def message(self, projected: Tensor) -> Tensor:
        """What the rows send. It has the shape of an aggregate."""

    def blank(self, x: Tensor) -> Tensor:
        """Something of the output's shape, for a caller that does not read it."""
        return self.finish(self.message(self.project(x)).clone())

    def blocks(self, in_edges: InEdges, rows: Ints) -> list[slice]:
        """Positions in `rows`, in pieces that are summarised within the processor's cache."""
        return pieces(in_edges.links[rows] * self.values_per_edge + VALUES_PER_ROW, VALUES_PER_CHUNK)

    def outputs(
        self,
        table: Tensor,
        in_edges: InEdges,
        rows: Ints,
        then: Callable[[Tensor], Tensor],
        blocks: list[slice] | None = None,
    ) -> Tensor:
        """The hop's outputs for the sorted rows, each chunk passed through `then`."""
        in_edges = in_edges.with_one_loop() if self.adds_loops else in_edges
        degree = in_edges.links + in_edges.loops
        summarise = self.summariser(table, in_edges, degree)

        def compute(block: slice) -> Tensor:
            chosen = rows[block]
            own = table[chosen] if self.has_own_term else None
            return then(self.finish(self.aggregate(summarise(chosen), degree[chosen], own)))

        return filled(blocks or self.blocks(in_edges, rows), compute)
