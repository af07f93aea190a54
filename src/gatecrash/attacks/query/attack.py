"""The attack for query access."""

from dataclasses import dataclass, replace

import numpy as np

from gatecrash.attacks.access.query import Query
from gatecrash.attacks.coverage import Coverage
from gatecrash.attacks.manner import blind_manners
from gatecrash.attacks.query.search import Search, Starts, listed
from gatecrash.core.errors import require_count
from gatecrash.core.threat.injection import Injection

# An imitation has one recipe, so the last adds none. It is in the names of a study's saved cells.
OPENING = Coverage(("gcn", "sage", "gat", "gcn-early"), rounds=6)


@dataclass(frozen=True)
class QueryAttack:
    """gatecrash's own attack on a model that gives nothing but its outputs.

    It runs `coverage` on imitations of the victim, at several levels of homophily, since imitations learn from the
    clean graph and miss what a model does with unusual rows. Those injections join the starts of a `Search`.

    Args:
        queries: The most queries that the search makes, after one for each start.
        opening: The attack on the imitations. Its `surrogates` are their kinds.
    """

    queries: int = 200
    opening: Coverage = OPENING

    def __post_init__(self) -> None:
        require_count("queries", self.queries, least=0)

    def __call__(self, problem: Query, rng: np.random.Generator, start: Starts = None) -> Injection:
        first = self.opening(problem, rng)
        retuned = [replace(self.opening, manner=m, rounds=0)(problem, rng, first) for m in blind_manners(problem)]
        search = Search(self.queries, self.opening.kinds, counts_steps=False)
        return search(problem, rng, [*listed(start), first, *retuned])
