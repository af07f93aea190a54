"""A graph with an injection's edges laid over it, without copying the graph."""

import copy
from collections.abc import Iterator

import numpy as np

from gatecrash.core.arrays import Bools, Ints, distinct
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.in_edges import pieces
from gatecrash.core.graph.overlay import Overlay
from gatecrash.core.threat.edge_choice import EdgeChoice
from gatecrash.core.threat.edge_values import EdgeEntries
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.batch import NO_PARTNER, Batch
from gatecrash.engine.rows import RowSet

EDGES_PER_PIECE = 2**20


class PatchedGraph:
    """Neighbour queries over real and fake rows alike. Self-loops are left out.

    It can hold several independent copies of the graph, each with an injection of its own. Node i of copy c
    is then row c·stride + i. Without copies, rows are node numbers, and `own_links` are the senders and receivers of
    the new edges between real nodes. `added` are all new edges as given, with their `relations` and `values`.
    """

    def __init__(
        self,
        graph: Graph,
        num_fakes: int,
        source: Ints,
        target: Ints,
        copies: int | None = None,
        relations: Ints | None = None,
        values: EdgeEntries | None = None,
    ) -> None:
        self.graph, self.added, self.values = graph, np.stack([source, target]), values
        self.relations = np.zeros_like(source) if relations is None else relations
        self.stride = graph.num_nodes + num_fakes
        self.copies = copies
        starts = np.arange(copies or 1)[:, None] * self.stride + graph.num_nodes
        self.fakes = RowSet((starts + np.arange(num_fakes)).ravel())
        self.touched = RowSet.of(source, target, self.fakes.rows)
        is_own = np.maximum(source, target) < graph.num_nodes
        self.own_links = source[is_own], target[is_own]
        self.outgoing = Overlay.of(graph.outgoing, source, target, None if copies is None else self.stride, relations)
        self.incoming = Overlay.of(graph.incoming, target, source, None if copies is None else self.stride, relations)

    @classmethod
    def of(cls, graph: Graph, injection: Injection) -> PatchedGraph:
        injection = injection.on(graph)
        (source, target), relations = injection.edge_index.numpy(), injection.edge_type
        numbers = None if relations is None else relations.numpy()
        return cls(graph, injection.num_nodes, source, target, relations=numbers, values=injection.listed_values)

    @classmethod
    def apart(cls, graph: Graph, batch: Batch, choice: EdgeChoice | None = None) -> PatchedGraph:
        """One copy of the graph for each injection. Rows past the last copy read as the clean graph."""
        links = np.nonzero(batch.partners != NO_PARTNER)
        start = links[0] * (graph.num_nodes + batch.num_fakes)
        source, target = start + graph.num_nodes + batch.fakes[links], start + batch.partners[links]
        relations = None
        if batch.relations is not None:
            relations = batch.relations[links[0], :, links[1]].T.ravel()
            source, target = np.stack([np.append(source, target), np.append(target, source)])[:, relations >= 0]
            relations = relations[relations >= 0]
        elif not batch.directed:
            source, target = np.concatenate([source, target]), np.concatenate([target, source])
        stride = graph.num_nodes + batch.num_fakes
        values = (
            None if choice is None else choice(source % stride, target % stride, 0 if relations is None else relations)
        )
        return cls(graph, batch.num_fakes, source, target, len(batch), relations, values)

    def along(self, incoming: Adjacency, outgoing: Adjacency, with_added: bool | Bools) -> PatchedGraph:
        """The same rows with other real edges, and with or without the injection's."""
        other = copy.copy(self)
        other.incoming, other.outgoing = (
            self.incoming.over(incoming, with_added),
            self.outgoing.over(outgoing, with_added),
        )
        return other

    def reversed(self) -> PatchedGraph:
        other = copy.copy(self)
        other.incoming, other.outgoing = self.outgoing, self.incoming
        return other

    @property
    def num_rows(self) -> int:
        """With the clean copy after the last."""
        return self.stride * ((self.copies or 0) + 1)

    @property
    def new_edges(self) -> tuple[Ints, Ints]:
        """Their senders and receivers."""
        return self.incoming.others, self.incoming.ends

    def nodes(self, rows: Ints) -> Ints:
        return self.incoming.nodes(rows)

    def new_receivers(self) -> RowSet:
        return RowSet.of(self.incoming.ends)

    def old_receivers(self, senders: RowSet, within: RowSet | None) -> RowSet:
        """The rows that the senders have a real edge to, optionally only those within a set."""
        nodes = self.nodes(senders.rows)
        if not len(senders := RowSet(senders.rows[nodes < self.graph.num_nodes])):
            return senders
        real = self.along(self.incoming.real, self.outgoing.real, with_added=False)
        if within is None:
            parts = pieces(self.outgoing.real_degree(senders.rows), EDGES_PER_PIECE)
            return RowSet.of(*(distinct(real.outgoing.edges(senders.rows[part])[1]) for part in parts))
        return RowSet.of(*real._reached(senders, within))

    def has_new_edges(self, senders: Ints, receivers: Ints) -> Bools:
        """For rows that broadcast."""
        return (
            RowSet.of(self.incoming.others * self.num_rows + self.incoming.ends).locate(
                senders * self.num_rows + receivers
            )
            >= 0
        )

    def _reached(self, senders: RowSet, receivers: RowSet) -> Iterator[Ints]:
        """Those of the receivers that the senders have an edge to, in pieces, walked from the cheaper side."""
        walked, other, side, degree = senders, receivers, self.outgoing, self.outgoing.real_degree(senders.rows)
        cost = degree.sum()
        if len(receivers) < cost and (received := self.incoming.real_degree(receivers.rows)).sum() < cost:
            walked, other, side, degree = receivers, senders, self.incoming, received
        for piece in pieces(degree, EDGES_PER_PIECE):
            owner, rows, _ = side.edges(walked.rows[piece])
            found = other.locate(rows)
            positions = found[found >= 0] if side is self.outgoing else owner[found >= 0] + piece.start
            yield receivers.rows[distinct(positions)]

    def downstream(self, rows: RowSet, within: RowSet | None = None) -> RowSet:
        """The rows and all that they send to, optionally only those within a set."""
        if within is None:
            return self._widened(self.outgoing, rows)
        return RowSet.of(within.among(rows.rows), *self._reached(rows, within))

    def upstream(self, rows: RowSet) -> RowSet:
        """The rows and all that send to them."""
        return self._widened(self.incoming, rows)

    def _widened(self, side: Overlay, rows: RowSet) -> RowSet:
        parts = pieces(side.real_degree(rows.rows), EDGES_PER_PIECE)
        if len(parts) == 1 or self.copies is not None:
            return RowSet.of(rows.rows, side.edges(rows.rows)[1])
        # For so many edges, marking every row is cheaper than sorting.
        marked = np.zeros(self.stride, dtype=bool)
        marked[rows.rows] = True
        for part in parts:
            marked[side.edges(rows.rows[part])[1]] = True
        return RowSet(np.flatnonzero(marked))
