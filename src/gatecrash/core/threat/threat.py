"""What the attacker may add."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError, require_choice, require_count
from gatecrash.core.graph.flattening import EDGE_FIELDS
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.selection import Selection, select
from gatecrash.core.graph.types import NO_RELATION, LinkType
from gatecrash.core.threat.arguments import bound_ends, column_pairs, edge_values, plain, relation_limits
from gatecrash.core.threat.domains import DOMAINS, Domain
from gatecrash.core.threat.domains.limits import Bounded, ColumnName, Fixed, Limit
from gatecrash.core.threat.edge_choice import EdgeChoice
from gatecrash.core.threat.edge_domain import EdgeDomain
from gatecrash.core.threat.resemblance import Resemblance
from gatecrash.core.threat.role import Role
from gatecrash.core.threat.rows import RowRules, features_named
from gatecrash.core.threat.shapes import Ends, Shapes

MOST_DEFAULT_NODES = 500
MOST_FAKE_VALUES = 2**28
MOST_FAKE_EDGES = 10**8
TARGETS = "targets"
STATIC_EDGES = (*EDGE_FIELDS, "edge_index")
NO_NODES = np.empty(0, dtype=np.int64)


@dataclass(frozen=True)
class Threat:
    """The attacker's budget.

    Args:
        nodes: Fake nodes. By default 1% of the real ones: at least 1, at most 500. With `controlled`, it may be 0.
            On a graph with types, a number leaves their types to the attacker, and `{"user": 20}` names them.
        edges: New edges in total, each counted once. By default the mean degree, rounded up, per fake node,
            or without those one for each controlled node.
        max_degree: Edges that one fake node may have, or one controlled node may add.
        features: `copies`, `realistic`, `box` or `zero`.
        linkable: The real nodes that accept a link, as numbers, a mask or ids. By default all.
        directed: Whether links go one way only, out of a fake node, or both ways. By default they go both ways
            and, on a graph that has one-way edges, one way too: the worse counts.
        link_targets: Whether a fake node may link to a target itself.
        fixed: Columns with one value in every fake node, by name or number: `{"age": 0, "plan": "free"}`.
        bounds: Columns with a lowest and a highest value, either of which may be None: `{"posts": (0, 20)}`.
        fake_edge: The weight or the attributes of every new edge. By default the attacker chooses each edge's, within
            the range and kind of the real ones in its relation.
        stealth: Whether every fake node must lie within the real nodes' usual range of CAD and of homophily.
        static: Columns, `edge_weight`, or a model's own `edge_index`, that seem to follow from the graph but that no
            fake node changes in fact.
        controlled: Real nodes that the attacker owns: `"targets"`, or numbers, a mask or ids. They may add edges to
            linkable nodes, within the same budget. Their features stay.
        relations: With types, those that new edges may have; by default all. A mapping also gives the least and the
            most links that a fake node has in each: `{"rates": (1, 10)}`. By default as few and as many as a real one.
        per_type: The most fake nodes of each type. It is filled in from a mapping in `nodes`, which becomes their sum.
        max_received: Links that one real node takes from fake ones.
        edge_fixed: As `fixed`, for a new edge's attributes and its `weight`: `{"currency": "EUR"}`.
        edge_bounds: As `bounds`, for the same: `{"amount": (1, 500)}`.
    """

    nodes: int | Mapping[str, int] | None = None
    edges: int | None = None
    max_degree: int | None = None
    features: str = "realistic"
    linkable: Selection | None = None
    directed: bool | None = None
    link_targets: bool = True
    fixed: Mapping[ColumnName, Any] | tuple[Fixed, ...] = ()
    bounds: Mapping[ColumnName, Any] | tuple[Bounded, ...] = ()
    fake_edge: float | tuple[float, ...] | None = None
    stealth: bool = False
    static: Sequence[ColumnName] = ()
    controlled: Selection | None = None
    relations: Sequence[Any] | Mapping[Any, Ends] | None = None
    per_type: Sequence[tuple[str, int]] = ()
    max_received: int | None = None
    edge_fixed: Mapping[ColumnName, Any] | tuple[Fixed, ...] = ()
    edge_bounds: Mapping[ColumnName, Any] | tuple[Bounded, ...] = ()

    def __post_init__(self) -> None:
        per_type = tuple(self.nodes.items() if isinstance(self.nodes, Mapping) else self.per_type)
        for name, count in per_type:
            require_count(f"The fake nodes of type {name!r}", count, least=0)
        object.__setattr__(self, "per_type", tuple((str(name), int(count)) for name, count in per_type))
        if isinstance(self.nodes, Mapping):
            object.__setattr__(self, "nodes", sum(count for _, count in self.per_type))
        if self.relations is not None:
            object.__setattr__(self, "relations", relation_limits(self.relations))
        for name in ("nodes", "edges", "max_degree", "max_received"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), least=int(name != "nodes" or self.controlled is None))
                object.__setattr__(self, name, int(getattr(self, name)))
        require_choice("feature domain", self.features, DOMAINS)
        if not isinstance(self.stealth, bool | np.bool_):
            raise InputError(f"stealth must be True or False, not {self.stealth!r}.")
        object.__setattr__(self, "stealth", bool(self.stealth))
        # Pairs in place of mappings keep a threat hashable.
        for name in ("fixed", "edge_fixed"):
            object.__setattr__(self, name, column_pairs(name, getattr(self, name)))
        for name in ("bounds", "edge_bounds"):
            pairs = column_pairs(name, getattr(self, name))
            object.__setattr__(self, name, tuple((column, bound_ends(column, ends)) for column, ends in pairs))
        static = (
            self.static if isinstance(self.static, Iterable) and not isinstance(self.static, str) else [self.static]
        )
        object.__setattr__(self, "static", tuple(map(plain, static)))
        if self.fake_edge is not None:
            object.__setattr__(self, "fake_edge", edge_values(self.fake_edge))

    def on(self, graph: Graph, targets: Ints | None = None) -> Budget:
        """Fill in the defaults from the graph, and refuse a budget that cannot exist there.

        `link_targets=False` needs the targets. Without them here, it takes effect in `Budget.sparing`.
        """
        nodes = min(max(graph.num_nodes // 100, 1), MOST_DEFAULT_NODES) if self.nodes is None else self.nodes
        assert isinstance(nodes, int)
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

        controlled = self._controlled(graph, targets)
        rows, shapes = self._rules(graph, nodes)

        room = self._room(nodes, len(linkable)) if shapes is None else shapes.room(nodes, linkable, self.max_degree)
        room += len(controlled) * min(self.max_degree or len(linkable), len(linkable))
        mean_degree = max(math.ceil(2 * graph.num_edges / graph.num_nodes), 1) if self.edges is None else 0
        usual = nodes * mean_degree if shapes is None else shapes.usual_edges(nodes, mean_degree)
        edges = self.edges or max(min(usual or len(controlled), room), 1)
        if edges > room:
            limit = f" and a max_degree of {self.max_degree:,}" if self.max_degree else ""
            limit += ", and no more links in a relation than real nodes have or `relations` allows" * bool(shapes)
            owned = f", {len(controlled):,} controlled" * bool(len(controlled))
            raise InputError(
                f"{edges:,} edges cannot exist: with {nodes:,} fake{owned} and {len(linkable):,} linkable "
                f"nodes{limit}, at most {room:,} can."
            )
        if edges > MOST_FAKE_EDGES:
            raise InputError(f"{edges:,} edges are past the limit of {MOST_FAKE_EDGES:,}.")
        threat = replace(
            self,
            nodes=nodes,
            edges=edges,
            linkable=None if self.linkable is None else tuple(listed.tolist()),
            controlled=self.controlled
            if self.controlled is None or self.controls_targets
            else tuple(controlled.tolist()),
            directed=False if self.directed is None and (shapes or graph.is_symmetric) else self.directed,
        )
        degree = min(self.max_degree or edges, edges)
        for name in self.static:
            if name not in STATIC_EDGES:
                features_named(graph, name)
        domain = rows.domain(self.features)
        if self.stealth and (domain.is_fixed or graph.num_nodes < 2):
            why = "this threat leaves a fake row no choice" if domain.is_fixed else "there is only one real node"
            raise InputError(f"stealth needs fake rows that can be made to resemble real ones, but {why}.")
        stealth = Resemblance(graph) if self.stealth else None
        directed = bool(self.directed)
        budget = Budget(
            threat, nodes, edges, degree, linkable, domain, directed, rows, room, stealth, controlled, shapes
        )
        return replace(budget, edge_rules=self._edge_rules(graph))

    def _edge_rules(self, graph: Graph) -> EdgeDomain | None:
        fixed, bounds = column_pairs("edge_fixed", self.edge_fixed), column_pairs("edge_bounds", self.edge_bounds)
        rules = EdgeDomain(graph, fixed, bounds, self.fake_edge) if graph.edge_values else None
        if (fixed or bounds) and not (rules and rules.by_relation):
            raise InputError("Edge columns were limited, but the graph's edges have neither weights nor attributes.")
        return rules

    def without_edge_limits(self) -> Threat:
        """For a graph that was stripped of its edge values."""
        return replace(self, fake_edge=None, edge_fixed=(), edge_bounds=())

    def _rules(self, graph: Graph, nodes: int) -> tuple[RowRules, Shapes | None]:
        """For the rows, or those of the first type of fake node, and for the links if the graph has a schema."""
        limits, types = (column_pairs("fixed", self.fixed), column_pairs("bounds", self.bounds)), graph.types
        if types is None:
            if self.per_type or self.relations is not None:
                raise InputError("The threat names types of node or relations, but the graph has none.")
            return RowRules.of(graph, [0], *limits)[0], None
        named = {types.node_number(name): count for name, count in self.per_type}
        counts = {n: count for n, count in (named or dict.fromkeys(range(len(types.nodes)), nodes)).items() if count}
        rows, relations = (
            RowRules.of(graph, list(counts) or [0], *limits),
            self.relations and relation_limits(self.relations),
        )
        first = next(iter(rows.values()))
        if types.is_plain:
            for name, ends in relations or ():
                if types.relation_numbers(name) and ends != (None, None):
                    raise InputError("With one type of node and one relation, max_degree is the only limit on links.")
            return first, None
        if self.directed:
            raise InputError(
                "On a graph with types, a link goes both ways if its relation has a reverse. Drop directed."
            )
        if self.stealth:
            raise InputError("stealth compares a row with its neighbours', so it needs a graph without types.")
        return first, Shapes.of(graph, counts, bool(named), rows, self.features, relations or None)

    @property
    def controls_targets(self) -> bool:
        return isinstance(self.controlled, str) and self.controlled == TARGETS

    def require_only_fakes(self, work: str) -> None:
        if self.controlled is not None:
            raise InputError(f"{work} covers fake nodes only. Controlled nodes are tested by a plain audit.")

    def _controlled(self, graph: Graph, targets: Ints | None) -> Ints:
        if self.controlled is None:
            return NO_NODES
        if self.controls_targets and targets is None:
            raise InputError(f'controlled="{TARGETS}" needs the targets.')
        controlled = (
            targets if self.controls_targets and targets is not None else select(graph, self.controlled, "controlled")
        )
        if not len(controlled):
            raise InputError("controlled holds no node. Leave it out to test fake nodes alone.")
        return controlled

    def with_direction(self) -> Threat:
        """For work that tries one direction only: both ways, unless the threat says otherwise."""
        return replace(self, directed=bool(self.directed))

    def _room(self, nodes: int, linkable: int) -> int:
        """The most edges that the fake nodes can have."""
        to_fakes = max(nodes - 1, 0) * (2 if self.directed else 1)
        degree = self.max_degree or linkable + to_fakes
        to_real = min(degree, linkable)
        return nodes * to_real + nodes * min(degree - to_real, to_fakes) // 2


@dataclass(frozen=True, eq=False)
class Budget:
    """A threat as it applies to one graph, with nothing left open. `stealth` has the ranges to keep to, if any.

    An attack links as `directed` says. Where the threat allows either direction, each gets a budget of its own.
    On a graph with a schema, the whole budget has `shapes`, and an attack gets a plain one that has a `role`. `room` is
    the most edges that could exist without repeats. `edge_rules` are for new edges' values, if real ones have any.
    """

    threat: Threat
    nodes: int
    edges: int
    max_degree: int
    linkable: Ints
    domain: Domain
    directed: bool
    rows: RowRules
    room: int
    stealth: Resemblance | None = None
    controlled: Ints = field(default_factory=NO_NODES.copy)
    shapes: Shapes | None = None
    role: Role | None = None
    edge_rules: EdgeDomain | None = None

    @property
    def edge_domain(self) -> EdgeDomain | None:
        """The values that a new edge may have, if the attacker has a choice."""
        return None if self.edge_rules is None or self.edge_rules.is_fixed else self.edge_rules

    @property
    def edge_default(self) -> EdgeChoice | None:
        """The values of links that have none. Without limits there is no need, as a model has the typical ones."""
        is_limited = self.threat.edge_fixed or self.threat.edge_bounds
        return self.edge_rules.usual if self.edge_rules is not None and is_limited else None

    @property
    def allows_repeats(self) -> bool:
        """Whether a link may be there several times, as real ones are. Each counts as an edge."""
        return self.rows.graph.repeated_links > 0

    @property
    def limits(self) -> tuple[Limit, ...]:
        return self.rows.limits

    def for_model(self, closed: Mapping[int, str], read_backwards: Collection[LinkType]) -> Budget:
        """`closed` says why the model takes no new node of some types. A threat that names one is refused."""
        if (shapes := self.shapes) is None:
            return self
        fakes = {number: fake for number, fake in shapes.fakes.items() if number not in closed}
        if len(fakes) < len(shapes.fakes) and (shapes.are_named or not (fakes or len(self.controlled))):
            raise InputError(next(closed[number] for number in shapes.fakes if number in closed))
        unread = tuple(link for link in shapes.usable if link.out == NO_RELATION and link not in read_backwards)
        return replace(self, shapes=replace(shapes, fakes=fakes, unread=unread))

    def sparing(self, targets: Ints) -> Budget:
        """The budget against these targets, which are not linkable if the threat says so."""
        return self if self.threat.link_targets else replace(self, linkable=_without_targets(self.linkable, targets))

    def narrowed(self, domain: Domain | None = None, **changes: Any) -> Budget:
        """With other values for the threat's `nodes`, `edges`, `max_degree`, `directed` or `features`."""
        threat = replace(self.threat, **changes)
        nodes, edges = changes.get("nodes") or self.nodes, threat.edges or self.edges
        degree = min(threat.max_degree or edges, edges)
        directed = changes.get("directed", self.directed)
        return replace(
            self,
            threat=threat,
            nodes=nodes,
            edges=edges,
            max_degree=degree,
            domain=domain or self.domain,
            directed=directed,
        )

    def resized(self, nodes: int, edges: int, controlled: Ints) -> Budget:
        """With no more edges than those nodes can have to real ones."""
        edges = min(edges, (nodes + len(controlled)) * self.links_per_fake)
        threat = replace(self.threat, nodes=nodes, edges=edges, controlled=tuple(controlled.tolist()) or None)
        degree = min(self.max_degree, edges)
        return replace(self, threat=threat, nodes=nodes, edges=edges, max_degree=degree, controlled=controlled)

    @property
    def links_per_partner(self) -> int:
        """The most links from fake nodes that one real node can have."""
        return min(self.threat.max_received or self.nodes, self.nodes)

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
