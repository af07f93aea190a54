"""Finds how many links each target needs, and buys the cheapest targets."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.coverage.layout import share_out
from gatecrash.attacks.query.scoring import Scoring
from gatecrash.attacks.wiring import random_wiring
from gatecrash.core.arrays import Floats, Ints, rank_in_group
from gatecrash.core.threat.injection import Injection

MOST_TRIAL_LINKS = 3
TARGETS_PER_EDGE = 2
PRICE_GROWTH = 1.25
TRIAL_NOISE = 0.3


class Pricing:
    """A target is linked at its entry: itself or, if it is not linkable, its neighbour that pushes it hardest.

    One query prices as many targets as the budget has edges for, so every query keeps to the threat.
    """

    def __init__(self, scoring: Scoring) -> None:
        self._scoring, self._budget, reach = scoring, scoring.budget, scoring.reach
        order = np.argsort(scoring.typical_pushes, kind="stable")
        self._entries, self._pushes = np.full(len(scoring.targets), -1), np.zeros(len(scoring.targets))
        self._entries[reach.target[order]] = reach.nodes[reach.anchor[order]]
        self._pushes[reach.target[order]] = scoring.typical_pushes[order]
        self._open = np.flatnonzero(scoring.margins.standing(scoring.clean) & (self._entries >= 0))
        self._edges = min(self._budget.edges, self._budget.nodes * self._budget.links_per_fake)

    def trial(self) -> Injection:
        """A wiring to the targets that look easiest, on which rows can be compared."""
        scoring, budget = self._scoring, self._budget
        rows = budget.domain.sample(budget.nodes, scoring.rng)
        if not len(self._open):
            return random_wiring(scoring.problem, rows, scoring.rng)
        costs = scoring.margins(scoring.clean) / self._pushes.clip(min=1e-9) ** 2
        targets = self._cheapest(self._open, costs * scoring.rng.lognormal(0, TRIAL_NOISE, len(costs)))
        links = int(np.clip(np.ceil(self._edges / len(targets)), 1, min(MOST_TRIAL_LINKS, budget.links_per_partner)))
        return self._linked(rows, np.repeat(self._entries[targets], links)[: self._edges])

    def buy(self, rows: Mapping[int, Tensor], queries: int) -> Injection:
        """Each fake node holds the row for one class. A target is bought for the class that is cheapest."""
        scoring, budget, classes = self._scoring, self._budget, list(rows)
        prices = np.stack([self.prices(row, number, queries // len(rows)) for number, row in rows.items()])
        price, choice = prices.min(0), prices.argmin(0)
        order = self._cheapest(np.flatnonzero(np.isfinite(price)), price / scoring.margins.stakes.clip(min=1e-9))
        if not len(order):
            return self.trial().with_features(rows[classes[0]].repeat(budget.nodes, 1))
        bought = order[price[order].cumsum() <= self._edges]
        holders = share_out(np.bincount(choice[bought], price[bought], len(classes)), budget.nodes)

        # With the fake nodes shared out, a target may be bought for a class that has enough of them.
        sizes = np.bincount(holders, minlength=len(classes))
        prices[prices > sizes[:, None]] = np.inf
        room, left = sizes * budget.links_per_fake, self._edges
        links: list[list[int]] = [[] for _ in classes]
        for target in order:
            affordable = np.where(prices[:, target] <= np.minimum(room, left), prices[:, target], np.inf)
            if np.isfinite(cost := affordable.min()):
                links[affordable.argmin()] += [self._entries[target]] * int(cost)
                room[affordable.argmin()] -= int(cost)
                left -= int(cost)
        fakes = [np.resize(np.flatnonzero(holders == place), len(some)) for place, some in enumerate(links)]
        partners = np.array([partner for some in links for partner in some], dtype=np.int64)
        features = torch.stack([rows[classes[place]] for place in holders])
        return scoring.problem.injection(features, np.concatenate(fakes), partners)

    def prices(self, row: Tensor, number: int, queries: int) -> Floats:
        """For each target, the fewest links from fake nodes with this row that flip it. Infinite if that is unknown.

        It stops where the targets that are priced already would use up the budget.
        """
        scoring, margins = self._scoring, self._scoring.margins
        rows, end = row.repeat(self._budget.nodes, 1), scoring.left - queries
        leads = margins.leads(scoring.clean)[:, number]
        waiting = self._open[margins.wins[self._open, number]]
        waiting = self._cheapest(waiting, leads / self._pushes.clip(min=1e-9) ** 2)[: TARGETS_PER_EDGE * self._edges]
        prices, links = np.full(len(scoring.targets), np.inf), 1
        while len(waiting) and links <= min(self._budget.links_per_partner, self._edges):
            ahead = np.full(len(prices), np.inf)
            for part in np.array_split(waiting, -(-len(waiting) // (self._edges // links))):
                if (answer := scoring.ask(self._linked(rows, np.repeat(self._entries[part], links)))) is not None:
                    ahead[part] = margins(answer)[part]
                if scoring.left <= end:
                    break
            prices[ahead < 0] = links
            if scoring.left <= end or prices[np.isfinite(prices)].sum() >= self._edges:
                break
            waiting = self._cheapest(waiting[ahead[waiting] >= 0], ahead)
            links = max(links + 1, int(PRICE_GROWTH * links))
        return prices

    def _cheapest(self, targets: Ints, costs: Floats) -> Ints:
        """The targets in that order. Of those that share an entry, only the first is kept."""
        targets = targets[np.argsort(costs[targets], kind="stable")]
        return targets[rank_in_group(self._entries[targets]) == 0]

    def _linked(self, rows: Tensor, partners: Ints) -> Injection:
        return self._scoring.problem.injection(rows, np.arange(len(partners)) % len(rows), partners)
