"""Losses for each target. An attack lowers them."""

from collections.abc import Callable

import torch
from torch import Tensor

from gatecrash.core.threat.goal import Aim
from gatecrash.metrics.margins import margins

FEW_CLASSES = 12

TargetLoss = Callable[[Tensor, Tensor, int | None], Tensor]
"""From logits, the classes to leave, and the class to reach if there is one, to a loss for each row."""


def cross_entropy(scores: Tensor, labels: Tensor, to: int | None) -> Tensor:
    """ln p_y, or −ln p_to."""
    classes = labels if to is None else torch.full_like(labels, to)
    # With few classes, a softmax down the columns is faster than one along the rows.
    if scores.shape[1] <= FEW_CLASSES:
        log_p = scores.T.log_softmax(0).gather(0, classes[None])[0]
    else:
        log_p = scores.log_softmax(1).gather(1, classes[:, None])[:, 0]
    return log_p if to is None else -log_p


def margin(scores: Tensor, labels: Tensor, to: int | None) -> Tensor:
    """z_y less the best other logit, or the best other logit less z_to."""
    return margins(scores, labels) if to is None else -margins(scores, torch.full_like(labels, to))


LOSSES: dict[str, TargetLoss] = {
    "cross-entropy": cross_entropy,
    "margin": margin,
    "margin-probabilities": lambda scores, labels, to: margin(scores.softmax(1), labels, to),
    "none": lambda scores, _, __: scores.new_zeros(len(scores)),
}


def failure_chances(beliefs: Tensor, aim: Aim) -> Tensor:
    """For each target and class: the chance that the goal is missed if the model predicts that class."""
    if aim.to is None:
        return beliefs.index_fill(1, torch.tensor(aim.barred, dtype=torch.long), 1)
    chances = torch.ones_like(beliefs)
    chances[:, aim.to] = beliefs[:, aim.to]
    return chances


def soft_failures(scores: Tensor, chances: Tensor, temperature: float) -> Tensor:
    """Σ_c softmax(z/τ)_c · chance_c. It saturates, so effort leaves the targets that are already won."""
    return ((scores / temperature).softmax(-1) * chances).sum(-1)
