"""How a round's work is shared among the moves: by what each has lately saved for its work."""

import numpy as np

from gatecrash.core.arrays import Floats, Ints

WORK_PER_ROUND, WORK_PER_MOVE = 1.2e7, 1e5
FIRST_EDITS, MOST_EDITS = 2, 256
MEMORY = 0.97
EVEN_SHARE = 0.3
"""So much is spread evenly, whatever the moves have saved."""


class Shares:
    def __init__(self, moves: int) -> None:
        self._saved, self._spent, self._asked = np.zeros((3, moves))

    def counts(self, rng: np.random.Generator) -> list[int]:
        """The edits to ask each move for."""
        rates, even = self._saved / (self._spent + 1), 1 / len(self._saved)
        shares = EVEN_SHARE * even + (1 - EVEN_SHARE) * (rates / rates.sum() if rates.any() else even + rates)
        # One with a small share waits for its turn, since asking costs a little whatever the number.
        shares = np.where(shares >= even, shares, even * (rng.random(len(shares)) < shares / even))
        counts = np.ceil(WORK_PER_ROUND * shares * self._asked / (self._spent + 1)).clip(max=MOST_EDITS)
        return np.where(self._asked > 0, counts, FIRST_EDITS).astype(int).tolist()

    def learn(self, counts: list[int], moves: Ints, efforts: Floats, saved: Floats) -> None:
        """`moves`, `efforts` and `saved` have an entry for each edit that was proposed."""
        size = len(counts)
        self._saved = MEMORY * self._saved + np.bincount(moves, saved, size)
        self._spent = MEMORY * self._spent + np.bincount(moves, efforts, size) + WORK_PER_MOVE * np.sign(counts)
        self._asked = MEMORY * self._asked + counts
