"""Further links for fake nodes whose first relation is full."""

from dataclasses import dataclass

import numpy as np

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.controlled.progress import Progress
from gatecrash.attacks.controlled.purchases import Purchases
from gatecrash.attacks.coverage.ensemble import Ensemble
from gatecrash.core.threat.injection import Injection

STEP_SIZE = 0.05


@dataclass(frozen=True)
class MoreLinks:
    """Under a role that extends fake nodes, it buys links as `own-links` does, and then tunes the rows to them.

    Args:
        surrogates: The kinds of model whose gradients are used, if the access gives no victim's.
        purchases: The most batches in which the links are bought.
        trials: The passes that score proposals before each purchase.
        steps: Feature steps.
    """

    surrogates: tuple[str, ...] = ("gcn", "sage")
    purchases: int = 12
    trials: int = 3
    steps: int = 15

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Injection:
        role, none = problem.budget.role, np.empty(0, dtype=np.int64)
        assert role is not None
        assert role.background is not None
        guides = Ensemble.of(problem, problem.engines(self.surrogates))
        start = problem.injection(role.background.features[: problem.budget.nodes], none, none)
        search = Purchases(problem, progress := Progress(guides), self.trials, rng, start)
        search.spend(problem.budget.edges, self.purchases)
        tuned = guides.tune(search.injection, guides.loss(guides.last_temperature), self.steps, STEP_SIZE).injection
        return tuned if progress.rank(progress.distances(tuned)) < search.rank else search.injection
