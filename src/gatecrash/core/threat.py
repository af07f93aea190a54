"""What the attacker may add."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gatecrash.core.arrays import Ints, Nodes, node_numbers
from gatecrash.core.domains import DOMAINS, Domain
from gatecrash.core.errors import InputError, require_choice, require_count
from gatecrash.core.graph import Graph

MOST_DEFAULT_NODES = 500
MOST_FAKE_VALUES = 2**28
MOST_FAKE_EDGES = 10**8


@dataclass(frozen=True)
class Threat:
    """The attacker's budget.

    Args:
        nodes: Fake nodes. By default 1% of the real ones: at least 1, at most 500.
        edges: New edges in total, each counted once. By default the mean degree, rounded up, per fake node.
        max_degree: Edges that one fake node may have.
        features: `realistic`, `box` or `zero`.
        linkable: The real nodes that accept a link, as numbers or a mask. By default all.
        directed: Links go one way only, out of a fake node. By default they go both ways.
    """

    nodes: int | None = None
    edges: int | None = None
    max_degree: int | None = None
    features: str = "realistic"
    linkable: Nodes | None = None
    directed: bool = False

    def __post_init__(self) -> None:
        for name in ("nodes", "edges", "max_degree"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
                object.__setattr__(self, name, int(getattr(self, name)))
        require_choice("feature domain", self.features, DOMAINS)

    def on(self, graph: Graph) -> "Budget":
        """Fill in the defaults from the graph, and refuse a budget that cannot exist there."""
        nodes = self.nodes or min(max(graph.num_nodes // 100, 1), MOST_DEFAULT_NODES)
        if nodes * graph.num_features > MOST_FAKE_VALUES:
            raise InputError(
                f"{nodes:,} fake nodes of {graph.num_features:,} features are past the limit of "
                f"{MOST_FAKE_VALUES:,} fake values."
            )
        if self.linkable is None:
            linkable = np.arange(graph.num_nodes)
        else:
            linkable = node_numbers(self.linkable, graph.num_nodes, "linkable")
            if not len(linkable):
                raise InputError("linkable holds no node, so a fake node could reach nothing.")

        room = self._room(nodes, len(linkable))
        mean_degree = max(math.ceil(2 * graph.num_edges / graph.num_nodes), 1) if self.edges is None else 0
        edges = self.edges or min(nodes * mean_degree, room)
        if edges > room:
            limit = f" and a max_degree of {self.max_degree:,}" if self.max_degree else ""
            raise InputError(
                f"{edges:,} edges cannot exist: with {nodes:,} fake and {len(linkable):,} linkable "
                f"nodes{limit}, at most {room:,} can."
            )
        if edges > MOST_FAKE_EDGES:
            raise InputError(f"{edges:,} edges are past the limit of {MOST_FAKE_EDGES:,}.")
        threat = replace(
            self, nodes=nodes, edges=edges, linkable=None if self.linkable is None else tuple(linkable.tolist())
        )
        degree = min(self.max_degree or edges, edges)
        return Budget(threat, nodes, edges, degree, linkable, DOMAINS[self.features](graph), self.directed)

    def _room(self, nodes: int, linkable: int) -> int:
        """The most edges that the fake nodes can have."""
        to_fakes = (nodes - 1) * (2 if self.directed else 1)
        degree = self.max_degree or linkable + to_fakes
        to_real = min(degree, linkable)
        return nodes * to_real + nodes * min(degree - to_real, to_fakes) // 2


@dataclass(frozen=True, eq=False)
class Budget:
    """A threat as it applies to one graph, with nothing left open."""

    threat: Threat
    nodes: int
    edges: int
    max_degree: int
    linkable: Ints
    domain: Domain
    directed: bool

    @property
    def links_per_fake(self) -> int:
        """The most links to real nodes that one fake node can have."""
        return min(self.max_degree, len(self.linkable))

    def even_degrees(self, partners: int) -> Ints:
        """The edges shared evenly among the fake nodes, when each can choose from so many partners."""
        edges = min(self.edges, self.nodes * min(self.max_degree, partners))
        return edges // self.nodes + (np.arange(self.nodes) < edges % self.nodes)
