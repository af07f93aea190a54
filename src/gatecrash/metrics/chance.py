"""A permutation test of a model's answers against the same answers dealt out at random."""

import numpy as np
from scipy.stats import random_table

from gatecrash.core.arrays import Ints, row_blocks
from gatecrash.core.runtime.seeds import stream

LEVEL = 0.025
DEALS = 19_999
ROUNDING = 1e-9


def beats_chance(predictions: Ints, labels: Ints) -> bool:
    """By the sum of the classes' recalls. A guesser does so at most `LEVEL` of the time, however rare a class is."""
    sizes, answers = (
        np.bincount(each, minlength=max(predictions.max(), labels.max()) + 1) for each in (labels, predictions)
    )
    weights, total = (sizes > 0) / sizes.clip(1), len(labels)
    found, expected = weights[labels[predictions == labels]].sum(), answers[sizes > 0].sum() / total
    if found <= expected + ROUNDING:
        return False
    # Hoeffding's variance of a permuted sum, in Cantelli's inequality, spares most models the deals.
    centred = np.diag(weights) - (weights * answers)[:, None] / total - (sizes > 0) / total + expected / total
    variance = sizes @ centred**2 @ answers / (total - 1)
    if variance <= LEVEL * (variance + (found - expected) ** 2):
        return True
    tables, as_good = random_table(sizes, answers, seed=stream(0, "chance")), 0
    for deals in row_blocks(DEALS, len(sizes) ** 2):
        hits = tables.rvs(deals.stop - deals.start).diagonal(axis1=1, axis2=2)
        as_good += int((hits @ weights >= found - ROUNDING).sum())
    return (as_good + 1) / (DEALS + 1) <= LEVEL
