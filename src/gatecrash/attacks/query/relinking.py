"""Moves links from where the forecast finds them least needed to where they would flip a target."""

from typing import NamedTuple

import numpy as np

from gatecrash.attacks.query.forecast import Changes, LinkForecast
from gatecrash.attacks.query.scoring import Scoring
from gatecrash.core.arrays import Floats, Ints, rank_in_group

BUNDLES = np.array([1, 2, 3, 4, 5, 7, 10, 15, 25, 50, 100])
"""How many links to one anchor are weighed together, since the first few may do nothing by themselves."""
MOST_PAIRS = 4000
SHORTLIST_PER_LINK = 4
BATCHES = 4


class Plan(NamedTuple):
    fakes: Ints
    partners: Ints
    changes: Changes
    loss: float


class Relinking:
    """One plan: some links are released, and fake nodes of one class spend them again."""

    def __init__(
        self, scoring: Scoring, forecast: LinkForecast, links: tuple[Ints, Ints], classes: Ints, temperature: float
    ) -> None:
        self._scoring, self._forecast, self._rng = scoring, forecast, scoring.rng
        self._fakes, self._partners = links
        self._classes, self._temperature = classes, temperature

    def plan(self, scores: Floats, number: int, size: int, emptied: int | None = None) -> Plan:
        """`size` links go to class `number`, spare ones first. `emptied` is a fake node that joins that class."""
        scoring, budget, classes = self._scoring, self._scoring.budget, self._classes
        spare = min(budget.edges - len(self._fakes), size)
        if emptied is None:
            room = (budget.links_per_fake - np.bincount(self._fakes, minlength=len(classes)))[classes == number].sum()
            is_open = (classes[self._fakes] == number) | (room >= size)
            released = self.release(scores, np.flatnonzero(is_open), size - min(spare, room))
        else:
            released = np.flatnonzero(self._fakes == emptied)
        removed = grouped(scoring, self._partners[released], classes[self._fakes[released]], -1)
        scores = self._forecast.after(scores, removed)

        members = np.flatnonzero((classes == number) | (np.arange(len(classes)) == emptied))
        fakes, partners = np.delete(self._fakes, released), np.delete(self._partners, released)
        room = (budget.links_per_fake - np.bincount(fakes, minlength=len(classes)))[members].sum()
        holders = scoring.anchors(partners[np.isin(fakes, members)])
        places = len(members) - np.bincount(holders[holders >= 0], minlength=len(scoring.reach.nodes))
        places[removed.anchors[removed.classes == number]] = 0
        added, scores = self._buy(scores, number, min(len(released) + spare, room), places)
        new = np.repeat(scoring.reach.nodes[added.anchors], added.counts)
        fakes, partners, placed = self._placed(fakes, partners, members, new)
        changes = removed.joined(grouped(scoring, placed, np.full(len(placed), number), 1))
        return Plan(fakes, partners, changes, float(scoring.margins.losses(scores, self._temperature).sum()))

    def release(self, scores: Floats, links: Ints, count: int) -> Ints:
        """The links that hold least: one of an anchor's, or all of them."""
        if count <= 0 or not len(links):
            return links[:0]
        scoring, rng, links = self._scoring, self._rng, self._rng.permutation(links)
        anchors, classes = scoring.anchors(self._partners[links]), self._classes[self._fakes[links]]
        _, first, group, sizes = np.unique(
            self._partners[links] * scores.shape[1] + classes,
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        known = anchors[first] >= 0
        costs, luck = np.zeros((2, len(first))), rng.standard_normal(known.sum())
        for cost, counts in zip(costs, (np.ones_like(sizes), sizes), strict=True):
            changes = Changes(anchors[first][known], classes[first][known], -counts[known])
            cost[known] = -self._forecast.savings(scores, changes, self._temperature, luck) / counts[known]
        costs *= rng.lognormal(0, 0.3, costs.shape)
        takes = np.where((costs[1] < costs[0]) & (sizes <= count), sizes, 1)
        order = np.argsort(np.where(takes > 1, costs[1], costs[0]), kind="stable")
        takes[order[takes[order].cumsum() - takes[order] >= count]] = 0
        return links[rank_in_group(group) < takes[group]]

    def _buy(self, scores: Floats, number: int, count: int, places: Ints) -> tuple[Changes, Floats]:
        """Bundles of links, each the one that saves most for a link, and the scores that they should give."""
        anchors, bought = self._candidates(scores, number, np.flatnonzero(places > 0), count), _NONE
        bundles = BUNDLES[count >= BUNDLES]
        luck = np.repeat(self._rng.standard_normal(len(anchors)), len(bundles))
        anchors, counts = np.repeat(anchors, len(bundles)), np.tile(bundles, len(anchors))
        batch = max(count // BATCHES, 1)
        while (fits := counts <= np.minimum(places[anchors], count)).any():
            anchors, counts, luck = anchors[fits], counts[fits], luck[fits]
            options = Changes(anchors, np.full(len(anchors), number), counts)
            worth = self._forecast.savings(scores, options, self._temperature, luck) / counts
            order = np.argsort(-worth, kind="stable")[: SHORTLIST_PER_LINK * len(bundles) * (count + 1)]
            best = order[(worth[order] > 0) & (rank_in_group(anchors[order]) == 0)]
            total = counts[best].cumsum()
            best = best[(total - counts[best] < batch) & (total <= count)]
            if not len(best):
                break
            chosen = Changes(*(part[best] for part in options))
            bought, scores = bought.joined(chosen), self._forecast.after(scores, chosen)
            places[chosen.anchors] -= chosen.counts
            count -= int(chosen.counts.sum())
            anchors, counts, luck = anchors[order], counts[order], luck[order]
        return bought, scores

    def _candidates(self, scores: Floats, number: int, anchors: Ints, count: int) -> Ints:
        """A draw of the anchors, by how near they are to targets that are about to fall."""
        scoring, reach = self._scoring, self._scoring.reach
        promise = scoring.margins.losses(scores, self._temperature) * scoring.margins.wins[:, number]
        promise = promise / (0.1 + np.abs(scoring.margins(scores)))
        totals = np.bincount(reach.anchor, promise[reach.target] * self._forecast.typical, len(reach.nodes))[anchors]
        order = anchors[np.argsort(-totals * self._rng.lognormal(0, 0.7, len(anchors)), kind="stable")]
        affordable = np.searchsorted(reach.by_anchor.degree(order).cumsum(), MOST_PAIRS / np.sqrt(count + 1))
        return order[: max(int(affordable), SHORTLIST_PER_LINK * count)]

    def _placed(self, fakes: Ints, partners: Ints, members: Ints, new: Ints) -> tuple[Ints, Ints, Ints]:
        """The links with one more to each new partner, from the emptiest member, and the partners that got one."""
        most, count = self._scoring.budget.links_per_fake, len(fakes)
        loads = np.bincount(fakes, minlength=len(self._classes)) + self._rng.random(len(self._classes))
        fakes, partners = np.concatenate([fakes, np.full(len(new), -1)]), np.concatenate([partners, new])
        for link in range(count, len(fakes)):
            is_free = np.ones(len(loads) + 1, dtype=bool)
            is_free[fakes[partners == partners[link]]] = False
            free, emptiest = members[is_free[members]], members[loads[members].argmin()]
            fake = grown = free[loads[free].argmin()]
            if loads[fake] >= most:
                # Those with room hold this partner already, so one of them takes over a link from one that does not.
                own = np.flatnonzero(fakes == fake)
                movable = own[~np.isin(partners[own], partners[fakes == emptiest])]
                if not len(movable):
                    continue
                fakes[self._rng.choice(movable)] = grown = emptiest
            fakes[link] = fake
            loads[grown] += 1
        return fakes[fakes >= 0], partners[fakes >= 0], new[fakes[count:] >= 0]


_NONE = Changes(*np.empty((3, 0), dtype=np.int64))


def grouped(scoring: Scoring, partners: Ints, classes: Ints, sign: int) -> Changes:
    """Links as changes, without those that reach no target."""
    anchors, width = scoring.anchors(partners), scoring.clean.shape[1]
    keys, counts = np.unique((anchors * width + classes)[anchors >= 0], return_counts=True)
    return Changes(*np.divmod(keys, width), sign * counts)
