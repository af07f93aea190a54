"""Links that the gradient speaks for, from the attacker's nodes that still have room."""

import numpy as np

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.controlled.draws import Draws
from gatecrash.core.arrays import Floats, Ints, distinct, rank_in_group
from gatecrash.engine import LinkGradient
from gatecrash.engine.rows import RowSet

MOST_LINKS_SCORED = 2**21
MOST_OWNERS = 2048
SCOUTS = 8
FEW_OWNERS = 32


class Proposals:
    """A table of slopes, from which each link is handed out once. `links` are those that are there already."""

    def __init__(
        self, problem: Problem, slope: LinkGradient, links: Ints, room: Ints, promise: Floats, rng: np.random.Generator
    ) -> None:
        """For each node, `room` says how many links it may add, and `promise` how near it is to a likely flip."""
        graph, budget = problem.graph, problem.budget
        free, promise = rng.permutation(np.flatnonzero(room > 0)), np.pad(promise, (0, len(room) - len(promise)))
        self._owners = np.sort(free[np.argsort(-promise[free], kind="stable")[:MOST_OWNERS]])
        self._room, self._promise, self._is_directed = room[self._owners], promise, budget.directed
        self._partners = _partners(budget.linkable, self._owners, slope, promise, rng)
        self._table = slope(self._owners[:, None], self._partners[None]).numpy()

        owners, partners = RowSet(self._owners), RowSet(self._partners)
        closed, real = [links, np.tile(self._owners, (2, 1))], self._owners[self._owners < graph.num_nodes]
        for lists in (graph.outgoing, graph.incoming)[: 1 if budget.directed else 2]:
            owner, neighbours = lists.expand(real)
            closed.append(np.stack([real[owner], neighbours]))
        pairs = np.concatenate([*closed, *([] if budget.directed else [links[::-1]])], axis=1)
        rows, columns = owners.locate(pairs[0]), partners.locate(pairs[1])
        self._table[rows[(rows >= 0) & (columns >= 0)], columns[(rows >= 0) & (columns >= 0)]] = np.inf

    def drawn(self, count: int, draws: Draws, rng: np.random.Generator) -> Ints:
        """Up to so many links whatever their slopes, mostly from the owners that are near a likely flip."""
        if not self._table.size:
            return np.empty((2, 0), dtype=np.int64)
        order = np.argsort(rng.exponential(size=len(self._owners)) / (self._promise[self._owners] + 1e-9))
        rows = np.resize(order, count if len(order) < FEW_OWNERS else min(count, len(order)))
        columns = rng.choice(len(self._partners), len(rows), p=draws.chances(self._partners, self._promise))
        is_open = np.isfinite(self._table[rows, columns]) & (rank_in_group(rows) < self._room[rows])
        self._table[rows[is_open], columns[is_open]] = np.inf
        return unrepeated(np.stack([self._owners[rows], self._partners[columns]])[:, is_open], self._is_directed)

    def next(self, count: int, crowding: float) -> Ints:
        """Up to so many links. Each use of a partner takes that share off its other slopes."""
        table, chosen = self._table, dict[tuple[int, int], None]()
        if not table.size:
            return np.empty((2, 0), dtype=np.int64)
        discount, room = np.ones(table.shape[1], dtype=table.dtype), self._room.copy()
        for _ in range(-(-count // len(table))):
            best = table.min(1)
            for row in np.argsort(best, kind="stable")[: np.count_nonzero(best < 0)]:
                column = (table[row] * discount).argmin()
                if len(chosen) < count and room[row] and table[row, column] < 0:
                    link = int(self._owners[row]), int(self._partners[column])
                    table[row, column], discount[column] = np.inf, max(discount[column] * (1 - crowding), 1e-9)
                    if self._is_directed or link[::-1] not in chosen:
                        chosen[link], room[row] = None, room[row] - 1
        return np.array(list(chosen), dtype=np.int64).reshape(-1, 2).T


def unrepeated(links: Ints, is_directed: bool) -> Ints:
    ends = links if is_directed else np.sort(links, axis=0)
    return links[:, rank_in_group(ends[0] * (links.max(initial=0) + 1) + ends[1]) == 0]


def _partners(linkable: Ints, owners: Ints, slope: LinkGradient, promise: Floats, rng: np.random.Generator) -> Ints:
    """All that are linkable or, if too many: the steepest for a few owners, those nearest to a fall, and any."""
    size = MOST_LINKS_SCORED // max(len(owners), 1)
    if len(linkable) <= size or not len(owners):
        return linkable
    sample = rng.choice(linkable, min(len(linkable), MOST_LINKS_SCORED // SCOUTS), replace=False)
    scouted = slope(rng.choice(owners, SCOUTS)[:, None], sample[None]).topk(
        min(size // (2 * SCOUTS), len(sample)), largest=False
    )
    promising = linkable[np.argsort(-promise[linkable], kind="stable")[: size // 2]]
    return distinct(np.concatenate([sample[scouted.indices.numpy().ravel()], promising, sample[: size // 4]]))
