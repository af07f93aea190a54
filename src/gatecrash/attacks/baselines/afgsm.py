"""AFGSM: Wang et al. 2020, "Scalable Attack on Graph Data by Injecting Vicious Nodes"."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.baselines.linear import ClassPairs, LinearSurrogate, at_most, best_rows, linearised
from gatecrash.attacks.links import among, targets_near
from gatecrash.attacks.settings import check_settings
from gatecrash.attacks.starts import completed
from gatecrash.attacks.wiring import nearest_partners
from gatecrash.core.arrays import Floats, Ints, distinct
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.progress import track
from gatecrash.core.threat.injection import Injection

LEAST_POOL = 8192


@dataclass(frozen=True)
class Afgsm:
    """One fake node at a time, in closed form on the linear surrogate Â²XW with the degrees held fixed.

    Each fake node is aimed at one target that has yet to be won, and linked to it if that is allowed. Its other
    links, and then its features, follow the gradient of the margins summed over all such targets.

    Args:
        surrogate: The kind of model that is attacked under `transfer`.
    """

    surrogate: str = "gcn"

    def __post_init__(self) -> None:
        check_settings(self)

    def __call__(self, problem: Problem, rng: np.random.Generator, start: Injection | None = None) -> Injection:
        return completed(problem, start, lambda rest: self._afresh(rest, rng))

    def _afresh(self, problem: Problem, rng: np.random.Generator) -> Injection:
        (engine,) = problem.engines([self.surrogate])
        budget, pool = problem.budget, _pool(problem, rng)
        positions = targets_near(problem.graph, engine.targets, pool)
        labels, engine = problem.labels(engine)[positions], engine.narrowed(engine.targets[positions])
        paths = Paths(problem.graph, linearised(engine, rng, problem), engine.targets, pool, budget.directed)
        degrees = budget.even_degrees(len(pool))
        fakes = np.repeat(np.arange(budget.nodes), degrees)

        rows, partners, scores = budget.domain.sample(budget.nodes, rng), pool[:0], engine.clean
        for fake in track(range(np.count_nonzero(degrees)), "Adding fake nodes"):
            wishes = _wishes(ClassPairs.of(scores, labels, problem.aim.to), scores.shape[1])
            lead = paths.lead(wishes, rng)
            row = best_rows(budget.domain, paths.towards(wishes[lead]))
            chosen = np.argsort(-paths.link_gains(row, wishes, lead, degrees[fake]), kind="stable")[: degrees[fake]]
            paths.add(chosen)
            rows[fake] = best_rows(budget.domain, paths.feature_gains(chosen, wishes))[0]
            partners = np.concatenate([partners, pool[chosen]])
            injection = problem.injection(rows[: fake + 1], fakes[: len(partners)], partners)
            scores = engine.scores(injection)
        return injection.with_features(rows)


class Paths:
    """The two-step paths of Â² that a new fake node u opens to the targets, given the links made so far.

    `wishes` has a row for each target, with 1 for the class to raise and −1 for the one to lower, so that
    w_t = W · wishes_t. Partners are positions in `pool`. All gains leave out a common factor of 1/√d_u.
    """

    def __init__(self, graph: Graph, surrogate: LinearSurrogate, targets: Ints, pool: Ints, directed: bool) -> None:
        self._surrogate, self._directed = surrogate, directed
        self._messages = surrogate(graph.rows(pool)).cpu().numpy()
        self._degrees, self._target_degrees = (graph.incoming.degree(nodes) + 1.0 for nodes in (pool, targets))
        self._as_partner = np.where(among(targets, pool), np.searchsorted(pool, targets), -1)
        owners, heard = graph.outgoing.expand(pool)
        owners, heard = np.concatenate([owners, np.arange(len(pool))]), np.concatenate([heard, pool])
        hits = among(heard, targets)
        pairs = owners[hits], np.searchsorted(targets, heard[hits])
        self._reach = csr_array((np.ones(hits.sum()), pairs), shape=(len(pool), len(targets)))
        self._is_reached = np.bincount(pairs[1], minlength=len(targets)) > 0

    def lead(self, wishes: Floats, rng: np.random.Generator) -> int:
        """A random one of the targets with a wish. Those that can be linked come first, then those within reach."""
        rank = wishes.any(1) * (1 + self._is_reached + (self._as_partner >= 0))
        return int(rng.choice(np.flatnonzero(rank == rank.max())))

    def towards(self, wish: Floats) -> Tensor:
        """W · wish, as a row."""
        return (self._surrogate.weights @ torch.from_numpy(wish).to(self._surrogate.weights))[None]

    def link_gains(self, row: Tensor, wishes: Floats, lead: int, links: int) -> Floats:
        """Σ_t (x_u·w_t)/(d_j·√d_t) over j and its neighbours, plus (x_j·w_t)/√(b·d_j·d_t) for a linked lead."""
        scaled = wishes / np.sqrt(self._target_degrees)[:, None]
        gains = self._reach @ (scaled @ self._surrogate(row)[0].cpu().numpy()) / self._degrees
        if self._as_partner[lead] >= 0:
            if not self._directed:
                gains += self._messages @ scaled[lead] / np.sqrt(links * self._degrees)
            gains[self._as_partner[lead]] = np.inf
        return gains

    def add(self, partners: Ints) -> None:
        self._degrees[partners] += 1
        self._target_degrees[np.isin(self._as_partner, partners)] += 1

    def feature_gains(self, partners: Ints, wishes: Floats) -> Tensor:
        """Σ_t w_t times the weight of u's paths to t: through a partner, or through u's own loop."""
        own_loop = np.isin(self._as_partner, partners) / (1 if self._directed else len(partners) + 1)
        weights = (1 / self._degrees[partners]) @ self._reach[partners] + own_loop
        return self.towards(weights / np.sqrt(self._target_degrees) @ wishes)


def _wishes(class_pairs: ClassPairs, classes: int) -> Floats:
    unit = np.eye(classes)
    own, rival, counted = (part.cpu().numpy() for part in (class_pairs.own, class_pairs.rival, class_pairs.counted))
    return (unit[rival] - unit[own]) * counted[:, None]


def _pool(problem: Problem, rng: np.random.Generator) -> Ints:
    """Every linkable node. On a large graph: samples of the targets, of their neighbours and of all nodes."""
    linkable, size = problem.budget.linkable, max(LEAST_POOL, 2 * problem.budget.edges)
    if len(linkable) <= size:
        return linkable
    nearest = at_most(size // 2, nearest_partners(problem), rng)
    around = distinct(problem.graph.incoming.expand(nearest)[1])
    others = (at_most(size // 4, nodes, rng) for nodes in (around[among(around, linkable)], linkable))
    return distinct(np.concatenate([nearest, *others]))
