"""What the moves of one round draw from: the present links, promising targets, and what earlier rounds showed."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gatecrash.attacks.local.freedoms import Linking, Tally
from gatecrash.core.arrays import Floats, Ints, spans, stable_order
from gatecrash.core.threat.edge_values import EdgeEntries
from gatecrash.engine.state.base import State
from gatecrash.engine.state.edits import links_of

CHANCE_OF_NEIGHBOUR, CHANCE_OF_SECOND_HOP, WITH_TYPES = 0.55, 0.1, 0.4
"""With types, a target is often two hops from any partner that is allowed."""
OVERDRAWN = 4
"""Where only some nodes may be partners."""
UNVALUED = -1


class Round:
    """`promise` says which targets are worth a push.

    `hopes` are links that were tried lately and nearly paid. `costs` say what dropping each link last cost, if known.
    A link's last entry is the place of the one whose values it has, or `UNVALUED`.
    """

    def __init__(
        self, state: State, tally: Tally, promise: Floats, hopes: Ints, costs: Floats, rng: np.random.Generator
    ) -> None:
        self.state, self.tally, self.freedoms, self.rng, self.hopes = state, tally, tally.freedoms, rng, hopes
        self.graph, self._promise, self._costs = state.graph, promise, costs
        self.links = np.vstack([links_of(state.injection, state.graph), np.arange(state.injection.num_edges)])

    def values(self, links: Ints) -> EdgeEntries | None:
        """An unvalued link takes those of a present one of its type or, as often, those that screening chose."""
        if (present := self.state.injection.edge_values) is None or (choice := self.freedoms.choice) is None:
            return None
        values, places = choice(links[1], links[0], links[2:4].max(0)), links[4].copy()
        if len(models := self.some_links(len(places), cheap=False)):
            is_taken = (self.links[2:4, models] == links[2:4]).all(0) & (self.rng.random(len(places)) < 0.5)
            places = np.where((places == UNVALUED) & is_taken, models, places)
        for name, each in values.items():
            each[places != UNVALUED] = present[name][places[places != UNVALUED]].to(each.dtype)
        return values

    def some_links(self, count: int, cheap: bool = True) -> Ints:
        """Their places, with repeats. If `cheap`, mostly those that would cost little to drop."""
        return self._drawn(self._cheapness if cheap else np.arange(1.0, self.links.shape[1] + 1), count)

    def of_each_type(self, links: Ints, change: Callable[[Linking, int], Ints]) -> Ints:
        """A node for each link, as that function draws them for its type. -1 where it has none."""
        nodes = np.full(links.shape[1], -1)
        for linking in self.freedoms.linkings:
            if len(places := np.flatnonzero(linking.is_type_of(links))):
                found = change(linking, len(places))[: len(places)]
                nodes[places[: len(found)]] = found
        return nodes

    def actors(self, linking: Linking, count: int) -> Ints:
        """Controlled nodes act mostly near the targets."""
        drawn = self.rng.choice(linking.actors, count)
        if len(self.freedoms.budget.controlled):
            near = self.near_targets(count)
            drawn = np.where(linking.is_actor[near] & (self.rng.random(count) < 0.7), near, drawn)
        return drawn

    def near_targets(self, count: int) -> Ints:
        """A promising target, or the end of a short walk back from one."""
        nodes, incoming = self.state.targets[self._drawn(self._promises, count)], self.graph.incoming
        for chance in (CHANCE_OF_NEIGHBOUR, WITH_TYPES if self.graph.has_schema else CHANCE_OF_SECOND_HOP):
            starts, degrees = incoming.pointers[nodes], incoming.degree(nodes)
            walks = np.flatnonzero((degrees > 0) & (self.rng.random(count) < chance))
            nodes[walks] = incoming.neighbours[starts[walks] + self.rng.integers(degrees[walks])]
        return nodes

    def near(self, linking: Linking, count: int) -> Ints:
        nodes = self.near_targets(count * (1 if len(linking.partners) >= self.graph.num_nodes else OVERDRAWN))
        return nodes[linking.is_partner[nodes]]

    def anywhere(self, linking: Linking, count: int) -> Ints:
        return self.rng.choice(linking.partners, count)

    def in_use(self, linking: Linking, count: int) -> Ints:
        """Ends of the present links, which are fake nodes too."""
        ends = self.links[:2].ravel()
        return self.rng.choice(ends, count) if len(ends := ends[linking.is_partner[ends]]) else ends

    def links_at(self, end: int, nodes: Ints) -> tuple[Ints, Ints]:
        """The links that have these nodes at that end, as (position in `nodes`, place)."""
        order = stable_order(self.links[end])
        owner, places = spans(*np.searchsorted(self.links[end, order], [nodes, nodes + 1]))
        return owner, order[places]

    @cached_property
    def _promises(self) -> Floats:
        return (self._promise + 1e-9).cumsum()

    @cached_property
    def _cheapness(self) -> Floats:
        return (1 / (0.1 + self._costs.clip(0)) ** 2).cumsum()

    def _drawn(self, totals: Floats, count: int) -> Ints:
        return np.searchsorted(totals, self.rng.random(count) * totals[-1]) if len(totals) else np.empty(0, np.int64)
