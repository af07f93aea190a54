"""Wiring rules: where the edges go."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from gatecrash.attacks.losses import cross_entropy
from gatecrash.attacks.problem import Problem
from gatecrash.core.arrays import Ints, distinct, rank_in_group
from gatecrash.core.injection import Injection
from gatecrash.engine import Engine

WiringRule = Callable[[Problem, Engine, Tensor, np.random.Generator], Injection]
"""From the problem, the attacked model and the starting features to an injection with those features."""

PAIRS_PER_EDGE = 16
PROPOSALS_SCORED = 8


def nearest_partners(problem: Problem) -> Ints:
    """The linkable targets. If they are too few for the budget, the nearest linkable nodes join them."""
    budget = problem.budget
    wanted = min(-(-budget.edges // budget.nodes), budget.links_per_fake)
    near = problem.aim.targets
    while len(partners := np.intersect1d(near, budget.linkable, assume_unique=True)) < wanted:
        wider = distinct(np.concatenate([near, problem.graph.incoming.expand(near)[1]]))
        if len(wider) == len(near):
            return partners if len(partners) else budget.linkable
        near = wider
    return partners


def random_wiring(problem: Problem, features: Tensor, rng: np.random.Generator) -> Injection:
    """Even degrees. No target gets a second edge before each has one."""
    partners = rng.permutation(nearest_partners(problem))
    fakes = np.repeat(np.arange(problem.budget.nodes), problem.budget.even_degrees(len(partners)))
    return problem.injection(features, fakes, np.resize(partners, len(fakes)))


def gradient_wiring(problem: Problem, engine: Engine, features: Tensor, rng: np.random.Generator) -> Injection:
    """Lines 5 to 7 of R-NIA's Algorithm 1: the top entries of noise + the sign of the link gradient.

    That is a random choice among the links that help. So only a random sample of the links is scored, which
    gives the same distribution without a matrix of fake nodes by targets.
    """
    budget, partners = problem.budget, nearest_partners(problem)
    proposer, labels = problem.proposer(engine), problem.labels(engine)

    def loss(scores: Tensor) -> Tensor:
        return cross_entropy(scores, labels, problem.aim.to).sum()

    slope = proposer.link_gradient(problem.injection(features, partners[:0], partners[:0]), loss)

    def draw() -> Injection:
        pairs = budget.nodes * len(partners)
        sample = rng.choice(pairs, min(pairs, PAIRS_PER_EDGE * max(budget.edges, budget.nodes)), replace=False)
        fakes, chosen = np.divmod(sample, len(partners))
        order = slope(fakes + problem.graph.num_nodes, partners[chosen]).sign().argsort(stable=True).numpy()
        kept = order[rank_in_group(fakes[order]) < budget.max_degree][: budget.edges]
        return problem.injection(features, fakes[kept], partners[chosen[kept]])

    if proposer is engine:
        return draw()
    return min((draw() for _ in range(PROPOSALS_SCORED)), key=lambda drawn: float(loss(engine.scores(drawn))))


WIRINGS: dict[str, WiringRule] = {
    "random": lambda problem, _, features, rng: random_wiring(problem, features, rng),
    "gradient": gradient_wiring,
}
