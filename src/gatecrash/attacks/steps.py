"""Feature steps, and the one loop that every gradient attack runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.runtime.deadline import stop_if_late
from gatecrash.core.threat.domains import Domain

Direction = Callable[[Tensor], Tensor]
"""From a gradient, which it may overwrite, to a direction whose entries have a size of about 1."""

Objective = Callable[[int, Tensor], tuple[float | Tensor, Tensor]]
"""From the step's number and the fake rows to the loss and its gradient."""

START_NOISE = 0.1


def l2_direction(gradient: Tensor, dim: int | None = None) -> Tensor:
    """Unit length over the whole matrix or along `dim`, times √size, which is the length of a sign step."""
    length = torch.linalg.vector_norm(gradient, dim=dim, keepdim=True)
    return gradient.mul_(torch.where(length > 0, (gradient.numel() / length.numel()) ** 0.5 / length, 0))


DIRECTIONS: dict[str, Direction] = {
    "sign": Tensor.sign_,
    "l2": l2_direction,
    "l2-per-node": partial(l2_direction, dim=1),
}


def noisy_start(domain: Domain, count: int, rng: np.random.Generator) -> Tensor:
    """0.1·N(0, 1) in units of each column's range, around the allowed value nearest to zero."""
    noise = torch.from_numpy(rng.standard_normal((count, len(domain.lower)))).to(domain.lower.dtype)
    return domain.clamp_(domain.clamp_(torch.zeros_like(noise)) + START_NOISE * domain.width * noise)


class Optimiser(ABC):
    """Moves the continuous position of one descent, within the domain's bounds."""

    @abstractmethod
    def begin(self, domain: Domain, start: Tensor) -> Tensor:
        """The first position."""

    @abstractmethod
    def step(self, gradient: Tensor, size: float) -> Tensor:
        """The next position. It may overwrite the last one, and the gradient."""


class Along(Optimiser):
    """Steps against a direction of the gradient. A size is a share of each column's range."""

    def __init__(self, direction: Direction) -> None:
        self._direction = direction

    def begin(self, domain: Domain, start: Tensor) -> Tensor:
        self._domain, self._width, self._position = domain, domain.width, start.clone()
        return self._position

    def step(self, gradient: Tensor, size: float) -> Tensor:
        return self._domain.clamp_(self._position.addcmul_(self._direction(gradient), self._width, value=-size))


def descend(
    domain: Domain,
    start: Tensor,
    objective: Objective,
    direction: Direction | Optimiser,
    sizes: Iterable[float],
    *,
    momentum: float = 0.0,
    keep_best: bool = False,
) -> Tensor:
    """Valid rows that lower `objective(step, rows) -> (loss, gradient)`.

    The steps move a continuous position: along a direction, by `sizes` as shares of each column's range, or as an
    optimiser says. The objective always sees that position's projection, so the loss is that of rows which are
    really allowed. Where entries compete for a place in a row, the summed gradients choose. The work is done on the
    device of `start`.
    """
    domain, optimiser = domain.on(start.device), direction if isinstance(direction, Optimiser) else Along(direction)
    rows = domain.project(optimiser.begin(domain, start))
    if domain.is_fixed:
        return rows
    gain = torch.zeros_like(start) if momentum or domain.has_choices else None
    best_loss, best_rows = start.new_full((), torch.inf, dtype=torch.float64), rows
    for step, size in enumerate(sizes):
        stop_if_late()
        loss, gradient = objective(step, rows)
        if keep_best:
            is_better = best_loss > loss
            best_loss = torch.where(is_better, loss, best_loss)
            if not rows.is_cpu:
                # A branch would wait for the device.
                best_rows = torch.where(is_better, rows, best_rows)
            elif is_better:
                best_rows = rows.clone()
        if gain is not None:
            (gain.mul_(momentum) if momentum else gain).sub_(gradient)
            gradient = torch.neg(gain, out=gradient) if momentum else gradient
        rows = domain.project(optimiser.step(gradient, size), gain)
    return best_rows if keep_best else rows
