"""The small wiring that trials run on."""

import numpy as np

from gatecrash.attacks.access.problem import WhiteBox
from gatecrash.attacks.ensemble import Ensemble
from gatecrash.attacks.links import among
from gatecrash.attacks.steps import noisy_start
from gatecrash.attacks.wiring import nearest_partners
from gatecrash.core.arrays import distinct

MOST_EDGES = 200
MOST_NEIGHBOURS = 2000


class Trial:
    """A few fake nodes of the budget's degree, linked to random targets, and the engine for the targets near them."""

    def __init__(self, problem: WhiteBox, rng: np.random.Generator) -> None:
        budget, pool = problem.budget, nearest_partners(problem)
        degrees = rng.permutation(budget.even_degrees(len(pool)))
        degrees = degrees[degrees > 0].clip(max=MOST_EDGES)
        degrees = degrees[degrees.cumsum() <= MOST_EDGES]
        partners = np.resize(rng.permutation(pool), degrees.sum())
        rows = budget.domain.project(noisy_start(budget.domain, len(degrees), rng))
        self.problem = problem
        self.injection = problem.injection(rows, np.repeat(np.arange(len(degrees)), degrees), partners)

        targets, neighbours = problem.aim.targets, distinct(problem.graph.outgoing.expand(distinct(partners))[1])
        neighbours = rng.permutation(neighbours[among(neighbours, targets)])[:MOST_NEIGHBOURS]
        near = np.searchsorted(targets, np.union1d(partners[among(partners, targets)], neighbours))
        ensemble = Ensemble.of(problem, problem.engines([]))
        self.ensemble = ensemble.narrowed(near) if len(near) else ensemble
