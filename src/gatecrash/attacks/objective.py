"""What the feature steps of a gradient attack lower."""

from collections.abc import Callable

import torch
from torch import Tensor

from gatecrash.attacks.problem import Problem
from gatecrash.attacks.similarity import homophily_term
from gatecrash.core.injection import Injection
from gatecrash.engine import Wired


class WiredLoss:
    """The mean of `losses(step, logits)` over all targets, less λ times HAO's homophily.

    The gradient is that of this times the number of targets. Every kind of step is blind to that factor, and
    without it Adam's ε would swallow the gradient on a large graph.
    """

    def __init__(
        self,
        problem: Problem,
        injection: Injection,
        wired: Wired,
        losses: Callable[[int, Tensor], Tensor],
        homophily: float,
    ) -> None:
        self._wired, self._losses = wired, losses
        weight = homophily * len(problem.aim.targets)
        self._homophily = homophily_term(problem.graph, injection, weight) if homophily else None

    def __call__(self, step: int, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The value stays a tensor, so that a step never waits for the device."""
        features = rows.detach().requires_grad_()
        with torch.enable_grad():
            value = self._losses(step, self._wired(features)).sum()
        if value.requires_grad:
            (gradient,) = torch.autograd.grad(value, features, allow_unused=True, materialize_grads=True)
        else:
            gradient = torch.zeros_like(rows)
        if self._homophily is None:
            return value.detach(), gradient
        return value.detach() + self._homophily.add_to(gradient, rows), gradient
