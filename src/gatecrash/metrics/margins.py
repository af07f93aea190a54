"""Accuracy and margins."""

import torch
from torch import Tensor


def share(flags: Tensor) -> float:
    return int(flags.sum()) / len(flags)


def margins(scores: Tensor, classes: Tensor) -> Tensor:
    """Each row's score for its class, less its best other score."""
    column = classes[:, None]
    return scores.gather(1, column)[:, 0] - scores.scatter(1, column, -torch.inf).amax(1)


def typical_margin(scores: Tensor) -> float:
    """The median lead of the predicted class: the unit in which this model's logits are large or small."""
    return max(float(margins(scores, scores.argmax(1)).median()), 1e-3 * float(scores.std(1).mean()), 1e-12)
