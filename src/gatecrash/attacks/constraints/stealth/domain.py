"""The rows that a stealthy threat allows under one wiring, as a domain for feature steps."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from gatecrash.attacks.constraints.similarity import row_lengths
from gatecrash.attacks.constraints.stealth.anchors import Anchors
from gatecrash.attacks.constraints.stealth.projection import StealthProjection, jittered
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.injection import Injection

JITTER = 0.05
STRIDE = 5.0
"""How far a step moves the wanted point, in units of `Anchors.scale`."""
MEMORY = 0.95
REANCHORING_STEPS = (1, 6, 24, 96, 384)
REANCHORING_TRIES = 6
EARLY_STEPS, EARLY_TRIES = 32, 2
HIGHEST_FLOOR = 0.8


class StealthDescent:
    """One run of feature steps. The gains move a wanted point, and the rows follow it as far as they may."""

    def __init__(self, anchors: Anchors, injection: Injection) -> None:
        self._anchors, self._injection = anchors, injection
        self._steps: int | None = None

    def start(self, rows: Tensor) -> Tensor:
        """Stealthy rows near these. Those that are stealthy already stay as they are."""
        anchors, injection = self._anchors, self._injection.with_features(rows)
        self._projection = StealthProjection.of(
            anchors.budget.domain, anchors.resemblance, injection, anchors.pool.nearest(rows)
        )
        self._origin = jittered(rows, JITTER * anchors.resemblance.cad_range.high)
        self._pull, self._steps = torch.zeros_like(rows), 0
        if len(failing := self._projection.fails.nonzero()[:, 0]):
            part, wanted = self._projection[failing], self._origin[failing]
            part.reanchor([anchors.best(wanted, self._detours[failing])], wanted, 2 * REANCHORING_TRIES)
            self._projection[failing] = part
        return self._projection.rows.clone()

    def step(self, free: Tensor, gain: Tensor, keeps_homophily: bool) -> Tensor:
        """`free` are the rows that the step would give without stealth."""
        if self._steps is None:
            self.start(free)
        self._steps = (self._steps or 0) + 1
        projection, floors = self._projection, None
        # In two stages, since the squares of a faint gradient would round to zero.
        gain = gain / gain.abs().amax(1, keepdim=True).clamp(min=torch.finfo(gain.dtype).tiny)
        self._pull.mul_(MEMORY).addcdiv_(gain, row_lengths(gain), value=STRIDE * self._anchors.scale)
        wanted = self._origin + self._pull
        if keeps_homophily:
            # The free rows show which entries please each partner, so they pull as hard as the gains.
            wanted.addcmul_(free, row_lengths(self._pull) / row_lengths(free))
            low, high = max(projection.homophily.low, -1), min(projection.homophily.high, 1)
            floors = projection.cosines(free).clamp(low, low + HIGHEST_FLOOR * (high - low))
        if self._steps in REANCHORING_STEPS:
            options = [self._anchors.best(points, self._detours) for points in (wanted, free)]
            projection.reanchor(options, wanted, REANCHORING_TRIES, floors)
        else:
            projection.approach(wanted, EARLY_TRIES if self._steps < EARLY_STEPS else 1, floors)
        return projection.rows.clone()

    @cached_property
    def _detours(self) -> Tensor:
        return self._anchors.detours(self._projection.axes, self._projection.is_linked)


@dataclass(frozen=True, eq=False)
class Stealthy(Domain):
    """`project` takes one row for each of the wiring's fake nodes, and remembers its earlier calls.

    Its rows are nearly always stealthy, and `hidden` mends the rest. If `base` draws rows towards their neighbours,
    they keep that homophily as far as the limits allow. The search runs on the CPU.
    """

    base: Domain
    descent: StealthDescent
    keeps_homophily: bool

    @classmethod
    def of(cls, base: Domain, anchors: Anchors, injection: Injection) -> Stealthy:
        return cls(base.lower, base.upper, base, StealthDescent(anchors, injection), base is not anchors.budget.domain)

    def on(self, device: torch.device) -> Self:
        return replace(super().on(device), base=self.base.on(device))

    def clamp_(self, rows: Tensor) -> Tensor:
        return self.base.clamp_(rows)

    def project(self, rows: Tensor, gain: Tensor | None = None) -> Tensor:
        free = self.base.project(rows, gain).cpu()
        found = self.descent.start(free) if gain is None else self.descent.step(free, gain.cpu(), self.keeps_homophily)
        return found.to(rows.device)
