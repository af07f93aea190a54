"""A confidence interval for the difference of two shares of the same nodes."""

import math

from gatecrash.core.arrays import Bools, Floats

NORMAL_QUANTILE = 1.959964
"""For 95% confidence."""


def paired_interval(old: Bools | Floats, new: Bools | Floats) -> tuple[float, float]:
    """For the new share less the old: Wald's, with one more node that changed each way (Bonett and Price 2012).

    A node may count in part, which only makes the interval wider than it need be.
    """
    size, change = len(old) + 2, new.astype(float) - old
    gained, lost = ((float(each.clip(0).sum()) + 1) / size for each in (change, -change))
    half = NORMAL_QUANTILE * math.sqrt((gained + lost - (gained - lost) ** 2) / size)
    return max(gained - lost - half, -1.0), min(gained - lost + half, 1.0)
