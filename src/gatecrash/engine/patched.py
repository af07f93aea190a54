"""A graph with an injection's edges laid over it, without copying the graph."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from gatecrash.core.arrays import Bools, Ints, distinct, spans, stable_order
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.in_edges import pieces
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.batch import NO_PARTNER, Batch
from gatecrash.engine.rows import RowReader, RowSet

EDGES_PER_PIECE = 2**20

Edges = tuple[Ints, Ints, Bools]


@dataclass(frozen=True, eq=False)
class _Side:
    """Neighbours in one direction: the graph's own, and the added ones sorted by `ends`."""

    clean: Adjacency
    ends: Ints
    others: Ints

    @classmethod
    def sorted(cls, clean: Adjacency, ends: Ints, others: Ints) -> "_Side":
        order = stable_order(ends)
        return cls(clean, ends[order], others[order])

    def added(self, rows: Ints) -> tuple[Ints, Ints]:
        return np.searchsorted(self.ends, rows), np.searchsorted(self.ends, rows, side="right")


class PatchedGraph:
    """Neighbour queries over real and fake rows alike. Self-loops are left out, and counted apart.

    It can hold several independent copies of the graph, each with an injection of its own. Node i of copy c
    is then row c·stride + i. Without copies, rows are node numbers.
    """

    def __init__(self, graph: Graph, num_fakes: int, source: Ints, target: Ints, copies: int | None = None) -> None:
        self.graph = graph
        self.stride = graph.num_nodes + num_fakes
        self.copies = copies
        starts = np.arange(copies or 1)[:, None] * self.stride + graph.num_nodes
        self.fakes = RowSet((starts + np.arange(num_fakes)).ravel())
        self.touched = RowSet.of(source, target, self.fakes.rows)
        self._out = _Side.sorted(graph.outgoing, source, target)
        self._in = _Side.sorted(graph.incoming, target, source)

    @classmethod
    def of(cls, graph: Graph, injection: Injection) -> "PatchedGraph":
        source, target = injection.edge_index.numpy()
        return cls(graph, injection.num_nodes, source, target)

    @classmethod
    def apart(cls, graph: Graph, batch: Batch) -> "PatchedGraph":
        """One copy of the graph for each injection. Rows past the last copy read as the clean graph."""
        links = np.nonzero(batch.partners != NO_PARTNER)
        start = links[0] * (graph.num_nodes + batch.num_fakes)
        source, target = start + graph.num_nodes + batch.fakes[links], start + batch.partners[links]
        if not batch.directed:
            source, target = np.concatenate([source, target]), np.concatenate([target, source])
        return cls(graph, batch.num_fakes, source, target, len(batch))

    def along(self, incoming: Adjacency, outgoing: Adjacency, with_added: bool) -> "PatchedGraph":
        """The same rows with other real edges, and with or without the injection's."""
        other, kept = copy.copy(self), slice(None if with_added else 0)
        other._in = _Side(incoming, self._in.ends[kept], self._in.others[kept])
        other._out = _Side(outgoing, self._out.ends[kept], self._out.others[kept])
        return other

    def reversed(self) -> "PatchedGraph":
        other = copy.copy(self)
        other._in, other._out = self._out, self._in
        return other

    @property
    def num_rows(self) -> int:
        """With the clean copy after the last."""
        return self.stride * ((self.copies or 0) + 1)

    @property
    def new_edges(self) -> tuple[Ints, Ints]:
        """Their senders and receivers."""
        return self._in.others, self._in.ends

    def nodes(self, rows: Ints) -> Ints:
        return rows if self.copies is None else rows % self.stride

    def cached(self, read: RowReader, rows: Ints) -> Tensor:
        """The rows' values, from a reader that knows the real nodes, with zeros for fake ones."""
        nodes = self.nodes(rows).ravel()
        is_fake = nodes >= self.graph.num_nodes
        found = read(np.where(is_fake, 0, nodes))
        found[is_fake.nonzero()] = 0
        return found.view(*rows.shape, *found.shape[1:])

    def self_loops(self, rows: Ints) -> Ints:
        nodes = self.nodes(rows)
        return np.where(nodes < self.graph.num_nodes, self.graph.self_loops.take(nodes, mode="clip"), 0)

    def clean_in_degree(self, rows: Ints) -> Ints:
        return self._clean_degree(self._in, rows)

    def in_degree(self, rows: Ints) -> Ints:
        start, stop = self._in.added(rows)
        return self._clean_degree(self._in, rows) + stop - start

    def predecessors(self, rows: Ints) -> Edges:
        """Every edge into the rows, as (position in `rows`, sender, is it new)."""
        return self._expand(self._in, rows)

    def new_predecessors(self, rows: Ints) -> tuple[Ints, Ints]:
        """Every new edge into the rows, as (position in `rows`, sender)."""
        owner, positions = spans(*self._in.added(rows))
        return owner, self._in.others[positions]

    def new_receivers(self) -> RowSet:
        return RowSet.of(self._in.ends)

    def old_receivers(self, senders: RowSet, within: RowSet | None) -> RowSet:
        """The rows that the senders have a real edge to, optionally only those within a set."""
        nodes = self.nodes(senders.rows)
        if not len(senders := RowSet(senders.rows[nodes < self.graph.num_nodes])):
            return senders
        real = self.along(self._in.clean, self._out.clean, with_added=False)
        if within is None:
            parts = pieces(self._clean_degree(self._out, senders.rows), EDGES_PER_PIECE)
            return RowSet.of(*(distinct(real._expand(real._out, senders.rows[part])[1]) for part in parts))
        return RowSet.of(*(within.rows[distinct(found)] for _, found, _ in real.pieces_between(senders, within)))

    def has_new_edges(self, senders: Ints, receivers: Ints) -> Bools:
        """For rows that broadcast."""
        return (
            RowSet.of(self._in.others * self.num_rows + self._in.ends).locate(senders * self.num_rows + receivers) >= 0
        )

    def pieces_between(self, senders: RowSet, receivers: RowSet) -> Iterator[Edges]:
        """Edges as (position in `senders`, position in `receivers`, is it new), walked from the cheaper side."""
        walked, other, side, degree = senders, receivers, self._out, self._clean_degree(self._out, senders.rows)
        cost = degree.sum()
        if len(receivers) < cost and (received := self._clean_degree(self._in, receivers.rows)).sum() < cost:
            walked, other, side, degree = receivers, senders, self._in, received
        for piece in pieces(degree, EDGES_PER_PIECE):
            owner, rows, is_new = self._expand(side, walked.rows[piece])
            found = other.locate(rows)
            inside = np.flatnonzero(found >= 0)
            ends = owner[inside] + piece.start, found[inside]
            yield (*ends, is_new[inside]) if side is self._out else (ends[1], ends[0], is_new[inside])

    def edges_between(self, senders: RowSet, receivers: RowSet) -> Edges:
        sender, receiver, is_new = map(np.concatenate, zip(*self.pieces_between(senders, receivers), strict=True))
        return sender, receiver, is_new

    def downstream(self, rows: RowSet, within: RowSet | None = None) -> RowSet:
        """The rows and all that they send to, optionally only those within a set."""
        if within is None:
            return self._widened(self._out, rows)
        reached = (within.rows[distinct(receiver)] for _, receiver, _ in self.pieces_between(rows, within))
        return RowSet.of(within.among(rows.rows), *reached)

    def upstream(self, rows: RowSet) -> RowSet:
        """The rows and all that send to them."""
        return self._widened(self._in, rows)

    def _widened(self, side: _Side, rows: RowSet) -> RowSet:
        parts = pieces(self._clean_degree(side, rows.rows), EDGES_PER_PIECE)
        if len(parts) == 1 or self.copies is not None:
            return RowSet.of(rows.rows, self._expand(side, rows.rows)[1])
        # For so many edges, marking every row is cheaper than sorting.
        marked = np.zeros(self.stride, dtype=bool)
        marked[rows.rows] = True
        for part in parts:
            marked[self._expand(side, rows.rows[part])[1]] = True
        return RowSet(np.flatnonzero(marked))

    def _clean_degree(self, side: _Side, rows: Ints) -> Ints:
        nodes, pointers = self.nodes(rows), side.clean.pointers
        return pointers.take(nodes + 1, mode="clip") - pointers.take(nodes, mode="clip")

    def _expand(self, side: _Side, rows: Ints) -> Edges:
        nodes, pointers = self.nodes(rows), side.clean.pointers
        owner, positions = spans(pointers.take(nodes, mode="clip"), pointers.take(nodes + 1, mode="clip"))
        neighbours = side.clean.neighbours[positions]
        if self.copies is not None:
            neighbours += (rows - nodes)[owner]
        new_owner, new_positions = spans(*side.added(rows))
        return (
            np.concatenate([owner, new_owner]),
            np.concatenate([neighbours, side.others[new_positions]]),
            np.arange(len(owner) + len(new_owner)) >= len(owner),
        )
