"""Seeded splits for graphs that come without one."""

import numpy as np

from gatecrash.core.arrays import Ints
from gatecrash.core.seeds import stream


def stratified_split(labels: Ints, train: float, val: float, seed: int = 0) -> tuple[Ints, Ints, Ints]:
    """Train, validation and test nodes, with each class shared out in the same proportions."""
    rng = stream(seed, "split")
    part = np.full(len(labels), -1)
    for label in np.unique(labels[labels >= 0]):
        members = rng.permutation(np.flatnonzero(labels == label))
        ends = np.cumsum([max(round(share * len(members)), 1) for share in (train, val)])
        part[members] = np.searchsorted(ends, np.arange(len(members)), side="right")
    return np.flatnonzero(part == 0), np.flatnonzero(part == 1), np.flatnonzero(part == 2)
