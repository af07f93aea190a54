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
def torch_seeded(seed: np.random.Generator | int) -> Iterator[None]:
    """Seed PyTorch's global generators, which layers draw from, and give the caller's states back after."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)):
        seed_torch(seed if isinstance(seed, int) else int(seed.integers(2**63)))
        yield


def seed_torch(seed: int) -> None:
    """The CPU's generator and, once CUDA is in use, each GPU's. Asking earlier would start CUDA on a CPU run."""
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)
