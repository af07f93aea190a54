"""Feature steps by Adam, as SPEIT and TDGIA take them."""

import torch
from torch import Tensor

from gatecrash.attacks.steps import Objective
from gatecrash.core.runtime.progress import track
from gatecrash.core.threat.domains import Domain


def adam_descend(
    domain: Domain, variable: Tensor, objective: Objective, rate: float, steps: int, *, smooth: bool = False
) -> Tensor:
    """Valid rows that lower the objective. The steps move `variable` in place, on its device.

    The position is centre + half-range · v in each column, where v is the variable clamped to [−1, 1], or its sine
    if `smooth`. As in `descend`, the objective sees the position's projection.
    """
    domain = domain.on(variable.device)
    half = domain.width / 2
    centre = domain.lower + half
    gain = None
    position = torch.empty_like(variable)

    def valid_rows() -> Tensor:
        unit = torch.sin(variable, out=position) if smooth else variable.clamp_(-1, 1)
        return domain.project(domain.clamp_(torch.addcmul(centre, unit, half, out=position)), gain)

    rows = valid_rows()
    if domain.is_fixed:
        return rows
    gain = torch.zeros_like(variable) if domain.has_choices else None
    optimiser = torch.optim.Adam([variable], lr=rate, fused=True)
    for step in track(range(steps), "Tuning features"):
        _, gradient = objective(step, rows)
        if gain is not None:
            gain.sub_(gradient)
        variable.grad = gradient.mul_(half).mul_(torch.cos(variable, out=position)) if smooth else gradient.mul_(half)
        optimiser.step()
        rows = valid_rows()
    return rows
