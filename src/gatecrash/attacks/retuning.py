"""An injection's features tuned again, so that they resemble their partners."""

from dataclasses import dataclass

import numpy as np

from gatecrash.attacks.coverage import Coverage
from gatecrash.attacks.coverage.manner import Manner
from gatecrash.attacks.likeness import homophily_levels
from gatecrash.attacks.problem import Problem
from gatecrash.core.injection import Injection


@dataclass(frozen=True, eq=False)
class Retuning:
    """An attack that keeps a wiring, and so costs a small part of what `attack` costs from scratch."""

    attack: Coverage
    injection: Injection

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Injection:
        ensemble, _ = self.attack.focused(problem, rng)
        return self.attack.first_features(ensemble, self.injection, 2 * self.attack.steps).injection


def blind_manners(problem: Problem) -> list[Manner]:
    """Those worth a try when the model that is tuned against may lack the victim's defence."""
    if problem.budget.domain.is_fixed:
        return []
    levels = homophily_levels(problem.graph)
    realistic = [Manner(levels[len(levels) // 2], realistic=True)] * (problem.realistic_rows is not None)
    return [*map(Manner, levels), *realistic]
