"""Feature steps, and the one loop that every gradient attack runs."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor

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


def descend(
    domain: Domain,
    start: Tensor,
    objective: Objective,
    direction: Direction,
    sizes: Iterable[float],
    *,
    momentum: float = 0.0,
    keep_best: bool = False,
) -> Tensor:
    """Valid rows that lower `objective(step, rows) -> (loss, gradient)`.

    The steps move a continuous position, by `sizes` as shares of each column's range. The objective always
    sees that position's projection, so the loss is that of rows which are really allowed. Where entries
    compete for a place in a row, the summed gradients choose. The work is done on the device of `start`.
    """
    domain, position = domain.on(start.device), start.clone()
    rows = domain.project(position)
    if domain.is_fixed:
        return rows
    width = domain.width
    gain = torch.zeros_like(position) if momentum or domain.has_choices else None
    best_loss, best_rows = start.new_full((), torch.inf, dtype=torch.float64), rows
    for step, size in enumerate(sizes):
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
        domain.clamp_(position.addcmul_(direction(gradient), width, value=-size))
        rows = domain.project(position, gain)
    return best_rows if keep_best else rows
