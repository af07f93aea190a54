"""What annealing lowers: a count of the targets that stand, with a slope towards each one's fall."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from gatecrash.attacks.margins import ROUNDING, Margins
from gatecrash.core.arrays import Floats, Ints
from gatecrash.core.threat.goal import Aim
from gatecrash.metrics.margins import typical_margin

WIDTH = 0.15
"""The margin, in typical ones, over which the slope is steep."""
STEP = 0.25
"""The share of a target's loss that goes only when it falls."""
SURROGATE_TEMPERATURE = 0.3
EVERY = slice(None)


@dataclass(frozen=True, eq=False)
class Objective:
    """Scores are logits in `units`: for each target, its model's typical margin."""

    margins: Margins
    units: Floats

    @classmethod
    def of(cls, beliefs: Tensor, aim: Aim, clean: Sequence[Tensor]) -> Self:
        """For models with those clean logits. Each one's targets follow those of the one before."""
        margins = Margins.of(beliefs.repeat(len(clean), 1), aim)
        units = torch.tensor([typical_margin(scores) for scores in clean], dtype=clean[0].dtype)
        return cls(replace(margins, regrets=margins.regrets / len(clean)), units.numpy().repeat(len(beliefs)))

    def scaled(self, logits: Tensor, targets: Ints | slice = EVERY) -> Floats:
        return (logits.nan_to_num().numpy() / self.units[targets, None]).clip(-1e6, 1e6)

    def rank(self, scores: Floats) -> tuple[float, float]:
        """The lower, the better. The first is zero only if nothing is left to win."""
        return self.margins.failures(scores), float(self.losses(scores).sum())

    def losses(self, scores: Floats, targets: Ints | slice = EVERY) -> Floats:
        margins = self.margins(scores, targets)
        slope = 0.5 + 0.5 * margins / (WIDTH + np.abs(margins))
        return self.margins.stakes[targets] * (STEP * (margins > -ROUNDING) + (1 - STEP) * slope)

    def promise(self, scores: Floats) -> Floats:
        """How much a push on each target may save."""
        margins = self.margins(scores)
        return self.margins.stakes * np.where(margins > -ROUNDING, 1, 0.2) / (3 * WIDTH + np.abs(margins))


class ExpectedFailures(Objective):
    """For surrogates, whose boundaries are not the victim's: a target counts until it is well past them."""

    def rank(self, scores: Floats) -> tuple[float, float]:
        return float(self.losses(scores).sum()), 0

    def losses(self, scores: Floats, targets: Ints | slice = EVERY) -> Floats:
        chances = softmax(np.ascontiguousarray(scores.T) / SURROGATE_TEMPERATURE, 0)
        return np.asarray(np.einsum("ct,tc->t", chances, self.margins.regrets[targets]))
