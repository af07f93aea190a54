"""Accuracy and margins."""

import torch
from torch import Tensor


def share(flags: Tensor) -> float:
    return int(flags.sum()) / len(flags)


def margins(scores: Tensor, classes: Tensor) -> Tensor:
    """Each row's score for its class, less its best other score."""
    column = classes[:, None]
    # The gradient of one gather is far cheaper than that of a maximum.
    rival = scores.detach().scatter(1, column, -torch.inf).max(1, keepdim=True).indices
    own, other = scores.gather(1, torch.cat([column, rival], dim=1)).unbind(1)
    return own - other


def typical_margin(scores: Tensor) -> float:
    """The median lead of the predicted class: the unit in which this model's logits are large or small."""
    return max(float(margins(scores, scores.argmax(1)).median()), 1e-3 * float(scores.std(1).mean()), 1e-12)
