"""The attack by controlled nodes: its settings and its schedule.

A purchase takes one link for each target, until a share of the edges that are left is spent. A default audit leaves out
the draws where the model's own gradients are sound, since they find nothing more there. Under `transfer` the surrogates
score the proposals, so a flip must overshoot.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.controlled.draws import Draws
from gatecrash.attacks.controlled.progress import Progress
from gatecrash.attacks.controlled.purchases import Purchases
from gatecrash.attacks.coverage import Coverage
from gatecrash.attacks.coverage.attack import USUAL_SURROGATES
from gatecrash.attacks.coverage.ensemble import Ensemble
from gatecrash.core.errors import InputError, require_count
from gatecrash.core.runtime.progress import track
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.validation import validate

SHARES_FOR_FAKES = (0.3, 0.7)
WITH_FAKES = Coverage(USUAL_SURROGATES, rounds=4, steps=8)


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
        draws: Further passes before each purchase, which try partners by chance. Only a victim is asked so.
    """

    surrogates: tuple[str, ...] = ("gcn", "sage")
    rounds: int = 6
    trials: int = 6
    fakes: Coverage | None = WITH_FAKES
    draws: int = 32

    def __post_init__(self) -> None:
        require_count("rounds", self.rounds, least=0)
        require_count("trials", self.trials)
        require_count("draws", self.draws, least=0)

    def __call__(self, problem: Problem, rng: np.random.Generator, start: Injection | None = None) -> Injection:
        """A start's fake nodes stay as they are."""
        budget = problem.budget
        if not len(budget.controlled):
            raise InputError("own-links needs real nodes that the attacker controls: Threat(controlled=...).")
        progress = Progress(Ensemble.of(problem, problem.engines(self.surrogates)))
        draws = Draws(problem.graph.num_nodes, 0 if problem.access == "transfer" else self.draws)
        purchases = partial(Purchases, problem, progress, self.trials, rng, draws=draws)
        if start is not None:
            validate(start, problem.graph, budget)
            return self._polished(purchases(start)).injection
        nothing = replace(Injection.empty(problem.graph), directed=budget.directed)
        found = [self._polished(purchases(nothing))]
        for share in SHARES_FOR_FAKES if budget.nodes and self.fakes is not None else ():
            if 0 < (edges := round(share * budget.edges)) < budget.edges and found[0].rank[0]:
                found.append(self._with_fakes(purchases(nothing), edges, rng))
        return min(found, key=lambda search: search.rank).injection

    def _with_fakes(self, search: Purchases, edges: int, rng: np.random.Generator) -> Purchases:
        assert self.fakes is not None
        problem = search.problem
        search.spend(problem.budget.edges - edges)
        rest = problem.under(
            problem.budget.narrowed(edges=min(edges, problem.budget.nodes * problem.budget.links_per_fake))
        )
        rest.won = np.flatnonzero((search.distances <= 0).all(0))
        search.take(rest.admissible(self.fakes(rest, rng)), search.links)
        return self._polished(search)

    def _polished(self, search: Purchases) -> Purchases:
        search.spend(search.problem.budget.edges)
        best = search.rank, search.fakes, search.links
        for _ in track(range(self.rounds), "Moving own links"):
            if not search.rank[0] or not search.take_back():
                break
            search.spend(search.problem.budget.edges)
            best = min(best, (search.rank, search.fakes, search.links), key=lambda state: state[0])
        search.take(*best[1:])
        return search
