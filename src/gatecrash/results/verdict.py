"""The judge's figures for one injection."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verdict:
    """What one valid injection did to the targets.

    Attributes:
        accuracy: The share of the labelled targets that is classified correctly. None if there are none.
        success: The share for which the attacker's goal is met, whether or not it was before.
        flipped: The targets for which the goal is met now and was not before, as node numbers.
        reached: How many targets' scores changed at all.
        changed: How many targets' predictions changed.
        recall: For each class, the share of its targets that is classified correctly. None if it has none.
        roc_auc: Of the rare class, or the second of two, against the rest. None if there is no such class.
        pr_auc: The same class's average precision.
    """

    accuracy: float | None
    success: float
    flipped: tuple[int, ...]
    reached: int
    changed: int
    recall: tuple[float | None, ...]
    roc_auc: float | None
    pr_auc: float | None
