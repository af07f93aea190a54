"""Independent random streams from one seed."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from gatecrash.core.errors import require_count


def stream(seed: int, *purpose: str) -> np.random.Generator:
    """The generator for one purpose. What else runs, and in what order, does not change it."""
    require_count("seed", seed, least=0)
    return np.random.default_rng([int(seed), *(zlib.crc32(word.encode()) for word in purpose)])


@contextmanager
def torch_seeded(rng: np.random.Generator) -> Iterator[None]:
    """Seed PyTorch's global generator, which layers draw from, and give the caller's state back after."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        yield
