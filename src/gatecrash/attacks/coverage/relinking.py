"""A wiring that is grown along the link gradient.

The forecast knows only the push of a fake node's own features. The gradient also sees what a fake node passes
on from one partner to another, which is all there is when features are fixed, and paths of any length.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.ensemble import Ensemble
from gatecrash.core.arrays import Ints, distinct, rank_in_group
from gatecrash.core.threat.injection import Injection
from gatecrash.engine import LinkGradient

MOST_LINKS_SCORED = 2**20
LEAST_POOL = 512


class Relinker:
    def __init__(self, ensemble: Ensemble, near: Ints, rng: np.random.Generator) -> None:
        self._ensemble = ensemble
        self._problem = ensemble.problem
        self._near = near
        self._rng = rng

    def grow(self, injection: Injection, degrees: Ints, temperature: float) -> Injection:
        """Add links that help, until each fake node has its degree."""
        fakes, partners = self._links(injection)
        wanted = np.repeat(np.arange(len(degrees)), (degrees - np.bincount(fakes, minlength=len(degrees))).clip(0))
        new = self._best_partners(self._slope(injection, temperature), wanted, fakes, partners)
        found = new >= 0
        return self._problem.injection(
            injection.features, np.concatenate([fakes, wanted[found]]), np.concatenate([partners, new[found]])
        )

    def _links(self, injection: Injection) -> tuple[Ints, Ints]:
        fakes, partners = injection.edges.numpy()
        return fakes - self._problem.graph.num_nodes, partners

    def _slope(self, injection: Injection, temperature: float) -> LinkGradient:
        loss = self._ensemble.loss(temperature)
        slopes = [
            engine.link_gradient(injection, partial(loss, model=model, rows=slice(None)))
            for model, engine in enumerate(self._ensemble.engines)
        ]
        return lambda fakes, partners: torch.stack([slope(fakes, partners) for slope in slopes]).sum(0)

    def _pool(self, takers: int) -> Ints:
        """All linkable nodes or, on a large graph, a fresh sample with half of it near the targets."""
        linkable, size = self._problem.budget.linkable, max(MOST_LINKS_SCORED // takers, LEAST_POOL)
        if len(linkable) <= size:
            return linkable
        parts = [self._rng.choice(nodes, size // 2) for nodes in (self._near, linkable) if len(nodes)]
        return distinct(np.concatenate(parts))

    def _best_partners(self, slope: LinkGradient, wanted: Ints, fakes: Ints, partners: Ints) -> Ints:
        """A new partner for each entry of `wanted`, or -1 where no link helps.

        Slopes hold for one link at a time, so a partner is taken twice only when no other would help.
        """
        chosen = np.full(len(wanted), -1)
        if not len(wanted):
            return chosen
        takers = distinct(wanted)
        pool = self._pool(len(takers))
        slopes: Tensor = slope(takers[:, None] + self._problem.graph.num_nodes, pool[None])
        table = slopes.numpy()
        present = np.isin(fakes, takers) & np.isin(partners, pool)
        table[np.searchsorted(takers, fakes[present]), np.searchsorted(pool, partners[present])] = np.inf
        discount, most = np.ones(len(pool)), self._problem.budget.links_per_partner
        loads = np.bincount(np.searchsorted(pool, partners[np.isin(partners, pool)]), minlength=len(pool))
        table[:, loads >= most] = np.inf
        for entry in np.argsort(rank_in_group(wanted), kind="stable"):
            row = table[np.searchsorted(takers, wanted[entry])]
            best = (row * discount).argmin()
            if row[best] < 0:
                chosen[entry], row[best] = pool[best], np.inf
                discount[best], loads[best] = max(discount[best] * 1e-3, 1e-100), loads[best] + 1
                if loads[best] >= most:
                    table[:, best] = np.inf
        return chosen
