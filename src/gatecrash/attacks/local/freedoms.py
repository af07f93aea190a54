"""What a threat lets a local search do: who may link to whom, and how often."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from gatecrash.core.arrays import Bools, Ints, rank_in_group
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.types import NO_RELATION, LinkType
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.edge_choice import EdgeChoice
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Budget
from gatecrash.engine.state.edits import links_of

Link = tuple[int, int, int, int]
"""The attacker's node, its partner, and the relation in each direction."""


class Linking(NamedTuple):
    """One type of link: the attacker's nodes that may have it, and which nodes may be their partners."""

    link: LinkType
    actors: Ints
    partners: Ints
    is_actor: Bools
    is_partner: Bools

    def is_type_of(self, links: Ints) -> Bools:
        return np.asarray((links[2] == self.link.out) & (links[3] == self.link.back))


def with_every_fake(start: Injection, graph: Graph, budget: Budget) -> Injection:
    """With as many fake nodes as the budget has, and the attacker's node first in each link.

    The spare ones have no link yet, and the rows of the others.
    """
    links = links_of(start := start.on(graph), graph)
    is_turned = (links[0] < graph.num_nodes) & (links[1] >= graph.num_nodes) & ((links[3] >= 0) | graph.has_schema)
    edges, relations = torch.from_numpy(np.where(is_turned, links[[1, 0, 3, 2]], links)).split(2)
    # Stealth may have dropped the others for good reason.
    count = budget.nodes if start.num_nodes and budget.stealth is None else start.num_nodes
    rows = start.features[np.resize(np.arange(start.num_nodes), count)]
    if budget.shapes is not None:
        kinds = budget.shapes.types.of_rows(rows).numpy()
        rows = rows[np.flatnonzero(rank_in_group(kinds) < [budget.shapes.fakes[kind].count for kind in kinds])]
    return replace(start, features=rows, edges=edges, relations=None if graph.types is None else relations)


def without_idle_fakes(injection: Injection, graph: Graph) -> Injection:
    ends = injection.edges.numpy()
    return injection.keeping(np.unique(ends[ends >= graph.num_nodes]) - graph.num_nodes, graph)


@dataclass(frozen=True, eq=False)
class Freedoms:
    """`kinds` has each node's type, the fake ones' too. `domains` has the rows of each type of fake node.

    `choice` has first values for a new link, if the model reads any.
    """

    graph: Graph
    budget: Budget
    kinds: Ints
    linkings: tuple[Linking, ...]
    domains: dict[int, Domain]
    choice: EdgeChoice | None

    @classmethod
    def of(cls, graph: Graph, budget: Budget, injection: Injection, choice: EdgeChoice | None) -> Freedoms:
        shapes, first = budget.shapes, graph.num_nodes
        own = np.zeros(injection.num_nodes, np.int64) if shapes is None else shapes.types.of_rows(injection.features)
        kinds, fakes = np.append(graph.node_type * (shapes is not None), own), first + np.arange(injection.num_nodes)
        plain = LinkType(0, NO_RELATION if injection.directed else 0) if budget.role is None else budget.role.link
        ends = {plain: (0, 0)} if shapes is None else {link: shapes.types.links[link] for link in shapes.usable}

        def may_have(link: LinkType, side: int) -> Ints:
            """The fake nodes that may be at that end."""
            if shapes is None:
                return fakes[:0] if side and budget.role else fakes
            fake = shapes.fakes.get(ends[link][side])
            is_open = fake is not None and fake.links.get(link.flipped if side else link, (0, 0))[1] > 0
            return fakes[(kinds[fakes] == ends[link][side]) & is_open]

        linkings = []
        for link, (near, far) in ends.items():
            owned = budget.controlled[(kinds[budget.controlled] == near) & (link.out != NO_RELATION)]
            partners = np.append(budget.linkable[kinds[budget.linkable] == far], may_have(link, 1))
            if len(actors := np.append(may_have(link, 0), owned)) and len(partners):
                masks = (np.bincount(nodes, minlength=len(kinds)) > 0 for nodes in (actors, partners))
                linkings.append(Linking(link, actors, partners, *masks))
        domains = {0: budget.domain} if shapes is None else {n: fake.domain for n, fake in shapes.fakes.items()}
        return cls(graph, budget, kinds, tuple(linkings), domains, choice)


class Tally:
    """The links of an injection, counted as the threat limits them. The budget of edges is left to the caller."""

    def __init__(self, freedoms: Freedoms, links: Ints) -> None:
        self.freedoms, self._budget, self._first = freedoms, freedoms.budget, freedoms.graph.num_nodes
        self._counts = Counter[tuple[object, ...]]()
        self._count([(tuple(link), 1) for link in links.T.tolist()])

    def take(self, dropped: list[Link], added: list[Link]) -> bool:
        """Counts the change in, unless it breaks a rule."""
        touched = self._count([*((link, -1) for link in dropped), *((link, 1) for link in added)])
        if all(map(self._holds, touched)) and all(map(self._is_new, added)):
            return True
        self.undo(dropped, added)
        return False

    def fitting(self, dropped: Ints, links: Ints) -> list[int]:
        """The places of the links that could all be added, the earlier ones first, once those are dropped."""
        self.undo([], gone := dropped.T.tolist())
        taken = {place: link for place, link in enumerate(links.T.tolist()) if self.take([], [link])}
        self.undo(gone, list(taken.values()))
        return list(taken)

    def undo(self, dropped: list[Link], added: list[Link]) -> None:
        self._count([*((link, 1) for link in dropped), *((link, -1) for link in added)])

    def _count(self, steps: list[tuple[Link, int]]) -> list[tuple[object, ...]]:
        touched: list[tuple[object, ...]] = []
        for (actor, partner, out, back), step in steps:
            keys: list[tuple[object, ...]] = [("degree", actor)]
            keys += [("edge", *edge) for edge in ((actor, partner, out), (partner, actor, back)) if edge[2] >= 0]
            if partner >= self._first:
                keys.append(("degree", partner))
            if (actor >= self._first) != (partner >= self._first):
                keys.append(("received", min(actor, partner)))
            if self._budget.shapes is not None:
                sides = (actor, LinkType(out, back)), (partner, LinkType(back, out))
                keys += [("shape", *side) for side in sides if side[0] >= self._first]
            for key in keys:
                self._counts[key] += step
            touched += keys
        return touched

    def _holds(self, key: tuple[object, ...]) -> bool:
        budget, count = self._budget, self._counts[key]
        match key:
            case ("edge", sender, receiver, _):
                return (count <= 1 or budget.allows_repeats) and sender != receiver
            case ("received", _):
                return count <= (budget.threat.max_received or count)
            case ("degree", int(node)):
                return count <= budget.max_degree and (not count or self._is_well_shaped(node))
        return True

    def _is_well_shaped(self, node: int) -> bool:
        if (shapes := self._budget.shapes) is None or node < self._first:
            return True
        limits = shapes.fakes[self.freedoms.kinds[node]].links
        counts = {link: self._counts["shape", node, link] for link in limits}
        is_within = all(least <= counts[link] <= most for link, (least, most) in limits.items())
        return is_within and sum(counts.values()) == self._counts["degree", node]

    def _is_new(self, link: Link) -> bool:
        """A controlled node cannot add an edge that the graph has."""
        (actor, partner, out, back), graph = link, self.freedoms.graph
        if max(actor, partner) >= self._first or self._budget.allows_repeats:
            return True
        edges = [edge for edge in ((actor, partner, out), (partner, actor, back)) if edge[2] >= 0]
        linked = [edge for edge in edges if edge[1] in graph.outgoing.expand(np.array(edge[:1]))[1]]
        if not linked or graph.edge_type is None or not graph.has_schema:
            return not linked
        (senders, receivers), relations = graph.edge_index.numpy(), graph.edge_type.numpy()
        return not any(own in relations[(senders == start) & (receivers == end)] for start, end, own in linked)
