"""Files as arrays and tensors that take none of the process's own memory."""

import sys
import warnings
from typing import Literal

import numpy as np
import torch
from torch import Tensor


def mapping_modes() -> tuple[Literal["c", "r"], ...]:
    """The ways to map a file that must not change, best first.

    PyTorch has no read-only tensors, so a stray write to a read-only mapping kills the process. Copy-on-write
    survives that, but the whole file then counts against a cap on the process's data.
    """
    if sys.platform == "win32":
        return ("r",)
    import resource

    return ("c", "r") if resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY else ("r",)


def as_tensor(array: np.ndarray) -> Tensor:
    """A view, of a read-only array too."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)
