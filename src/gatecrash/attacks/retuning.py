"""Attacks that keep an injection's wiring, and tune its features again."""

from dataclasses import dataclass, replace

import numpy as np

from gatecrash.attacks.coverage.attack import STEP_SIZE, Coverage
from gatecrash.attacks.coverage.manner import Manner
from gatecrash.attacks.likeness import homophily_levels
from gatecrash.attacks.problem import Problem
from gatecrash.core.injection import Injection

REFINING_PACES = (1.0, 0.25, 0.06)


@dataclass(frozen=True, eq=False)
class Retuning:
    """New features in the manner of `attack`, at a small part of its cost."""

    attack: Coverage
    injection: Injection

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Injection:
        ensemble, _ = self.attack.focused(problem, rng)
        return self.attack.first_features(ensemble, self.injection, 2 * self.attack.steps).injection


class Refining(Retuning):
    """Goes on from the present features, with ever smaller steps."""

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Injection:
        ensemble, _ = self.attack.focused(problem, rng)
        injection, loss = self.injection, ensemble.loss(2 * ensemble.last_temperature)
        for pace in REFINING_PACES:
            paced = replace(ensemble, manner=replace(ensemble.manner, pace=pace))
            injection = paced.tune(injection, loss, 3 * self.attack.steps, STEP_SIZE).injection
        return injection


def blind_manners(problem: Problem) -> list[Manner]:
    """Those worth a try when the model that is tuned against may lack the victim's defence."""
    if problem.budget.domain.is_fixed:
        return []
    levels = homophily_levels(problem.graph)
    realistic = [Manner(levels[len(levels) // 2], realistic=True)] * (problem.realistic_rows is not None)
    return [*map(Manner, levels), *realistic]
