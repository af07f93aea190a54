"""Further links for fake nodes whose first relation is full."""

from dataclasses import dataclass

import numpy as np

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.controlled.progress import Progress
from gatecrash.attacks.controlled.purchases import Purchases
from gatecrash.attacks.coverage.ensemble import Ensemble
from gatecrash.core.runtime.progress import track
from gatecrash.core.threat.injection import Injection

PURCHASES, TRIALS, LINKS_PER_TARGET = 2, 2, 4
STEP_SIZE, COOLING = 0.3, (1.0, 0.5)
PATIENCE = 2


@dataclass(frozen=True)
class MoreLinks:
    """Under a role that extends fake nodes, it buys links as `own-links` does, and tunes the rows to them, in turn.

    Rows that were made for one relation push anywhere through another, so neither step gains much alone.

    Args:
        surrogates: The kinds of model whose gradients are used, if the access gives no victim's.
        rounds: The most turns. It stops after two that flip no further target.
        steps: Feature steps at each temperature.
    """

    surrogates: tuple[str, ...] = ("gcn", "sage")
    rounds: int = 8
    steps: int = 30

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Injection:
        role, none = problem.budget.role, np.empty(0, dtype=np.int64)
        assert role is not None
        assert role.background is not None
        guides = Ensemble.of(problem, problem.engines(self.surrogates))
        start = problem.injection(role.background.features[: problem.budget.nodes], none, none)
        search = Purchases(problem, Progress(guides), TRIALS, rng, start)
        found = [(search.rank, start)]
        for _ in track(range(self.rounds), "Adding links"):
            search.spend(problem.budget.edges, PURCHASES, LINKS_PER_TARGET)
            states = [(search.rank, search.injection)]
            for share in COOLING:
                tuned = guides.tune(
                    search.injection, guides.loss(share * guides.last_temperature), self.steps, STEP_SIZE
                )
                search.take(start.with_features(tuned.injection.features), search.links)
                states.append((search.rank, search.injection))
            found.append(min([found[-1], *states], key=lambda state: state[0]))
            if len(found) > PATIENCE and found[-1][0][0] >= found[-1 - PATIENCE][0][0]:
                break
        return found[-1][1]
