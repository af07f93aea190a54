"""What the attacker may add."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError, require_choice, require_count
from gatecrash.core.graph.graph import EDGE_FIELDS, Graph
from gatecrash.core.graph.selection import Selection, select
from gatecrash.core.threat.domains import DOMAINS, Domain
from gatecrash.core.threat.domains.limits import Bounded, ColumnName, Fixed, Limit, column_named, limited, limits_on
from gatecrash.core.threat.resemblance import Resemblance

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
        features: `copies`, `realistic`, `box` or `zero`.
        linkable: The real nodes that accept a link, as numbers, a mask or ids. By default all.
        directed: Whether links go one way only, out of a fake node, or both ways. By default they go both ways
            and, on a graph that has one-way edges, one way too: the worse counts.
        link_targets: Whether a fake node may link to a target itself.
        fixed: Columns with one value in every fake node, by name or number: `{"age": 0, "plan": "free"}`.
        bounds: Columns with a lowest and a highest value, either of which may be None: `{"posts": (0, 20)}`.
        fake_edge: A fake edge's weight or attributes, for a model that takes them. By default typical real ones.
        stealth: Whether every fake node must lie within the real nodes' usual range of CAD and of homophily.
        static: Columns, or `edge_weight`, that seem to follow from the graph but that no fake node changes in fact.
    """

    nodes: int | None = None
    edges: int | None = None
    max_degree: int | None = None
    features: str = "realistic"
    linkable: Selection | None = None
    directed: bool | None = None
    link_targets: bool = True
    fixed: Mapping[ColumnName, float | str] | tuple[Fixed, ...] = ()
    bounds: Mapping[ColumnName, tuple[float | None, float | None]] | tuple[Bounded, ...] = ()
    fake_edge: float | tuple[float, ...] | None = None
    stealth: bool = False
    static: Sequence[ColumnName] = ()

    def __post_init__(self) -> None:
        for name in ("nodes", "edges", "max_degree"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
                object.__setattr__(self, name, int(getattr(self, name)))
        require_choice("feature domain", self.features, DOMAINS)
        if not isinstance(self.stealth, bool | np.bool_):
            raise InputError(f"stealth must be True or False, not {self.stealth!r}.")
        object.__setattr__(self, "stealth", bool(self.stealth))
        # Pairs in place of mappings keep a threat hashable.
        object.__setattr__(self, "fixed", _pairs("fixed", self.fixed))
        object.__setattr__(
            self, "bounds", tuple((name, _ends(name, ends)) for name, ends in _pairs("bounds", self.bounds))
        )
        static = (
            self.static if isinstance(self.static, Iterable) and not isinstance(self.static, str) else [self.static]
        )
        object.__setattr__(self, "static", tuple(map(_plain, static)))
        if self.fake_edge is not None:
            object.__setattr__(self, "fake_edge", _edge_values(self.fake_edge))

    def on(self, graph: Graph, targets: Ints | None = None) -> "Budget":
        """Fill in the defaults from the graph, and refuse a budget that cannot exist there.

        `link_targets=False` needs the targets. Without them here, it takes effect in `Budget.sparing`.
        """
        nodes = self.nodes or min(max(graph.num_nodes // 100, 1), MOST_DEFAULT_NODES)
        if nodes * graph.num_features > MOST_FAKE_VALUES:
            raise InputError(
                f"{nodes:,} fake nodes of {graph.num_features:,} features are past the limit of "
                f"{MOST_FAKE_VALUES:,} fake values."
            )
        if self.linkable is None:
            listed = np.arange(graph.num_nodes)
        else:
            listed = select(graph, self.linkable, "linkable")
            if not len(listed):
                raise InputError("linkable holds no node, so a fake node could reach nothing.")
        linkable = listed if self.link_targets or targets is None else _without_targets(listed, targets)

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
            self,
            nodes=nodes,
            edges=edges,
            linkable=None if self.linkable is None else tuple(listed.tolist()),
            directed=False if self.directed is None and graph.is_symmetric else self.directed,
        )
        degree = min(self.max_degree or edges, edges)
        limits = limits_on(graph, _pairs("fixed", self.fixed), _pairs("bounds", self.bounds))
        for name in self.static:
            if name not in EDGE_FIELDS:
                column_named(graph, name)
        domain = limited(DOMAINS[self.features](graph), limits)
        if self.stealth and (domain.is_fixed or graph.num_nodes < 2):
            why = "this threat leaves a fake row no choice" if domain.is_fixed else "there is only one real node"
            raise InputError(f"stealth needs fake rows that can be made to resemble real ones, but {why}.")
        stealth = Resemblance(graph) if self.stealth else None
        return Budget(threat, nodes, edges, degree, linkable, domain, bool(self.directed), limits, stealth)

    def with_direction(self) -> "Threat":
        """For work that tries one direction only: both ways, unless the threat says otherwise."""
        return replace(self, directed=bool(self.directed))

    def _room(self, nodes: int, linkable: int) -> int:
        """The most edges that the fake nodes can have."""
        to_fakes = (nodes - 1) * (2 if self.directed else 1)
        degree = self.max_degree or linkable + to_fakes
        to_real = min(degree, linkable)
        return nodes * to_real + nodes * min(degree - to_real, to_fakes) // 2


@dataclass(frozen=True, eq=False)
class Budget:
    """A threat as it applies to one graph, with nothing left open. `stealth` has the ranges to keep to, if any.

    An attack links as `directed` says. Where the threat allows either direction, each gets a budget of its own.
    """

    threat: Threat
    nodes: int
    edges: int
    max_degree: int
    linkable: Ints
    domain: Domain
    directed: bool
    limits: tuple[Limit, ...] = ()
    stealth: Resemblance | None = None

    def sparing(self, targets: Ints) -> "Budget":
        """The budget against these targets, which are not linkable if the threat says so."""
        return self if self.threat.link_targets else replace(self, linkable=_without_targets(self.linkable, targets))

    def narrowed(self, domain: Domain | None = None, **changes: Any) -> "Budget":
        """With other values for the threat's `nodes`, `edges`, `max_degree`, `directed` or `features`."""
        threat = replace(self.threat, **changes)
        nodes, edges = threat.nodes or self.nodes, threat.edges or self.edges
        counts = nodes, edges, min(threat.max_degree or edges, edges)
        directed = changes.get("directed", self.directed)
        return Budget(threat, *counts, self.linkable, domain or self.domain, directed, self.limits, self.stealth)

    @property
    def links_per_fake(self) -> int:
        """The most links to real nodes that one fake node can have."""
        return min(self.max_degree, len(self.linkable))

    def even_degrees(self, partners: int) -> Ints:
        """The edges shared evenly among the fake nodes, when each can choose from so many partners."""
        edges = min(self.edges, self.nodes * min(self.max_degree, partners))
        return edges // self.nodes + (np.arange(self.nodes) < edges % self.nodes)


def _without_targets(linkable: Ints, targets: Ints) -> Ints:
    others = np.setdiff1d(linkable, targets, assume_unique=True)
    if not len(others):
        raise InputError("Every linkable node is a target, and targets may not be linked.")
    return others


def _pairs(what: str, columns: Any) -> tuple[tuple[ColumnName, Any], ...]:
    try:
        pairs = columns.items() if isinstance(columns, Mapping) else columns or ()
        return tuple((_plain(name), _plain(value)) for name, value in pairs)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must map columns to values, not be {columns!r}.") from error


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _ends(name: ColumnName, ends: object) -> tuple[Any, ...]:
    if not isinstance(ends, tuple | list) or len(ends) != 2:
        raise InputError(f"The bounds of column {name!r} must be (lowest, highest), not {ends!r}.")
    return tuple(map(_plain, ends))


def _edge_values(given: object) -> float | tuple[float, ...]:
    values = np.asarray(given)
    if values.dtype.kind not in "iuf" or values.ndim > 1 or not values.size or not np.isfinite(values).all():
        raise InputError(f"fake_edge must be a finite number or a tuple of them, not {given!r}.")
    return tuple(map(float, values)) if values.ndim else float(values)
