"""The interface of a stand-in."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import Changes, RowSet

EdgeSlope = Callable[[Ints, Ints], Tensor]
"""From senders and receivers, as rows that broadcast, to the loss's slope in each one-way edge's weight."""


class UnsupportedError(Exception):
    """The model does something that the incremental way cannot follow."""


@dataclass(frozen=True, eq=False)
class Hop:
    """The work of one layer under one wiring.

    `live` rows get their inputs at each call. `known` holds projected inputs that differ from the clean
    graph's but stay fixed. All other rows have their clean inputs.
    """

    patched: PatchedGraph
    live: RowSet
    outputs: RowSet
    known: Changes | None = None


class StandIn(ABC):
    """One hop of a layer, split in three: `finish(aggregate(project(x)))`. Only the middle mixes rows."""

    reads_sender_degree = False
    """Whether a new edge at a node changes the messages that it sends along its old ones."""

    clean: Tensor
    """Every real row's projection on the clean graph."""

    @abstractmethod
    def project(self, x: Tensor) -> Tensor:
        """All that the layer computes from a row on its own, side by side."""

    @abstractmethod
    def aggregator(self, hop: Hop) -> Callable[[Tensor], Tensor]:
        """A function from the live rows' projections to the output rows' aggregates."""

    def finish(self, aggregate: Tensor) -> Tensor:
        return aggregate

    @abstractmethod
    def edge_slope(self, hop: Hop, aggregate: Tensor, gradient: Tensor) -> EdgeSlope:
        """Given the loss's gradient in the aggregates, and a hop whose inputs are all `known`.

        An edge's weight scales its message, its share of the receiver's degree and its softmax term.
        """

    def projected(self, hop: Hop, rows: Ints) -> Tensor:
        """The projections of rows that are not live."""
        clean = hop.patched.cached(self.clean, rows)
        return clean if hop.known is None else hop.known.over(clean, rows)
