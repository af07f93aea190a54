"""New edges from real nodes that the attacker owns."""

from dataclasses import dataclass, replace

import numpy as np

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.coverage import Coverage
from gatecrash.attacks.coverage.attack import USUAL_SURROGATES
from gatecrash.attacks.local import Annealing
from gatecrash.core.errors import InputError, require_count
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.validation import validate

WITH_FAKES = Coverage(USUAL_SURROGATES, rounds=4, steps=8)
WORK_PER_ROUND = 0.1


@dataclass(frozen=True)
class OwnLinks:
    """gatecrash's own attack by real nodes that the attacker controls: annealing, from no links at all.

    Args:
        surrogates: The kinds of model whose gradients are used, if the access gives no victim's.
        rounds: How long it searches.
        trials, draws: Under `query` access, it makes at most `(rounds + 1) * (trials + draws)` queries.
        fakes: If the threat has fake nodes too, the attack that starts them off with half of the edges.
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
        budget, turns = problem.budget, self.rounds + 1
        if not len(budget.controlled):
            raise InputError("own-links needs real nodes that the attacker controls: Threat(controlled=...).")
        if start is not None:
            validate(start, problem.graph, budget)
        elif self.fakes is not None and (edges := min(budget.edges // 2, budget.nodes * budget.links_per_fake)):
            start = self.fakes(problem.under(budget.narrowed(edges=edges)), rng)
        else:
            start = replace(Injection.empty(problem.graph), directed=budget.directed)
        search = Annealing(WORK_PER_ROUND * turns, self.surrogates, queries=turns * (self.trials + self.draws))
        return search(problem, rng, start)
