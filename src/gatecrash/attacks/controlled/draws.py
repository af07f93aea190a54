"""Links that are drawn by chance, for a victim that the gradient misjudges, as a surrogate's does trees."""

import numpy as np

from gatecrash.core.arrays import Floats, Ints

SHARES = (0.3, 0.1, 0.6)
"""Of the draws: those of any partner, of one near a likely flip, and of one that has helped."""


class Draws:
    """What the victim has said of each partner so far, and the passes that each purchase gives to draws."""

    def __init__(self, nodes: int, passes: int) -> None:
        self.passes = passes
        self._gains, self._uses = np.zeros(nodes), np.ones(nodes)

    def chances(self, partners: Ints, promise: Floats) -> Floats:
        merit = (self._gains[partners] / self._uses[partners]).clip(min=0) ** 2
        kinds = zip(SHARES, (np.ones(len(partners)), promise[partners], merit), strict=True)
        chances = np.sum([share * each / each.sum() for share, each in kinds if each.any()], axis=0)
        return chances / chances.sum()

    def learn(self, partners: Ints, gains: Floats) -> None:
        np.add.at(self._gains, partners, gains)
        np.add.at(self._uses, partners, 1)
