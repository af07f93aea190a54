"""The baseline that every attack must beat."""

from dataclasses import dataclass

import numpy as np

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.starts import completed
from gatecrash.attacks.wiring import random_wiring
from gatecrash.core.threat.injection import Injection


@dataclass(frozen=True)
class Random:
    """Random valid rows, linked to random targets."""

    def __call__(self, problem: Problem, rng: np.random.Generator, start: Injection | None = None) -> Injection:
        return completed(
            problem, start, lambda rest: random_wiring(rest, rest.budget.domain.sample(rest.budget.nodes, rng), rng)
        )
