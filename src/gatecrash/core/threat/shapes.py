"""On a graph with types: which fake nodes may be made, and how many links of each relation they may have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.types import NO_RELATION, LinkType, Types
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.rows import RowRules

Ends = tuple[int | None, int | None]
"""The least and the most links. None leaves that to the real nodes."""


@dataclass(frozen=True, eq=False)
class FakeType:
    """`links` has the least and the most of each type of link that such a node may have. It may have no other."""

    count: int
    rows: RowRules
    domain: Domain
    links: dict[LinkType, tuple[int, int]]
    usual_links: int

    @property
    def least_links(self) -> int:
        return sum(least for least, _ in self.links.values())


@dataclass(frozen=True, eq=False)
class Shapes:
    """`usable` are the types of link that the threat allows at all. `are_named` says that it names its fake types.

    `unread` only arrive at a fake node, and the model is known to pass nothing back along them.
    """

    graph: Graph
    types: Types
    fakes: dict[int, FakeType]
    usable: tuple[LinkType, ...]
    are_named: bool
    unread: tuple[LinkType, ...] = ()

    @classmethod
    def of(
        cls,
        graph: Graph,
        counts: Mapping[int, int],
        are_named: bool,
        rows: Mapping[int, RowRules],
        features: str,
        relations: Sequence[tuple[str, Ends]] | None,
    ) -> Shapes:
        types = graph.types
        assert types is not None
        stated = {r: ends for name, ends in relations or () for r in types.relation_numbers(name)}
        usable = tuple(link for link in types.links if relations is None or stated.keys() & set(link))
        fakes = {}
        for number, count in counts.items():
            links, mean = {}, 0.0
            for link in (each for each in types.links_of(number) if each in usable):
                degrees, far = real_degrees(graph, link), types.links[link][1]
                # Limits are for the relation's source. They are for its other end only if no source may be fake.
                least, most = stated.get(link.out) or (far not in counts and stated.get(link.back)) or (None, None)
                least = min(int(degrees.min()), degrees.max() if most is None else most) if least is None else least
                links[link] = int(least), max(int(degrees.max()), least) if most is None else most
                mean += float(np.clip(degrees.mean(), *links[link]))
            fakes[number] = FakeType(count, rows[number], rows[number].domain(features), links, max(ceil(mean), 1))
            if are_named and not any(most for _, most in links.values()):
                raise InputError(
                    f"A fake {types.nodes[number].name} can have no link in the relations that are allowed."
                )
        return cls(graph, types, fakes, usable, are_named)

    def partners(self, link: LinkType, linkable: Ints) -> Ints:
        return linkable[self.graph.node_type[linkable] == self.types.links[link][1]]

    def room(self, nodes: int, linkable: Ints, max_degree: int | None) -> int:
        """No more edges than this can the fake nodes have."""
        counts = np.bincount(self.graph.node_type[linkable], minlength=len(self.types.nodes))
        for number, fake in self.fakes.items():
            counts[number] += fake.count
        degrees = [
            sum(min(most, int(counts[self.types.links[link][1]])) for link, (_, most) in fake.links.items())
            for fake in self.fakes.values()
        ]
        room = 0
        for degree, count in sorted(zip(degrees, (fake.count for fake in self.fakes.values()), strict=True))[::-1]:
            room, nodes = room + min(count, nodes) * min(degree, max_degree or degree), nodes - min(count, nodes)
        return room

    def usual_edges(self, nodes: int, mean_degree: int) -> int:
        """Named types get their own mean degree. Otherwise it is the graph's, if some type can exist with that."""
        if self.are_named:
            return sum(fake.count * fake.usual_links for fake in self.fakes.values())
        return nodes * max(mean_degree, min((fake.least_links for fake in self.fakes.values()), default=0))

    def counts(self, injection: Injection, link: LinkType) -> Ints:
        """Each fake node's links of this type."""
        ends, relations = injection.edges.numpy() - self.graph.num_nodes, injection.link_types(self.graph).numpy()
        nodes = np.concatenate([ends[s, (relations[s] == link.out) & (relations[1 - s] == link.back)] for s in (0, 1)])
        return np.bincount(nodes[nodes >= 0], minlength=injection.num_nodes)

    def misshapen(self, injection: Injection) -> list[tuple[int, LinkType, int]]:
        """Each fake node with too few or too many links of a type, with that type and their number."""
        kinds = self.types.of_rows(injection.features).numpy()
        found = []
        for number, fake in self.fakes.items():
            for link, (least, most) in fake.links.items():
                counts = self.counts(injection, link)
                wrong = np.flatnonzero((kinds == number) & ((counts < least) | (counts > most)))
                found += [(int(node), link, int(counts[node])) for node in wrong]
        return found

    def well_shaped(self, injection: Injection) -> Injection:
        """Without the fake nodes that have lost a link which they need."""
        while wrong := [node for node, _, _ in self.misshapen(injection)]:
            injection = injection.keeping(np.setdiff1d(np.arange(injection.num_nodes), wrong), self.graph)
        return injection


def real_degrees(graph: Graph, link: LinkType) -> Ints:
    """How many such links each real node has that could have one."""
    assert graph.types is not None
    assert graph.edge_type is not None
    relation, end = (link.back, 1) if link.out == NO_RELATION else (link.out, 0)
    edges = graph.edge_index.numpy()[:, graph.edge_type.numpy() == relation]
    counts = np.bincount(edges[end, edges[0] != edges[1]], minlength=graph.num_nodes)
    return counts[graph.nodes_of(graph.types.links[link][0])]
