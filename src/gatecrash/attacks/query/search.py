"""The search on exact scores: its settings and its schedule.

Screened rows are real ones, extreme ones and ones tuned along a gradient, and the best are improved column by column.
A large graph has the pool of `coverage`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.coverage import Coverage
from gatecrash.attacks.local import Annealing
from gatecrash.attacks.local.objective import Objective
from gatecrash.attacks.manner import PLAIN, Manner
from gatecrash.attacks.query.direct import Direct
from gatecrash.attacks.query.pricing import Pricing
from gatecrash.attacks.query.scoring import Scoring
from gatecrash.attacks.query.screening import Screening
from gatecrash.core.errors import require_count
from gatecrash.core.threat.injection import Injection

Starts = Injection | Sequence[Injection] | None

SHARE_FOR_SCREENING = 0.3
SHARE_FOR_PRICING = 0.1
SHARE_FOR_LAST_RUN = 0.6
MOST_RACING = 4
LEAST_QUERIES_PER_START = 300


@dataclass(frozen=True)
class Search:
    """It screens rows, prices the targets under the best few, and anneals, with successive halving over the starts.

    It needs `white-box` or `query` access. Any starts that it is given compete with its own.

    Args:
        queries: The most queries, after one for each start. An attacker who holds the model anneals without any.
        surrogates: The kinds of imitation whose gradients propose changes, under `query` access.
        manner: How those steps make rows.
        screens: Whether it makes starts of its own. If not, it only anneals from the best that it is given.
        opening: An attack that makes one more start.
        counts_steps: Whether a step along a gradient uses up a query too, as it takes about as long.
        work: How long it anneals. 1 is about 4 to 10 seconds of one core, by the number of edges.
    """

    queries: int = 1000
    surrogates: tuple[str, ...] = ("gcn", "sage")
    manner: Manner = PLAIN
    screens: bool = True
    opening: Coverage | Direct | None = None
    counts_steps: bool = True
    work: float = 0.3

    def __post_init__(self) -> None:
        require_count("queries", self.queries, least=0)

    def __call__(self, problem: Problem, rng: np.random.Generator, start: Starts = None) -> Injection:
        starts = [*listed(start), *([] if self.opening is None else [self.opening(problem, rng)])]
        count, left = int(np.clip(self.queries // LEAST_QUERIES_PER_START, 1, MOST_RACING)), self.queries
        if self.screens or not starts:
            scoring = Scoring(problem, self.surrogates, self.manner, rng, self.queries, self.counts_steps)
            pricing = Pricing(scoring)
            rows = Screening(scoring, pricing).best_rows(int(SHARE_FOR_SCREENING * self.queries))
            places = range(min(count, *map(len, rows.values())))
            passes = int(SHARE_FOR_PRICING * self.queries) // count
            starts += [pricing.buy({number: best[place] for number, best in rows.items()}, passes) for place in places]
            left = max(scoring.left, 0)
        return self._raced(problem, rng, list(map(problem.admissible, starts)), count if self.screens else 1, left)

    def _raced(
        self, problem: Problem, rng: np.random.Generator, racing: list[Injection], count: int, queries: int
    ) -> Injection:
        oracle = problem.oracle(problem.aim.targets)
        objective = Objective.of(problem.beliefs(), problem.aim, [oracle.clean])

        def rank(injection: Injection) -> tuple[float, float]:
            return objective.rank(objective.scaled(oracle(injection)))

        def annealed(start: Injection, share: float) -> Injection:
            # One query is kept for ranking the result.
            search = Annealing(share * self.work, self.surrogates, self.manner, max(int(share * queries) - 1, 0))
            return search(problem, rng, start)

        racing = sorted(racing, key=rank)[:count] if len(racing) > 1 else racing
        rounds = int(np.ceil(np.log2(len(racing))))
        for _ in range(rounds):
            racing = [annealed(start, (1 - SHARE_FOR_LAST_RUN) / rounds / len(racing)) for start in racing]
            racing = sorted(racing, key=rank)[: -(-len(racing) // 2)]
        return annealed(racing[0], SHARE_FOR_LAST_RUN if rounds else 1)


def listed(start: Starts) -> list[Injection]:
    return [start] if isinstance(start, Injection) else list(start or ())
