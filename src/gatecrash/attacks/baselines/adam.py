"""Adam as an optimiser for `descend`, in the form that SPEIT and TDGIA give it."""

import torch
from torch import Tensor

from gatecrash.attacks.steps import Optimiser
from gatecrash.core.threat.domains import Domain


class Adam(Optimiser):
    """A size is Adam's rate. The start is a variable that the steps move in place, so a later descent can go on.

    The position is centre + half-range · v in each column, where v is the variable clamped to [−1, 1], or its sine
    if `smooth`.
    """

    def __init__(self, smooth: bool = False) -> None:
        self._smooth = smooth

    def begin(self, domain: Domain, start: Tensor) -> Tensor:
        self._domain, self._variable, self._buffer = domain, start, torch.empty_like(start)
        self._half = domain.width / 2
        self._centre = domain.lower + self._half
        self._adam = torch.optim.Adam([start], fused=True)
        return self._position()

    def step(self, gradient: Tensor, size: float) -> Tensor:
        gradient.mul_(self._half)
        if self._smooth:
            gradient.mul_(torch.cos(self._variable, out=self._buffer))
        self._variable.grad, self._adam.param_groups[0]["lr"] = gradient, size
        self._adam.step()
        return self._position()

    def _position(self) -> Tensor:
        unit = torch.sin(self._variable, out=self._buffer) if self._smooth else self._variable.clamp_(-1, 1)
        return self._domain.clamp_(torch.addcmul(self._centre, unit, self._half, out=self._buffer))
