"""Chooses new links' values by the model's exact scores, before an attack chooses their ends and the fake rows.

Trial injections link to the targets. A candidate is worth what it takes from their margins under the best of a few
fake rows or partners, since an attack picks those too. Each class of target keeps its own best candidate.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.access.oracle import Oracle
from gatecrash.attacks.losses import margin
from gatecrash.core.arrays import Ints, rank_in_group
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.progress import announce
from gatecrash.core.threat.edge_choice import EdgeChoice
from gatecrash.core.threat.edge_domain import EdgeDomain, EdgeRows
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Budget
from gatecrash.engine import Engine
from gatecrash.engine.in_role import in_role

HOPS = 2
MOST_LINKS, ENOUGH_LINKS, MOST_WIRINGS, VARIANTS = 128, 16, 3, 6
REAL_ROWS, QUANTILES = 12, 9
CANDIDATES_PER_SWEEP, MOST_RUNS = 48, 192
"""A sweep takes each column's ends, and quantiles while it stays short. Very wide rows go by runs of columns."""

Trial = list[list[Injection]]
"""For each set of nodes that is attacked, injections that differ in their rows or their partners."""


class EdgeScreening:
    """`labels` are the classes that the engine's targets are to leave. `queries` counts the injections that it scored.

    Args:
        admissible: Moves an injection within those limits of a budget that depend on its wiring.
    """

    def __init__(
        self,
        engine: Engine,
        rules: EdgeDomain,
        labels: Tensor,
        to: int | None,
        rng: np.random.Generator,
        admissible: Callable[[Budget, Injection], Injection] = lambda _, injection: injection,
    ) -> None:
        self._engine, self._rules, self._labels, self._to, self._rng = engine, rules, labels, to, rng
        self._admissible, self._graph, self.queries, self._matters = admissible, engine.graph, 0, False
        self._classes = np.unique(labels.numpy() * (to is None), return_inverse=True)[1]
        self._count = int(self._classes.max()) + 1
        self._choice = EdgeChoice({}, *_groups(self._graph, engine.targets, self._classes))
        typical = rules.rows(rules.typical(np.arange(len(rules.leading))))
        # The last group is for links that are far from every target.
        self._rows = typical[None, :, None].repeat(2, 1, self._count + 1, 1)

    def best(self, budgets: list[Budget]) -> EdgeChoice | None:
        """For plain budgets, or a typed one's roles. None if no value changed a score."""
        announce("Choosing the new edges' values")
        for is_own in (0, 1):
            usable = [budget for budget in budgets if (len(budget.controlled) if is_own else budget.nodes)]
            # A relation is screened where it leads an attack, or else where it is needed beside another.
            pairs = [(budget, place, r) for budget in usable for place, r in enumerate(self._relations(budget))]
            firsts = {relation: budget for budget, _, relation in sorted(pairs, key=lambda pair: -pair[1])}
            for relation, budget in firsts.items():
                if (own := self._rules.by_relation.get(relation)) is not None and not own.domain.is_fixed:
                    self._screen(budget, is_own, relation, own)
        return self._chosen(self._rows) if self._matters else None

    def _relations(self, budget: Budget) -> list[int]:
        if (role := budget.role) is None:
            return [0]
        links = [role.link, *(need.link for need in role.needs)]
        if role.support is not None:
            links += [role.support.link, *(need.link for need in role.support.needs)]
        return [int(self._rules.leading[max(link)]) for link in links]

    def _chosen(self, rows: Tensor) -> EdgeChoice:
        return replace(self._choice, tables=self._rules.entries(rows[:, self._rules.leading]))

    def _screen(self, budget: Budget, is_own: int, relation: int, own: EdgeRows) -> None:
        trial = self._own_links(budget) if is_own else self._fake_links(budget)
        if not (trial := [variants for variants in trial if variants]):
            return

        def margins_under(candidates: Tensor) -> Tensor:
            rows = self._rows.clone()
            rows[is_own, relation, :-1][:, own.places] = candidates
            return self._margins(budget, trial, rows)

        best = self._rows[is_own, relation, :-1][:, own.places]
        clean, first = self._margin(self._engine.clean), margins_under(best)
        gains, tried = self._gains(clean - first), [(0.0, best.clone())]

        def improves(candidates: Tensor) -> bool:
            if candidates.equal(best):
                return False
            margins = margins_under(candidates)
            tried.append((float((margins - first).abs().sum()), candidates))
            is_better = (found := self._gains(clean - margins)) > gains
            best[is_better], gains[is_better] = candidates[is_better], found[is_better]
            return bool(is_better.any())

        domain = own.domain
        for row in torch.cat([own.examples[:REAL_ROWS], domain.nearest(torch.stack([domain.lower, domain.upper]))]):
            improves(row.expand_as(best))
        # A column may count only once another is right, as an amount does within a window of time. So the candidate
        # that changed the scores most is varied too, even if it changed them the wrong way.
        for _ in range(2):
            for candidates in self._sweep(own, max(tried, key=itemgetter(0))[1]):
                improves(candidates)
            if not sum(improves(candidates) for candidates in self._sweep(own, best)):
                break
        self._matters = self._matters or any(change for change, _ in tried)
        # The classes that the trial did not move follow the one that it moved most.
        best = torch.where(gains[:, None] > 0, best, best[gains.argmax()])
        self._rows[is_own, relation][:, own.places] = torch.cat([best, best[gains.argmax()][None]])

    def _sweep(self, own: EdgeRows, rows: Tensor) -> Iterator[Tensor]:
        """The rows, as they are by then, with other values in one column after another."""
        domain = own.domain
        free = np.flatnonzero(domain.width.numpy())
        shares = np.linspace(0, 1, int(np.clip(CANDIDATES_PER_SWEEP // len(free), 2, QUANTILES)))[1:-1]
        inner = torch.from_numpy(np.quantile(own.examples.numpy(), shares, axis=0, method="nearest"))
        levels = torch.cat([domain.lower[None], inner, domain.upper[None]])
        for columns in np.array_split(free, min(len(free), MOST_RUNS)):
            for level in levels[:, columns].unique(dim=0):
                wanted = rows.clone()
                wanted[:, columns] = level
                yield domain.changed(rows, wanted, self._rng)

    def _margins(self, budget: Budget, trial: Trial, rows: Tensor) -> Tensor:
        """For each set of attacked nodes, each target's lowest."""
        oracle = Oracle(in_role(self._engine.choosing(self._chosen(rows)), budget.role))
        self.queries += sum(map(len, trial))
        return torch.stack([torch.stack([self._margin(oracle(each)) for each in some]).amin(0) for some in trial])

    def _margin(self, scores: Tensor) -> Tensor:
        return margin(scores, self._labels, self._to).double().nan_to_num(0, 0, 0)

    def _gains(self, falls: Tensor) -> Tensor:
        """For each class. A link that helps its target costs nothing, since an attack would not make it."""
        return falls.new_zeros(self._count).index_add_(0, torch.from_numpy(self._classes), falls.relu().sum(0))

    def _nearest(self, nodes: Ints) -> Ints:
        """The nodes nearest to the targets first, from each class in turn."""
        nodes = self._rng.permutation(nodes)
        hops, groups = self._choice.hops[nodes].astype(np.int64), self._choice.groups[nodes]
        nodes = nodes[np.lexsort((rank_in_group(hops * (self._count + 1) + groups), hops))]
        return nodes[: np.count_nonzero(hops == hops.min())]

    def _shares(self, nodes: Ints, most: int) -> list[Ints]:
        """A small budget takes several trials to reach every class."""
        size = min(most, MOST_LINKS)
        stops = size * np.arange(min(-(-ENOUGH_LINKS // size), MOST_WIRINGS) + 1)
        return [nodes[start:stop] for start, stop in pairwise(stops) if start < len(nodes)]

    def _fake_links(self, budget: Budget) -> Trial:
        trial, most = [], min(budget.edges, budget.nodes * budget.links_per_fake)
        for partners in self._shares(self._nearest(budget.linkable), most):
            count = min(budget.nodes, len(partners))
            edges = torch.from_numpy(np.stack([self._graph.num_nodes + np.arange(len(partners)) % count, partners]))
            rows = [budget.domain.sample(count, self._rng) for _ in range(1 if budget.domain.is_fixed else VARIANTS)]
            trial.append([self._admissible(budget, Injection(each, edges, budget.directed)) for each in rows])
        return trial

    def _own_links(self, budget: Budget) -> Trial:
        """Half the partners are targets, which is all that a one-way link or a distant controlled node can move."""
        graph, trial, pools = self._graph, [], (budget.linkable, self._nearest(budget.linkable))
        for owners in self._shares(self._nearest(budget.controlled), budget.edges):
            lists = (side.expand(owners) for side in (graph.outgoing, graph.incoming))
            taken = np.concatenate([owners[owner] * graph.num_nodes + others for owner, others in lists])
            variants = []
            for turn in range(VARIANTS):
                edges = np.stack([owners, self._rng.choice(pools[turn % 2], len(owners))])
                is_open = (edges[0] != edges[1]) & ~np.isin(edges[0] * graph.num_nodes + edges[1], taken)
                is_open &= rank_in_group(edges.min(0) * graph.num_nodes + edges.max(0)) == 0
                links = replace(Injection.empty(graph), edges=torch.from_numpy(edges), directed=budget.directed)
                variants += [links.with_edges(is_open)] * bool(is_open.any())
            trial.append(variants)
        return trial


def _groups(graph: Graph, targets: Ints, classes: Ints) -> tuple[Ints, Ints]:
    """For each node, and last for all fake ones: the class of a nearest target that it sends to, and the hops."""
    groups, hops = np.full(graph.num_nodes + 1, classes.max() + 1), np.full(graph.num_nodes + 1, HOPS + 1)
    groups[targets], hops[targets], front = classes, 0, targets
    for hop in range(1, HOPS + 1):
        owner, senders = graph.incoming.expand(front)
        senders, first = np.unique(senders, return_index=True)
        is_new = hops[senders] > hop
        groups[senders[is_new]], hops[senders[is_new]] = groups[front[owner[first[is_new]]]], hop
        front = senders[is_new]
    return groups, hops
