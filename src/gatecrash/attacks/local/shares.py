"""How a round's work is shared among the moves: by what each has lately saved for its work."""

import numpy as np

from gatecrash.core.arrays import Floats

WORK_PER_MOVE = 1e5
FIRST_EDITS, MOST_EDITS = 2, 256
MEMORY = 0.97
EVEN_SHARE = 0.3
"""So much is spread evenly, whatever the moves have saved."""


class Shares:
    def __init__(self, moves: int) -> None:
        self._saved, self._spent, self._asked = np.zeros((3, moves))

    def counts(self, work: float, rng: np.random.Generator) -> list[int]:
        """The edits to ask each move for, in a round of that much work."""
        rates, even = self._saved / (self._spent + 1), 1 / len(self._saved)
        shares = EVEN_SHARE * even + (1 - EVEN_SHARE) * (rates / rates.sum() if rates.any() else even + rates)
        # One with a small share waits for its turn, since asking costs a little whatever the number.
        shares = np.where(shares >= even, shares, even * (rng.random(len(shares)) < shares / even))
        counts = (work * shares * self._asked / (self._spent + 1e-99) + rng.random(len(shares))).clip(max=MOST_EDITS)
        return np.where(self._asked > 0, counts, FIRST_EDITS).astype(int).tolist()

    def learn(self, counts: list[int], spent: Floats, saved: Floats) -> None:
        self._saved = MEMORY * self._saved + saved
        self._spent = MEMORY * self._spent + spent + WORK_PER_MOVE * np.sign(counts)
        self._asked = MEMORY * self._asked + counts
