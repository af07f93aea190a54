"""SPEIT, the winner of the KDD Cup 2020, in the form that GRB gives it."""

from dataclasses import dataclass

import numpy as np
import torch

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.baselines.adam import Adam
from gatecrash.attacks.baselines.objective import wired_loss
from gatecrash.attacks.losses import cross_entropy
from gatecrash.attacks.settings import check_settings
from gatecrash.attacks.starts import completed
from gatecrash.attacks.steps import descend
from gatecrash.attacks.wiring import random_wiring
from gatecrash.core.runtime.progress import track
from gatecrash.core.threat.injection import Injection


@dataclass(frozen=True)
class Speit:
    """Random wiring, then Adam on the mean cross-entropy from zero features.

    Args:
        rate: Adam's, with each column's range read as [−1, 1].
        steps: Feature steps.
        homophily: HAO's λ.
        surrogate: The kind of model that is attacked under `transfer`.
    """

    rate: float = 0.01
    steps: int = 1000
    homophily: float = 0.0
    surrogate: str = "gcn"

    def __post_init__(self) -> None:
        check_settings(self, counts=["steps"], sizes=["rate"], weights=["homophily"])

    def __call__(self, problem: Problem, rng: np.random.Generator, start: Injection | None = None) -> Injection:
        (engine,) = problem.engines([self.surrogate])
        domain = problem.budget.domain
        zeros = domain.clamp_(domain.lower.new_zeros(problem.budget.nodes, len(domain.lower)))
        injection = completed(
            problem, start, lambda rest: random_wiring(rest, domain.project(zeros[: rest.budget.nodes]), rng)
        )
        position = zeros if start is None else injection.features
        wired = engine.wire(injection)
        labels = problem.labels(engine)[wired.reached].to(engine.device)
        loss = wired_loss(
            problem, injection, wired, lambda _, z: cross_entropy(z, labels, problem.aim.to), self.homophily
        )
        variable = torch.where(domain.width > 0, 2 * (position - domain.lower) / domain.width - 1, 0).to(engine.device)
        domain = problem.constrained(domain, injection)
        rates = track([self.rate] * self.steps, "Tuning features")
        return injection.with_features(descend(domain, variable, loss, Adam(), rates))
