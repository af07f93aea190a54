"""An injection's features tuned again, so that they resemble their partners."""

from dataclasses import dataclass

import numpy as np

from gatecrash.attacks.coverage import Coverage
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
