"""Edge lists as benchmarks use them."""

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints, distinct


def both_ways(source: Ints, target: Ints, num_nodes: int) -> Tensor:
    """Each linked pair once in each direction, sorted, without self-loops."""
    apart = source != target
    source, target = source[apart].astype(np.int64), target[apart].astype(np.int64)
    keys = distinct(np.concatenate([source * num_nodes + target, target * num_nodes + source]))
    return torch.from_numpy(np.stack(np.divmod(keys, num_nodes)))
