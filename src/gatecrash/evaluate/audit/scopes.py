"""Threats within the audited one. What an attacker can do under any of them, it can do under the whole."""

from dataclasses import dataclass, field

from gatecrash.attacks.constraints.stealth import check_can_hide
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.threat import Budget

CONTROLLED = "controlled"
NESTED_FEATURES = ("copies", "realistic", "box")


@dataclass(frozen=True, eq=False)
class Scope:
    """A budget, with the ways in which it is narrower than the audited one. Each narrower scope is made once."""

    graph: Graph
    budget: Budget
    changes: tuple[str, ...] = ()
    _wider: dict[str, Scope] = field(default_factory=dict, repr=False)
    _narrower: dict[str, Scope | None] = field(default_factory=dict, repr=False)

    def name(self, attack: str) -> str:
        words = [*([] if self.budget.role is None else [self.budget.role.title]), *self.changes]
        return f"{attack} [{', '.join(words)}]" if words else attack

    def holds(self, other: Scope) -> bool:
        return other is self or any(scope is not None and scope.holds(other) for scope in self._narrower.values())

    def one_way(self) -> Scope | None:
        """If the threat leaves the direction open."""
        if self.changes or self.budget.threat.directed is not None:
            return None
        return self._narrower.setdefault("one-way", self._with("one-way", self.budget.narrowed(directed=True)))

    def with_own_links(self) -> Scope | None:
        """If the threat has controlled nodes. This scope does not hold it, since attacks on fake nodes cannot go on
        from its injections."""
        if not len(self.budget.controlled):
            return None
        return self._wider.setdefault(CONTROLLED, self._with(CONTROLLED, self.budget) if self.budget.nodes else self)

    @property
    def adds_own_links(self) -> bool:
        return CONTROLLED in self.changes or not self.budget.nodes

    def halved(self) -> Scope | None:
        """With half the edges, spread evenly, so that each fake node's degree is lower too."""
        if not (edges := self.budget.edges // 2):
            return None
        budget = self.budget.narrowed(
            edges=edges, max_degree=min(-(-edges // self.budget.nodes), self.budget.max_degree)
        )
        others = tuple(change for change in self.changes if not change[0].isdigit())
        name = f"{edges:,} edge{'s' * (edges > 1)}"
        return self._narrower.setdefault("halved", Scope(self.graph, budget, (*others, name)))

    def with_features(self, features: str) -> Scope | None:
        """If those rows are among this scope's, and the threat's limits leave some."""
        wider = NESTED_FEATURES[NESTED_FEATURES.index(features) + 1 :]
        if self.budget.threat.features not in wider or self.budget.rows.real is None:
            return None
        if features == "copies" and (between := self.with_features("realistic")):
            return between.with_features(features)
        if features not in self._narrower:
            try:
                domain = self.budget.rows.domain(features, inside=self.budget.domain)
                budget = self.budget.narrowed(domain, features=features)
                check_can_hide(self.graph, budget)
            except InputError:
                self._narrower[features] = None
            else:
                self._narrower[features] = self._with(features, budget)
        return self._narrower[features]

    def _with(self, change: str, budget: Budget) -> Scope:
        replaced = NESTED_FEATURES if change in NESTED_FEATURES else ()
        return Scope(self.graph, budget, (*(old for old in self.changes if old not in replaced), change))
