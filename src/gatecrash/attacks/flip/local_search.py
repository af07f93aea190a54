"""gatecrash's own single-node attack."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from gatecrash.attacks.constraints.likeness import homophily_levels
from gatecrash.attacks.flip import moves
from gatecrash.attacks.flip.candidates import shortlist
from gatecrash.attacks.flip.problem import FlipProblem, Pairs
from gatecrash.attacks.flip.sweeps import Sweeper
from gatecrash.core.arrays import Ints
from gatecrash.core.errors import require_count
from gatecrash.core.runtime.progress import track
from gatecrash.engine import Batch
from gatecrash.engine.batch import NO_PARTNER

USUAL_EDGES = 12


@dataclass(frozen=True)
class LocalSearch:
    """Looks for the fewest edges that flip a node or, failing that, for the smallest gap.

    It builds an injection greedily, then swaps single links until none helps. After a win it drops the least
    useful link and swaps again. Restarts begin from other links and, if any class will do, aim at other classes.
    Nodes that still stand are tried with rows that resemble them, in case the model drops edges between unlike nodes.

    Args:
        proposals: How many links the gradient proposes for each place, and as many again near the target.
        sweeps: The most passes of swaps over an injection's links.
        restarts: Further attempts from other starting points. A budget of few edges makes them cheap, and gets more.
        feature_steps: Steps that design the features at the start of an attempt, if the domain allows any.
    """

    proposals: int = 6
    sweeps: int = 3
    restarts: int = 3
    feature_steps: int = 20
    accesses: ClassVar = ("white-box", "transfer")

    def __post_init__(self) -> None:
        for name, least in (("proposals", 1), ("sweeps", 0), ("restarts", 0), ("feature_steps", 1)):
            require_count(name, getattr(self, name), least)

    def __call__(self, problem: FlipProblem, rng: np.random.Generator) -> list[Batch]:
        return [_Search(self, problem, pairs, rng).run() for pairs in track(list(problem.groups()), "Flipping")]


class _Search:
    def __init__(self, settings: LocalSearch, problem: FlipProblem, pairs: Pairs, rng: np.random.Generator) -> None:
        self._settings = settings
        self._problem = problem
        self._pairs = pairs
        self._rng = rng
        self._best = moves.with_noisy_features(problem, pairs, rng)
        candidates = shortlist(problem, self._best, pairs, rng)
        self._sweeper = Sweeper(problem, pairs, candidates, settings.proposals, rng)
        self._gaps = np.full(len(pairs), np.inf)
        self._won = np.zeros(len(pairs), dtype=bool)

    def run(self) -> Batch:
        restarts = self._settings.restarts * max(USUAL_EDGES // self._best.partners.shape[1], 1)
        for attempt in track(range(restarts + 1), "Searching"):
            self._attempt(attempt, np.flatnonzero(self._places > 0))
        if not (self._problem.budget.domain.is_fixed or self._problem.access == "transfer"):
            for level in homophily_levels(self._problem.graph)[1::2]:
                if not self._won.all():
                    self._attempt(0, np.flatnonzero(~self._won), level)
        return self._best

    def _attempt(self, attempt: int, index: Ints, homophily: float = 0.0) -> None:
        winners = self._keep(self._build(attempt, index, homophily), index)
        while len(winners := winners[self._places[winners] > 0]):
            winners = self._keep(self._shrink(winners), winners)

    @property
    def _places(self) -> Ints:
        """How many links an injection may have and still be an improvement."""
        return np.where(self._won, self._best.num_edges - 1, self._best.partners.shape[1])

    def _build(self, attempt: int, index: Ints, homophily: float) -> Batch:
        problem, pairs, places = self._problem, self._pairs, self._places
        aims = pairs.towards(problem.clean[pairs.nodes], rank=attempt - 1) if attempt else pairs
        batch = moves.with_noisy_features(problem, pairs, self._rng)
        fakes = batch.num_fakes

        # Every fake node gets features that suit the target, though the search may leave some unlinked.
        batch.partners[:, :fakes] = moves.entry_points(problem, pairs.nodes)[:, None]
        moves.tune_features(problem, batch, index, aims[index], self._settings.feature_steps, 1.0, homophily)
        first = np.minimum(1 + attempt % fakes, places)
        batch.partners[np.arange(batch.partners.shape[1]) >= first[:, None]] = NO_PARTNER
        if attempt:
            self._scatter(batch, index, first, places)

        open_ = moves.still_open(problem, batch, index, pairs)
        self._sweeper.sweep(batch, open_, aims, places, first)
        self._swap(batch, open_, aims, places)
        return batch

    def _scatter(self, batch: Batch, index: Ints, first: Ints, places: Ints) -> None:
        """Start from one random link near the target, beside the link to the target or in its place."""
        place = first[index] * self._rng.integers(2, size=len(index))
        index, place = index[place < places[index]], place[place < places[index]]
        columns, candidates = self._sweeper.draw_near(index), self._sweeper.candidates
        closed = moves.closed_links(self._problem, batch.select(index), candidates)
        free = ~closed[np.arange(len(index)), batch.fakes[index, place], columns] & (columns >= 0)
        batch.partners[index[free], place[free]] = candidates.rows[columns[free]]
        first[index[free]] += place[free] > 0

    def _shrink(self, index: Ints) -> Batch:
        """The winning injections, each without the link that it misses least, and then swapped."""
        batch = replace(self._best.select(np.arange(len(self._best))), features=self._best.features.clone())
        owner, place = np.nonzero(batch.partners[index] != NO_PARTNER)
        trials = batch.select(index[owner])
        trials.partners[np.arange(len(owner)), place] = NO_PARTNER
        gaps = np.full(batch.partners[index].shape, np.inf)
        gaps[owner, place] = self._pairs[index[owner]].gap(self._problem.query(trials)).numpy()
        batch.partners[index, gaps.argmin(1)] = NO_PARTNER

        order = np.argsort(batch.partners == NO_PARTNER, axis=1, kind="stable")
        for links in (batch.fakes, batch.partners):
            links[:] = np.take_along_axis(links, order, 1)
        moves.tune_features(self._problem, batch, index, self._pairs[index], self._settings.feature_steps, 0.3)
        self._swap(batch, index, self._pairs, self._places)
        return batch

    def _swap(self, batch: Batch, index: Ints, aims: Pairs, places: Ints) -> None:
        index = moves.still_open(self._problem, batch, index, self._pairs)
        for _ in range(self._settings.sweeps):
            index = self._sweeper.sweep(batch, index, aims, places)

    def _keep(self, batch: Batch, index: Ints) -> Ints:
        """Take over the injections that are improvements, and give those of them that win."""
        pairs, scores = self._pairs[index], self._problem.query(batch.select(index))
        gaps, won = pairs.gap(scores).numpy(), self._problem.is_won(pairs, scores)
        better = won | (~self._won[index] & (gaps < self._gaps[index]))
        kept, rows = index[better], batch.feature_rows[index[better]].ravel()
        self._best.fakes[kept], self._best.partners[kept] = batch.fakes[kept], batch.partners[kept]
        self._best.features[rows] = batch.features[rows]
        self._gaps[kept], self._won[kept] = gaps[better], won[better]
        return index[won]
