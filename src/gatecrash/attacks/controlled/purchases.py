"""Buys links one batch at a time, by what the model says of the gradient's proposals."""

from dataclasses import replace

import numpy as np
import torch

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.access.query import Query
from gatecrash.attacks.controlled.draws import Draws
from gatecrash.attacks.controlled.progress import NEAR_ENOUGH, Progress
from gatecrash.attacks.controlled.proposals import Proposals, unrepeated
from gatecrash.core.arrays import Floats, Ints, rank_in_group
from gatecrash.core.threat.injection import Injection

CROWDINGS = (0.0, 0.9, 0.1, 0.5)
SHARE_PER_PURCHASE = 0.4
MOST_PURCHASES = 24
TRIED_PER_BOUGHT = 4


class Purchases:
    """`fakes` is the part of the injection that has fake nodes, and `links` the edges that are bought.

    Those start at the controlled nodes or, under a role that extends fake nodes, at them.
    """

    def __init__(
        self,
        problem: Problem,
        progress: Progress,
        trials: int,
        rng: np.random.Generator,
        start: Injection,
        draws: Draws | None = None,
    ) -> None:
        self._draws = draws
        self.problem, self._progress, self._trials, self._rng = problem, progress, trials, rng
        first, budget, role = problem.graph.num_nodes, problem.budget, problem.budget.role
        self._room, self._closed = np.zeros(first, dtype=np.int64), np.empty((2, 0), dtype=np.int64)
        self._room[budget.controlled] = budget.max_degree
        if role is not None and role.room is not None and role.background is not None:
            is_alike = np.equal(role.link, role.background.link_types(problem.graph).numpy().T).all(1)
            self._room, self._closed = np.append(self._room, role.room), role.background.edges.numpy()[:, is_alike]
        is_own = start.joins_real_nodes(problem.graph)
        self.take(replace(start, edges=start.edges[:, np.flatnonzero(~is_own)]), start.edges.numpy()[:, is_own])

    def take(self, fakes: Injection, links: Ints) -> None:
        self.fakes, self.links = fakes, links
        self.injection = self._with(links)
        self.distances = self._progress.distances(self.injection)
        self.rank = self._progress.rank(self.distances)

    def spend(self, edges: int, purchases: int = MOST_PURCHASES, per_target: int = 1) -> None:
        """Until the injection has so many edges, or no link helps.

        Gains are measured one link at a time, so a purchase has only a few links `per_target`.
        """
        for purchase in range(purchases, 0, -1):
            if (left := edges - self.injection.num_edges) <= 0 or not self.rank[0]:
                return
            count = max(round(SHARE_PER_PURCHASE * left), -(-left // purchase))
            if not len((bought := self._best_links(count, per_target)).T):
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

    def _best_links(self, count: int, per_target: int) -> Ints:
        problem, progress, budget = self.problem, self._progress, self.problem.budget
        ease = np.where(self.distances > 0, 1 / (self.distances + NEAR_ENOUGH), 0).mean(0) * progress.stakes
        slope = progress.slopes(self.injection, self.distances)
        room = self._room - np.bincount(self.links[0], minlength=len(self._room))
        closed = np.concatenate([self.links, self._closed], axis=1)
        proposals = Proposals(problem, slope, closed, room, progress.nearness @ ease, self._rng)
        # A query must keep to the threat. The other accesses may try more links than they can buy.
        size = budget.edges - self.injection.num_edges if isinstance(problem, Query) else TRIED_PER_BOUGHT * count + 32
        tried = [self._tried(proposals.next(size, crowding)) for crowding in np.resize(CROWDINGS, self._trials)]
        if (draws := self._draws) is not None:
            for _ in range(draws.passes):
                tried.append(self._tried(proposals.drawn(size, draws, self._rng)))
                draws.learn(tried[-1][0][1], tried[-1][1])
        links, gains, targets = (np.concatenate(parts, axis=-1) for parts in zip(*tried, strict=True))
        order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]
        links = unrepeated(links[:, order[rank_in_group(targets[order]) < per_target]], budget.directed)
        return links[:, rank_in_group(links[0]) < room[links[0]]][:, :count]

    def _tried(self, links: Ints) -> tuple[Ints, Floats, Ints]:
        """The links, with their gains in one pass and the target at which each gained most."""
        if not len(links.T):
            return links, np.empty(0), links[0]
        after = self._progress.distances(self._with(np.concatenate([self.links, links], axis=1)))
        return links, *self._progress.credit(links, self._progress.gains(self.distances, after))

    def _with(self, links: Ints) -> Injection:
        return replace(self.fakes, edges=torch.cat([self.fakes.edges, torch.from_numpy(links)], dim=1))
