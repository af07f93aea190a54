"""The random deletions. Every coin is a hash of its sample's key, so any part of a sample can be drawn alone."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from gatecrash.core.arrays import Bools, Ints
from gatecrash.core.errors import InputError

type Keys = NDArray[np.uint64]
"""One random number for each sample."""

MOST_CHANCE = 0.999


def sample_keys(count: int, rng: np.random.Generator) -> Keys:
    return rng.integers(2**64, size=count, dtype=np.uint64)


@dataclass(frozen=True)
class Noise:
    """A link is deleted with the chance `p_e`, and all the links of a node with the chance `p_n`.

    A link is a pair of nodes, so both directions and all repeats go together. Self-loops always stay.
    """

    p_e: float = 0.8
    p_n: float = 0.9

    @classmethod
    def checked(cls, p_e: float, p_n: float) -> Noise:
        for name, value in (("p_e", p_e), ("p_n", p_n)):
            if not (isinstance(value, Real) and 0 <= value <= MOST_CHANCE):
                raise InputError(f"{name} must be a probability from 0 to {MOST_CHANCE}, not {value!r}.")
        if not p_e and not p_n:
            raise InputError("With p_e and p_n both 0 nothing is deleted, so nothing can be certified.")
        return cls(float(p_e), float(p_n))

    @property
    def link_survival(self) -> float:
        return (1 - self.p_e) * (1 - self.p_n) ** 2

    def isolation(self, degree: int) -> float:
        """q: the chance that a node with so many links loses them all."""
        return self.p_n + (1 - self.p_n) * (1 - (1 - self.p_e) * (1 - self.p_n)) ** degree

    def least_isolation(self, degree: int) -> float:
        """q₀: the same, given that none of its partners is deleted."""
        return self.p_n + (1 - self.p_n) * self.p_e**degree

    def spares(self, keys: Keys, nodes: Ints) -> Bools:
        """Whether each node escapes deletion in each sample. The arguments broadcast."""
        return _uniform(keys, nodes, nodes) >= self.p_n

    def keeps(self, keys: Keys, ends: Ints, others: Ints) -> Bools:
        """Whether each edge is in each sample. The arguments broadcast."""
        kept = self.spares(keys, others)
        # Few edges get past the first coin, and only those toss the other two.
        key = np.broadcast_to(keys, kept.shape)[kept]
        end, other = (np.broadcast_to(nodes, kept.shape)[kept] for nodes in (ends, others))
        is_link_spared = _uniform(key, np.minimum(end, other), np.maximum(end, other)) >= self.p_e
        kept[kept] = is_link_spared & self.spares(key, end)
        return kept | (ends == others)


NO_NOISE = Noise(0, 0)
NO_LINKS = Noise(1, 1)


def _uniform(keys: Keys, low: Ints, high: Ints) -> NDArray[np.float64]:
    """A number in [0, 1) for each pair of nodes. A node's own is that of its pair with itself."""
    pairs = (low.astype(np.uint64) << np.uint64(32)) | high.astype(np.uint64)
    return (_scrambled(_scrambled(pairs) + keys) >> np.uint64(11)) * 2.0**-53


def _scrambled(values: Keys) -> Keys:
    """SplitMix64's output function (Steele et al. 2014), in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    values ^= values >> np.uint64(31)
    return values
