"""The interface of a cached aggregation."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.scratch import filled
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.accelerators.weighting import Weighting
from gatecrash.engine.base import EdgeSlope
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import Changes, RowReader, RowSet, take
from gatecrash.models.chunks.decomposition import LayerDecomposition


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


class CachedAggregation(ABC):
    """Answers the middle of `form.finish(aggregate(form.project(x)))`, the only part that mixes rows.

    `clean` reads real nodes' projections on the clean graph, and `summaries` their summaries. Those are
    kept for `rows` only, and read as zero elsewhere.
    """

    form: LayerDecomposition

    reads_sender_degree = False
    """Whether a new edge at a node changes the messages that it sends along its old ones."""

    def __init__(self, graph: Graph, table: Tensor, rows: Ints, weighting: Weighting) -> None:
        self._weighting = weighting
        self._clean_graph = PatchedGraph.of(graph, Injection.empty(graph))
        in_edges = weighting.in_edges(self._clean_graph)
        degree = weighting.clean_degree(self._clean_graph, np.arange(graph.num_nodes))
        summarise = self.form.summariser(table, in_edges, degree)
        kept = filled(self.form.blocks(in_edges, rows), lambda block: summarise(rows[block]))
        self.clean: RowReader = partial(take, table)
        self.summaries = partial(take, kept) if len(rows) == graph.num_nodes else Changes(RowSet(rows), kept).or_zero

    def clean_output(self, nodes: Ints, x: Tensor) -> Tensor:
        """The hop's output for real nodes on the clean graph, where `x` is their input."""
        degree = self._weighting.clean_degree(self._clean_graph, nodes)
        own = self.form.project(x) if self.form.has_own_term else None
        return self.form.finish(self.form.aggregate(self.summaries(nodes), degree, own))

    @abstractmethod
    def aggregator(self, hop: Hop) -> Callable[[Tensor], Tensor]:
        """A function from the live rows' projections to the output rows' aggregates."""

    @abstractmethod
    def edge_slope(self, hop: Hop, aggregate: Tensor, gradient: Tensor) -> EdgeSlope:
        """Given the loss's gradient in the aggregates, and a hop whose inputs are all `known`.

        An edge's weight scales its message, its share of the receiver's degree and its softmax term.
        """

    def projected(self, hop: Hop, rows: Ints) -> Tensor:
        """The projections of rows that are not live."""
        clean = hop.patched.cached(self.clean, rows)
        return clean if hop.known is None else hop.known.over(clean, rows)
