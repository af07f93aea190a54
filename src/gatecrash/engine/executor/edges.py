"""Some edges into some rows, and the lists that they are taken from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatecrash.core.arrays import Bools, Ints, group_pointers, spans, stable_order
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.graph import Graph
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import RowSet
from gatecrash.engine.trace.values import RECEIVER, SENDER


@dataclass(frozen=True, eq=False)
class Edges:
    """Edge i has the row `rows[owner[i]]` at `end`, and `far[i]` at the other. `owner` is sorted.

    `numbers` are the edges' own in the graph, if the model reads edge values. Past those, one number for each relation
    stands for a new edge with typical values. New edges with their own values count on from there.
    """

    rows: RowSet
    end: int
    owner: Ints
    far: Ints
    numbers: Ints | None

    def __len__(self) -> int:
        return len(self.owner)

    def at(self, end: int) -> Ints:
        return self._near if end == self.end else self.far

    def distinct_at(self, end: int) -> RowSet:
        return self._distinct_near if end == self.end else self._distinct_far

    def among(self, chosen: Bools | Ints | slice, rows: RowSet | None = None) -> Edges:
        """The chosen edges. With `rows`, which must hold their owners, those are counted afresh."""
        owner = self.owner[chosen] if rows is None or rows is self.rows else rows.locate(self._near[chosen])
        numbers = None if self.numbers is None else self.numbers[chosen]
        return Edges(self.rows if rows is None else rows, self.end, owner, self.far[chosen], numbers)

    def joined(self, other: Edges) -> Edges:
        if not (len(self) and len(other)):
            return self if len(self) else other
        owner, far = np.concatenate([self.owner, other.owner]), np.concatenate([self.far, other.far])
        numbers = None if self.numbers is None else np.concatenate([self.numbers, np.asarray(other.numbers)])
        return Edges(self.rows, self.end, owner, far, numbers).among(np.argsort(owner, kind="stable"))

    @cached_property
    def _near(self) -> Ints:
        return self.rows.rows[self.owner]

    @cached_property
    def _distinct_near(self) -> RowSet:
        has_edge = np.zeros(len(self.rows), dtype=bool)
        has_edge[self.owner] = True
        return self.rows if has_edge.all() else RowSet(self.rows.rows[has_edge])

    @cached_property
    def _distinct_far(self) -> RowSet:
        return RowSet.of(self.far)


@dataclass(frozen=True, eq=False)
class EdgeLists:
    """A relation's real edges, listed by the node at each end. `takes_new` says which types of fake edge it takes."""

    by_end: dict[int, Adjacency]
    numbers: dict[int, Ints] | None
    takes_new: Bools

    @classmethod
    def of_links(cls, graph: Graph) -> EdgeLists:
        return cls({SENDER: graph.outgoing, RECEIVER: graph.incoming}, None, np.ones(num_relations(graph), dtype=bool))

    @classmethod
    def numbered(cls, graph: Graph, numbers: Ints, takes_new: Bools) -> EdgeLists:
        ends = graph.edge_index.numpy()[:, numbers]
        orders = {end: stable_order(ends[end]) for end in (SENDER, RECEIVER)}
        lists = {
            end: Adjacency(group_pointers(ends[end], graph.num_nodes), ends[1 - end][orders[end]]) for end in orders
        }
        return cls(lists, {end: numbers[order] for end, order in orders.items()}, takes_new)

    def towards(self, end: int, patched: PatchedGraph) -> PatchedGraph:
        """The relation with the injection's edges, turned so that they all lead to that end."""
        view = patched.along(self.by_end[RECEIVER], self.by_end[SENDER], self.takes_new)
        return view if end == RECEIVER else view.reversed()

    def old_edges(self, view: PatchedGraph, end: int, rows: RowSet, chosen: Ints) -> Edges:
        """The real edges of the rows at the chosen positions."""
        owner, far, places = view.incoming.real_edges(rows.rows[chosen])
        return Edges(rows, end, chosen[owner], far, None if self.numbers is None else self.numbers[end][places])

    def old_edges_from(self, view: PatchedGraph, end: int, rows: RowSet, senders: RowSet) -> Edges:
        """The real edges of the rows that have one of the senders at the far end, walked from there."""
        sender, near, places = view.outgoing.real_edges(senders.rows)
        kept = np.flatnonzero((owner := rows.locate(near)) >= 0)
        kept = kept[stable_order(owner[kept])]
        numbers = None if self.numbers is None else self.numbers[1 - end][places[kept]]
        return Edges(rows, end, owner[kept], senders.rows[sender[kept]], numbers)

    def new_edges(self, view: PatchedGraph, end: int, rows: RowSet) -> Edges:
        added, numbers = view.incoming, None
        owner, places = spans(*added.added_span(rows.rows))
        if self.numbers is not None and view.values is not None and added.places is not None:
            numbers = view.graph.num_listed + num_relations(view.graph) + added.places[places]
        elif self.numbers is not None:
            numbers = view.graph.num_listed + (places * 0 if added.relations is None else added.relations[places])
        return Edges(rows, end, owner, added.others[places], numbers)


def num_relations(graph: Graph) -> int:
    return len(graph.types.relations) if graph.types else 1
