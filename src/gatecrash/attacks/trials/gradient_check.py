"""Finds out whether a model's gradients can guide an attack."""

import math
from dataclasses import dataclass
from typing import Literal

import torch

from gatecrash.attacks.constraints.likeness import partner_copies
from gatecrash.attacks.trials.trial import Trial

Gradient = Literal["useful", "overshot", "zero", "misleading"]

PROBE_SIZES = (0.002, 0.02, 0.2)
LEAST_SHARE_OF_PROMISE = 0.2
LONG_TAIL = 100


@dataclass(frozen=True)
class GradientCheck:
    """Compares the gradient with finite differences."""

    trial: Trial

    def verdict(self) -> Gradient:
        """Whether a step along the gradient brings some of what it promises, from noise or from copies of real rows.

        A model that no fake row can move hides nothing. Where outliers stretch a range, a step in proportion to it
        overshoots even a sound gradient.
        """
        problem, ensemble, domain = self.trial.problem, self.trial.ensemble, self.trial.problem.budget.domain
        wired, soft = ensemble.engines[0].wire(self.trial.injection), ensemble.loss(ensemble.first_temperature)

        def loss(scores: torch.Tensor) -> torch.Tensor:
            return soft(scores.double(), 0, wired.reached)

        def holds(rows: torch.Tensor, gradient: torch.Tensor, span: torch.Tensor) -> bool:
            for size in PROBE_SIZES:
                up, down = (domain.clamp_(rows + way * size * span * gradient.sign()) for way in (1, -1))
                promised = float((gradient * (up - down)).sum())
                with torch.no_grad():
                    if promised > 0 and loss(wired(up)) - loss(wired(down)) > LEAST_SHARE_OF_PROMISE * promised:
                        return True
            return False

        copies = partner_copies(problem.graph, domain, self.trial.injection).features
        values, is_zero = [], True
        for rows in (self.trial.injection.features, copies):
            value, gradient = wired.gradient(rows, loss)
            values.append(float(value))
            is_zero &= not gradient.any()
            if holds(rows, gradient, domain.width):
                return "useful"
        if math.isclose(*values, rel_tol=1e-6, abs_tol=1e-6):
            return "useful"
        typical = copies[copies != 0].abs().median()
        if domain.width.max() > LONG_TAIL * typical and holds(copies, gradient, domain.width.clamp(max=typical)):
            return "overshot"
        return "zero" if is_zero else "misleading"
