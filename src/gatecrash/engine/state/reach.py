"""The edges along which an edit's changes travel: the real ones that lead towards a target, and the injection's."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gatecrash.core.arrays import Bools, Ints, spans, stable_order
from gatecrash.core.graph.types import NO_RELATION
from gatecrash.core.threat.edge_values import EdgeEntries
from gatecrash.engine.executor.edges import num_relations
from gatecrash.engine.state.keys import Slots
from gatecrash.engine.trace.values import Aggregate, Relation, Value
from gatecrash.engine.traced import TracedEngine

MOST_EDGES_COPIED = 2**21


class Listing(NamedTuple):
    """Edges by the node at one end, with the node at the other and, if they count, each edge's number.

    If some are `wanted`, only the edges to those are given.
    """

    starts: Ints
    stops: Ints
    others: Ints
    numbers: Ints | None
    wanted: Bools | None = None

    @classmethod
    def of(cls, nodes: Ints, others: Ints, numbers: Ints | None, size: int) -> Listing:
        order, (starts, stops) = stable_order(nodes), np.zeros((2, size), dtype=np.int64)
        stops[nodes[order]], starts[nodes[order[::-1]]] = np.arange(len(order)) + 1, np.arange(len(order))[::-1]
        return cls(starts, stops, others[order], None if numbers is None else numbers[order])

    def expand(self, nodes: Ints) -> tuple[Ints, Ints, Ints]:
        """Every edge of the nodes, as (position in `nodes`, other node, number)."""
        owner, places = spans(self.starts[nodes], self.stops[nodes])
        if self.wanted is not None:
            is_wanted = self.wanted[self.others[places]]
            owner, places = owner[is_wanted], places[is_wanted]
        return owner, self.others[places], places if self.numbers is None else self.numbers[places]


def one_way(links: Ints) -> Ints:
    """Each direction of each link, as (sender, receiver, relation, the link's place)."""
    places = np.arange(links.shape[1])
    edges = np.concatenate([[*links[[0, 1, 2]], places], [*links[[1, 0, 3]], places]], axis=1)
    return edges[:, edges[2] != NO_RELATION]


class Reach:
    """A value with no hop left matters only at the targets, and one with one hop left only at those that send to them.

    `edges` are the injection's, as `one_way` gives them. In a listing of those, a number is a place in `edges`.
    """

    def __init__(self, engine: TracedEngine, fakes: int, own_links: bool) -> None:
        self.graph, self.size = engine.graph, engine.graph.num_nodes + fakes
        self._lists, self._hops_left = engine.clean_graph.lists, engine.program.hops_left
        self.device, self.slots, self.num_relations = engine.device, Slots(self.size), num_relations(self.graph)
        self.position = np.full(self.size, -1)
        self.position[engine.targets] = np.arange(len(engine.targets))
        feeds = (self.position >= 0) | (np.arange(self.size) >= self.graph.num_nodes) | own_links
        feeds[self.graph.incoming.expand(engine.targets)[1]] = True
        self._matters = self.position >= 0, feeds, np.ones(self.size, dtype=bool)
        self._real, self._new = cache(self._real_listing), cache(self._new_listing)

    def link(self, links: Ints, values: EdgeEntries | None = None) -> None:
        self.values = values
        self.links, self.edges, self.num_links = links, one_way(links), links.shape[1]
        self._new.cache_clear()

    def level(self, value: Value) -> int:
        return int(min(self._hops_left[value], len(self._matters) - 1))

    def matters(self, level: int) -> Bools:
        return self._matters[level]

    def carried(self, aggregate: Aggregate, edges: Ints) -> Bools:
        """Which of these new edges it takes, at a node that matters."""
        return self._carried(aggregate.relation, aggregate.end, self.level(aggregate), edges)

    def listings(self, aggregate: Aggregate, by_end: int) -> tuple[Listing, Listing]:
        """Its real edges and its new ones, as far as they end at a node that matters."""
        key = aggregate.relation, aggregate.end, self.level(aggregate), by_end
        return self._real(*key), self._new(*key)

    def _carried(self, relation: Relation, end: int, level: int, edges: Ints) -> Bools:
        return self._lists[relation].takes_new[edges[2]] & self._matters[level][edges[end]]

    def _real_listing(self, relation: Relation, end: int, level: int, by_end: int) -> Listing:
        lists, matters = self._lists[relation], self._matters[level]

        def whole(side: int) -> Listing:
            pointers = np.pad(lists.by_end[side].pointers, (0, self.size - self.graph.num_nodes), "edge")
            numbers = None if lists.numbers is None else lists.numbers[side]
            return Listing(pointers[:-1], pointers[1:], lists.by_end[side].neighbours, numbers)

        near, nodes = whole(end), np.flatnonzero(matters)
        if by_end == end:
            return near
        if (near.stops[nodes] - near.starts[nodes]).sum() > MOST_EDGES_COPIED:
            return whole(by_end)._replace(wanted=matters)
        owner, others, numbers = near.expand(nodes)
        return Listing.of(others.astype(np.int64), nodes[owner], None if lists.numbers is None else numbers, self.size)

    def _new_listing(self, relation: Relation, end: int, level: int, by_end: int) -> Listing:
        numbers = np.flatnonzero(self._carried(relation, end, level, self.edges))
        return Listing.of(self.edges[by_end, numbers], self.edges[1 - by_end, numbers], numbers, self.size)
