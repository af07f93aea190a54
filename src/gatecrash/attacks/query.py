"""The attack for query access."""

from dataclasses import dataclass, replace

import numpy as np

from gatecrash.attacks.coverage import Coverage
from gatecrash.attacks.coverage.manner import Manner
from gatecrash.attacks.query_moves import Moves
from gatecrash.attacks.query_problem import Query
from gatecrash.attacks.query_search import Search
from gatecrash.attacks.retuning import Retuning, blind_manners
from gatecrash.core.errors import require_count
from gatecrash.core.injection import Injection
from gatecrash.core.progress import track

OPENING = Coverage(rounds=6)
TEMPERATURES = (0.15, 0.04)
MEMORY = 0.8
LEAST_RATE = 0.1


@dataclass(frozen=True)
class QueryAttack:
    """gatecrash's own attack on a model that gives nothing but its outputs.

    It starts from whichever does best on the victim: a transferred injection, or `coverage` run on imitations of
    the victim, at several levels of homophily. Then it proposes changes to many fake nodes at once, and keeps those
    that the answers show to help. The kinds of change that helped lately are proposed more often.

    Args:
        queries: The most queries that the search makes, after one for each start.
        opening: The attack on the imitations. Its `surrogates` are their kinds.
    """

    queries: int = 200
    opening: Coverage = OPENING

    def __post_init__(self) -> None:
        require_count("queries", self.queries, least=0)

    def __call__(self, problem: Query, rng: np.random.Generator) -> Injection:
        openings = self._openings(problem, rng)
        searches = [*(Search.at(problem, start) for start in problem.starts), *openings.values()]
        best = min(searches, key=Search.failures)
        usable = [search for search in searches if search.can_change]
        if not usable:
            return best.injection
        search, manner = min(usable, key=_loss), min(openings, key=lambda manner: _loss(openings[manner]))
        fewest, found = best.failures(), best.injection

        moves = Moves(search, problem.engines(self.opening.surrogates, hedged=True), rng, manner)
        kinds = [
            moves.relink,
            moves.redirect,
            *([] if problem.budget.domain.is_fixed else [moves.retune, moves.mutate]),
        ]
        rates = np.ones(len(kinds))
        for temperature in track(np.geomspace(*TEMPERATURES, self.queries // 2).tolist(), "Querying"):
            if not fewest:
                break
            chances = rates + LEAST_RATE * rates.max() + 1e-12
            kind = rng.choice(len(kinds), p=chances / chances.sum())
            saved = search.offer(kinds[kind](temperature), temperature)
            rates[kind] = MEMORY * rates[kind] + (1 - MEMORY) * saved
            if search.failures() <= fewest:
                fewest, found = search.failures(), search.injection
        return found

    def _openings(self, problem: Query, rng: np.random.Generator) -> dict[Manner, Search]:
        """Imitations learn from the clean graph, so they miss what a model does with unusual rows."""
        first = self.opening(problem, rng)
        openings = {self.opening.manner: Search.at(problem, first)}
        for manner in blind_manners(problem):
            openings[manner] = Search.at(problem, Retuning(replace(self.opening, manner=manner), first)(problem, rng))
        return openings


def _loss(search: Search) -> float:
    return float(search.losses(search.scores, TEMPERATURES[0]).sum())
