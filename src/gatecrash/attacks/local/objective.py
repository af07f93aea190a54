"""What annealing lowers: a count of the targets that stand, with a slope towards each one's fall."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from gatecrash.attacks.query.margins import ROUNDING, Margins
from gatecrash.core.arrays import Floats, Ints

WIDTH = 0.15
"""The margin, in typical ones, over which the slope is steep."""
STEP = 0.25
"""The share of a target's loss that goes only when it falls."""
EVERY = slice(None)


@dataclass(frozen=True, eq=False)
class Objective:
    """Scores are logits in that `unit`, the model's typical margin."""

    margins: Margins
    unit: float

    def scaled(self, logits: Tensor) -> Floats:
        return logits.nan_to_num(0, 1e6 * self.unit, -1e6 * self.unit).numpy() / self.unit

    def losses(self, scores: Floats, targets: Ints | slice = EVERY) -> Floats:
        margins = self.margins(scores, targets)
        slope = 0.5 + 0.5 * margins / (WIDTH + np.abs(margins))
        return self.margins.stakes[targets] * (STEP * (margins > -ROUNDING) + (1 - STEP) * slope)

    def promise(self, scores: Floats) -> Floats:
        """How much a push on each target may save."""
        margins = self.margins(scores)
        return self.margins.stakes * np.where(margins > -ROUNDING, 1, 0.2) / (3 * WIDTH + np.abs(margins))
