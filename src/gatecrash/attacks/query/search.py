"""The search on exact scores: its settings and its schedule.

Screened rows are real ones, extreme ones and ones tuned along a gradient, and the best are improved column by column. A
climb keeps a change if a smooth count of the standing targets does not rise. One answer covers every target, so many
fake nodes change at once, and each is credited with what happened near it. A large graph has the pool of `coverage`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.coverage import Coverage
from gatecrash.attacks.coverage.manner import PLAIN, Manner
from gatecrash.attacks.query.climb import Climb, rank
from gatecrash.attacks.query.direct import Direct
from gatecrash.attacks.query.moves import Moves
from gatecrash.attacks.query.pricing import Pricing
from gatecrash.attacks.query.scoring import Scoring
from gatecrash.attacks.query.screening import Screening
from gatecrash.core.errors import require_count
from gatecrash.core.runtime.progress import track
from gatecrash.core.threat.injection import Injection

Starts = Injection | Sequence[Injection] | None

SHARE_FOR_SCREENING = 0.3
SHARE_FOR_PRICING = 0.1
SHARE_FOR_LAST_CLIMB = 0.6
MOST_CLIMBS = 4
LEAST_QUERIES_PER_CLIMB = 300
FIRST_TEMPERATURE, LAST_TEMPERATURE = 0.15, 0.02


@dataclass(frozen=True)
class Search:
    """It screens rows, prices the targets under the best few, and climbs from each purchase, the worse half leaving.

    It needs `white-box` or `query` access. Any starts that it is given compete with its own.

    Args:
        queries: The most queries, after one for each start.
        surrogates: The kinds of imitation whose gradients propose changes, under `query` access.
        manner: How those steps make rows.
        screens: Whether it makes starts of its own. If not, it only climbs from the best that it is given.
        opening: An attack that makes one more start.
        counts_steps: Whether a step along a gradient uses up a query too, as it takes about as long.
    """

    queries: int = 1000
    surrogates: tuple[str, ...] = ("gcn", "sage")
    manner: Manner = PLAIN
    screens: bool = True
    opening: Coverage | Direct | None = None
    counts_steps: bool = True

    def __post_init__(self) -> None:
        require_count("queries", self.queries, least=0)

    def __call__(self, problem: Problem, rng: np.random.Generator, start: Starts = None) -> Injection:
        starts = [*listed(start), *([] if self.opening is None else [self.opening(problem, rng)])]
        scoring = Scoring(problem, self.surrogates, self.manner, rng, self.queries, self.counts_steps)
        count = int(np.clip(self.queries // LEAST_QUERIES_PER_CLIMB, 1, MOST_CLIMBS))
        rows: dict[int, list[Tensor]] = {}
        if self.screens or not starts:
            pricing = Pricing(scoring)
            rows = Screening(scoring, pricing).best_rows(int(SHARE_FOR_SCREENING * self.queries))
            places = range(min(count, *map(len, rows.values())))
            passes = int(SHARE_FOR_PRICING * self.queries) // count
            starts += [pricing.buy({number: best[place] for number, best in rows.items()}, passes) for place in places]
        climbs = [climb for start in starts if (climb := Climb.at(scoring, start))]
        if not climbs:
            return starts[0]
        racing = sorted(climbs, key=_promise)[: count if self.screens else 1]
        self._halve([Moves(climb, rows) for climb in racing], scoring.left)
        return min((climb.best for climb in climbs), key=rank).injection

    def _halve(self, racing: list[Moves], queries: int) -> None:
        rounds = int(np.ceil(np.log2(len(racing))))
        last = int(SHARE_FOR_LAST_CLIMB * queries) if rounds else queries
        for _ in track(range(rounds), "Trying starts"):
            for moves in racing:
                moves.run((queries - last) // (rounds * len(racing)), FIRST_TEMPERATURE, FIRST_TEMPERATURE)
            racing = sorted(racing, key=lambda moves: _promise(moves.climb))[: -(-len(racing) // 2)]
        racing[0].run(last, FIRST_TEMPERATURE, LAST_TEMPERATURE)


def listed(start: Starts) -> list[Injection]:
    return [start] if isinstance(start, Injection) else list(start or ())


def _promise(climb: Climb) -> float:
    return climb.loss(FIRST_TEMPERATURE) + climb.best.failures
