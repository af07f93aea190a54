"""The attack by controlled nodes: its settings and its schedule."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.access.query import Query
from gatecrash.attacks.controlled.progress import NEAR_ENOUGH, Progress
from gatecrash.attacks.controlled.proposals import Proposals
from gatecrash.attacks.coverage import Coverage
from gatecrash.attacks.coverage.ensemble import Ensemble
from gatecrash.core.arrays import Floats, Ints, rank_in_group
from gatecrash.core.errors import InputError, require_count
from gatecrash.core.runtime.progress import track
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.validation import validate

CROWDINGS = (0.0, 0.9, 0.1, 0.5)
SHARE_PER_PURCHASE = 0.4
MOST_PURCHASES = 24
TRIED_PER_BOUGHT = 4
SHARES_FOR_FAKES = (0.3, 0.7)
WITH_FAKES = Coverage(rounds=4, steps=8)


@dataclass(frozen=True)
class OwnLinks:
    """gatecrash's own attack by real nodes that the attacker controls.

    The link gradient proposes edges, and the model scores many at once, each by the targets near it. Those that go
    the largest share of the way to a flip are bought. Edges that prove needless are taken back and spent again.

    Args:
        surrogates: The kinds of model whose gradients are used, if the access gives no victim's.
        rounds: How often edges are taken back.
        trials: The passes that score proposals before each purchase.
        fakes: If the threat has fake nodes too, the attack that is given a part of the edges, against the targets
            that still stand.
    """

    surrogates: tuple[str, ...] = ("gcn", "sage")
    rounds: int = 6
    trials: int = 6
    fakes: Coverage | None = WITH_FAKES

    def __post_init__(self) -> None:
        require_count("rounds", self.rounds, least=0)
        require_count("trials", self.trials)

    def __call__(self, problem: Problem, rng: np.random.Generator, start: Injection | None = None) -> Injection:
        """A start's fake nodes stay as they are."""
        budget = problem.budget
        if not len(budget.controlled):
            raise InputError("own-links needs real nodes that the attacker controls: Threat(controlled=...).")
        progress = Progress(Ensemble.of(problem, problem.engines(self.surrogates)))
        if start is not None:
            validate(start, problem.graph, budget)
            return self._polished(_Search(problem, progress, self.trials, rng, start)).injection
        nothing = replace(Injection.empty(problem.graph), directed=budget.directed)
        found = [self._polished(_Search(problem, progress, self.trials, rng, nothing))]
        for share in SHARES_FOR_FAKES if budget.nodes and self.fakes is not None else ():
            if 0 < (edges := round(share * budget.edges)) < budget.edges and found[0].rank[0]:
                found.append(self._with_fakes(_Search(problem, progress, self.trials, rng, nothing), edges, rng))
        return min(found, key=lambda search: search.rank).injection

    def _with_fakes(self, search: "_Search", edges: int, rng: np.random.Generator) -> "_Search":
        assert self.fakes is not None
        problem = search.problem
        search.spend(problem.budget.edges - edges)
        rest = problem.under(
            problem.budget.narrowed(edges=min(edges, problem.budget.nodes * problem.budget.links_per_fake))
        )
        rest.won = np.flatnonzero((search.distances <= 0).all(0))
        search.take(rest.admissible(self.fakes(rest, rng)), search.links)
        return self._polished(search)

    def _polished(self, search: "_Search") -> "_Search":
        search.spend(search.problem.budget.edges)
        best = search.rank, search.fakes, search.links
        for _ in track(range(self.rounds), "Moving own links"):
            if not search.rank[0] or not search.take_back():
                break
            search.spend(search.problem.budget.edges)
            best = min(best, (search.rank, search.fakes, search.links), key=lambda state: state[0])
        search.take(*best[1:])
        return search


class _Search:
    """`fakes` is the part of the injection that has fake nodes, and `links` the edges between real ones."""

    def __init__(
        self, problem: Problem, progress: Progress, trials: int, rng: np.random.Generator, start: Injection
    ) -> None:
        self.problem, self._progress, self._trials, self._rng = problem, progress, trials, rng
        is_own = start.joins_real_nodes(problem.graph)
        self.take(replace(start, edges=start.edges[:, np.flatnonzero(~is_own)]), start.edges.numpy()[:, is_own])

    def take(self, fakes: Injection, links: Ints) -> None:
        self.fakes, self.links = fakes, links
        self.injection = self._with(links)
        self.distances = self._progress.distances(self.injection)
        self.rank = self._progress.rank(self.distances)

    def spend(self, edges: int) -> None:
        """Until the injection has so many edges, or no link helps."""
        for purchase in range(MOST_PURCHASES, 0, -1):
            if (left := edges - self.injection.num_edges) <= 0 or not self.rank[0]:
                return
            count = max(round(SHARE_PER_PURCHASE * left), -(-left // purchase))
            if not len((bought := self._best_links(count)).T):
                return
            self.take(self.fakes, np.concatenate([self.links, bought], axis=1))

    def take_back(self) -> bool:
        """Links that no fallen target seems to need. One of each node's is tried at a time, and a few go by chance."""
        before, rng = len(self.links.T), self._rng
        for _ in range(2):
            order = rng.permutation(len(self.links.T))
            tried = order[(rank_in_group(self.links[0, order]) == 0) | (rng.random(len(order)) < 0.1)]
            if not len(tried):
                break
            without = self._progress.distances(self._with(np.delete(self.links, tried, axis=1)))
            undone = ((self.distances <= 0) & (without > 0)).mean(0) * self._progress.stakes
            worth = self._progress.credit(self.links[:, tried], undone)[0]
            self.take(self.fakes, np.delete(self.links, tried[worth < 0.5 * rng.random(len(tried))], axis=1))
        return len(self.links.T) < before

    def _best_links(self, count: int) -> Ints:
        problem, progress, budget = self.problem, self._progress, self.problem.budget
        ease = np.where(self.distances > 0, 1 / (self.distances + NEAR_ENOUGH), 0).mean(0) * progress.stakes
        slope = progress.slopes(self.injection, self.distances)
        proposals = Proposals(problem, slope, self.links, progress.nearness @ ease, self._rng)
        # A query must keep to the threat. The other accesses may try more links than they can buy.
        size = budget.edges - self.injection.num_edges if isinstance(problem, Query) else TRIED_PER_BOUGHT * count + 32
        tried: list[tuple[Ints, Floats, Ints]] = []
        for crowding in np.resize(CROWDINGS, self._trials):
            if len((links := proposals.next(size, crowding)).T):
                after = progress.distances(self._with(np.concatenate([self.links, links], axis=1)))
                tried.append((links, *progress.credit(links, progress.gains(self.distances, after))))
        if not tried:
            return self.links[:, :0]
        links, gains, targets = (np.concatenate(parts, axis=-1) for parts in zip(*tried, strict=True))
        order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]
        # Gains were measured one link at a time, so each target gets one.
        links = links[:, order[rank_in_group(targets[order]) == 0]]
        ends = links if budget.directed else np.sort(links, axis=0)
        links = links[:, rank_in_group(ends[0] * problem.graph.num_nodes + ends[1]) == 0]
        held = np.bincount(self.links[0], minlength=problem.graph.num_nodes)[links[0]]
        return links[:, held + rank_in_group(links[0]) < budget.max_degree][:, :count]

    def _with(self, links: Ints) -> Injection:
        return replace(self.fakes, edges=torch.cat([self.fakes.edges, torch.from_numpy(links)], dim=1))
