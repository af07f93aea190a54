"""Weights for unbalanced classes."""

from torch import Tensor

RARE_BELOW = 1 / 3


def class_weights(labels: Tensor, classes: int) -> Tensor | None:
    """Weights that make every class count the same, if the rarest is under a third of the others' mean size."""
    counts = labels.bincount(minlength=classes).float()
    present = counts[counts > 0].sort().values
    if len(present) < 2 or present[0] >= RARE_BELOW * present[1:].mean():
        return None
    return present.mean() / counts.clamp(min=1)
