"""PGD and the R-NIA family: a wiring rule, a loss and a feature step."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from gatecrash.attacks.losses import LOSSES
from gatecrash.attacks.perturbation import perturbed
from gatecrash.attacks.problem import Problem
from gatecrash.attacks.steps import DIRECTIONS, descend, noisy_start
from gatecrash.attacks.surrogates import SURROGATES
from gatecrash.attacks.wiring import WIRINGS
from gatecrash.core.errors import InputError, require_choice, require_count
from gatecrash.core.injection import Injection
from gatecrash.core.progress import track
from gatecrash.engine import build_engine

COSINE_SHARE_OF_STEPS = 2 / 3


@dataclass(frozen=True)
class GradientAttack:
    """Algorithm 1 of Jain and Dutta 2024, "Stronger and Transferable Node Injection Attacks".

    It lowers loss(z) + γ·cos(z_start, z) over the targets' logits z. The defaults give PGD.

    Args:
        loss: `cross-entropy` or `margin`.
        gamma: γ, which drops to zero after two thirds of the steps. The paper has 0.1.
        rho: ρ, the ℓ2 radius by which the attacked model's weights are perturbed. The paper has 0.2.
        wiring: `random` or `gradient`.
        step: `sign` or `l2`.
        step_size: The root mean square of a step, as a share of each column's range.
        steps: Feature steps.
        surrogate: The kind of model that is attacked under `transfer`.
    """

    loss: str = "cross-entropy"
    gamma: float = 0.0
    rho: float = 0.0
    wiring: str = "random"
    step: str = "sign"
    step_size: float = 0.01
    steps: int = 1000
    surrogate: str = "gcn"

    def __post_init__(self) -> None:
        for name, choices in (("loss", LOSSES), ("wiring", WIRINGS), ("step", DIRECTIONS), ("surrogate", SURROGATES)):
            require_choice(name, getattr(self, name), choices)
        require_count("steps", self.steps)
        if not (self.step_size > 0 and self.gamma >= 0 and self.rho >= 0):
            raise InputError("step_size must be above zero, and gamma and rho must not be below it.")

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Injection:
        (engine,) = problem.engines([self.surrogate])
        labels, domain = problem.labels(engine), problem.budget.domain
        if self.rho:
            model = perturbed(engine.model, problem.graph, problem.surrogates.training_nodes, self.rho)
            engine = build_engine(model, problem.graph, problem.aim.targets)

        start = noisy_start(domain, problem.budget.nodes, rng)
        injection = WIRINGS[self.wiring](problem, engine, domain.project(start), rng)
        wired = engine.wire(injection)
        labels = labels[wired.reached]
        with torch.no_grad():
            first_scores = wired(injection.features)

        def objective(step: int, features: Tensor) -> tuple[float, Tensor]:
            def loss(scores: Tensor) -> Tensor:
                losses = LOSSES[self.loss](scores, labels, problem.aim.to)
                if self.gamma and step < COSINE_SHARE_OF_STEPS * self.steps:
                    losses = losses + self.gamma * cosine_similarity(scores, first_scores)
                return losses.sum()

            return wired.gradient(features, loss)

        sizes = track([self.step_size] * self.steps, "Tuning features")
        return injection.with_features(descend(domain, start, objective, DIRECTIONS[self.step], sizes))
