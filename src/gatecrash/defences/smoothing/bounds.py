"""From votes to the number of fake nodes that cannot change them."""

import numpy as np
from scipy.special import betaincinv

from gatecrash.core.arrays import Floats, Ints
from gatecrash.defences.smoothing.noise import Noise

ABSTAINS = -1
ROUNDING = 1e-9


def top_two(votes: Ints) -> tuple[Ints, Ints]:
    second, first = np.sort(votes, axis=1)[:, -2:].T
    return first, second


def least_leads(votes: Ints, alpha: float) -> Floats:
    """For each row of votes, a lower bound on the top class's chance less any other's.

    All of them hold together with the chance 1 − α. The same samples choose the top class, so α is shared among
    both Clopper-Pearson bounds of every class in every row.
    """
    return least_lead(*top_two(votes), votes.sum(1), alpha / (2 * votes.size))


def least_lead(first: Ints, second: Ints, samples: Ints, level: float) -> Floats:
    lower = betaincinv(first, samples - first + 1, level)
    upper = 1 - betaincinv(samples - second, second + 1, level)
    return lower - upper


def certified_nodes(leads: Floats, noise: Noise, max_degree: int) -> Ints:
    """The most fake nodes ρ that cannot use up each lead Δ, or `ABSTAINS` if there is no lead.

    A sample in which every fake node is isolated votes as it would without them. That happens with a chance of at
    least q^ρ, and each other sample moves the lead by at most 2, so q^ρ > 1 − Δ/2 is enough. Whatever befalls the
    real nodes, it happens with a chance of at least q₀^ρ, so q₀^ρ (1 + Δ) > 1 is enough too.

    Lai et al. have q^ρ (1 + Δ) > 1, which takes isolation to be independent of the vote. It is not: a deleted
    target both votes differently and cuts its fake links.
    """
    lead = leads.clip(min=0)
    with np.errstate(divide="ignore"):
        by_union = np.log1p(-lead / 2) / np.log(noise.isolation(max_degree))
        by_independence = -np.log1p(lead) / np.log(noise.least_isolation(max_degree))
    most = np.floor(np.maximum(by_union, by_independence) * (1 - ROUNDING))
    return np.where(leads > 0, most, ABSTAINS).astype(np.int64)
