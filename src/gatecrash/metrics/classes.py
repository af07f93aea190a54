"""Figures that accuracy hides when classes are unbalanced."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from gatecrash.core.graph.graph import UNLABELLED, Graph

LEAST_IMBALANCE = 2


@dataclass(frozen=True)
class Imbalance:
    rare: int
    common: int


def imbalance(graph: Graph) -> Imbalance | None:
    """Classes are unbalanced if one holds most of the labelled nodes, and at least twice as many as the rarest."""
    sizes = np.bincount(graph.y[graph.y != UNLABELLED].numpy(), minlength=1)
    sizes[list(graph.unused_classes)] = 0
    rare, common = int(np.where(sizes > 0, sizes, np.inf).argmin()), int(sizes.argmax())
    if 2 * sizes[common] > sizes.sum() and sizes[common] >= LEAST_IMBALANCE * sizes[rare]:
        return Imbalance(rare, common)
    return None


def positive_class(graph: Graph) -> int | None:
    """The class that ROC-AUC and PR-AUC are about: the rare one, or else the second of two."""
    if unbalanced := imbalance(graph):
        return unbalanced.rare
    used = graph.used_classes
    return used[1] if len(used) == 2 else None


def recalls(predictions: Tensor, labels: Tensor, classes: int) -> tuple[float | None, ...]:
    """For each class, the share of its nodes that are found. None if it has no nodes."""
    sizes, found = (part.bincount(minlength=classes).tolist() for part in (labels, labels[predictions == labels]))
    return tuple(hits / size if size else None for hits, size in zip(found, sizes, strict=True))


def ranking_areas(scores: Tensor, labels: Tensor, positive: int | None) -> tuple[float | None, float | None]:
    """ROC-AUC and PR-AUC (as average precision) of one class against the rest. Both need nodes of each kind."""
    if positive is None or (labels == positive).all() or (labels != positive).all():
        return None, None
    from sklearn.metrics import average_precision_score, roc_auc_score

    # Log-odds keep the order of nodes whose probabilities would all round to 0 or 1.
    others = [column for column in range(scores.shape[1]) if column != positive]
    odds = (scores[:, positive].double() - scores[:, others].double().logsumexp(1)).nan_to_num().numpy()
    truth = (labels == positive).numpy()
    return float(roc_auc_score(truth, odds)), float(average_precision_score(truth, odds))
