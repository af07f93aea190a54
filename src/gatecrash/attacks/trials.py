"""Short trials on a small wiring, which show what works on a model before the budget is spent on it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, Literal

import numpy as np
import torch

from gatecrash.attacks.access.problem import WhiteBox
from gatecrash.attacks.constraints.likeness import homophily_levels, partner_copies
from gatecrash.attacks.coverage import Coverage
from gatecrash.attacks.coverage.ensemble import Ensemble, Tuned
from gatecrash.attacks.coverage.manner import Manner
from gatecrash.attacks.links import among
from gatecrash.attacks.steps import noisy_start
from gatecrash.attacks.wiring import nearest_partners
from gatecrash.core.arrays import distinct
from gatecrash.core.runtime.progress import track

Gradient = Literal["useful", "overshot", "zero", "misleading"]

MOST_EDGES = 200
MOST_NEIGHBOURS = 2000
STEPS = 20
PROBE_SIZES = (0.002, 0.02, 0.2)
LEAST_SHARE_OF_PROMISE = 0.2
LONG_TAIL = 100
REFINEMENTS = 2
PACES = (1.0, 0.25, 0.06, 0.015)
NOTICEABLE_LEAD = 1.005
CLEAR_LEAD = 1.03
RUNNER_UP = 0.5


class Sounding:
    """A few fake nodes of the budget's degree, linked to random targets."""

    def __init__(self, problem: WhiteBox, rng: np.random.Generator) -> None:
        budget, pool = problem.budget, nearest_partners(problem)
        degrees = rng.permutation(budget.even_degrees(len(pool)))
        degrees = degrees[degrees > 0].clip(max=MOST_EDGES)
        degrees = degrees[degrees.cumsum() <= MOST_EDGES]
        partners = np.resize(rng.permutation(pool), degrees.sum())
        rows = budget.domain.project(noisy_start(budget.domain, len(degrees), rng))
        self._problem = problem
        self._injection = problem.injection(rows, np.repeat(np.arange(len(degrees)), degrees), partners)

        targets, neighbours = problem.aim.targets, distinct(problem.graph.outgoing.expand(distinct(partners))[1])
        neighbours = rng.permutation(neighbours[among(neighbours, targets)])[:MOST_NEIGHBOURS]
        near = np.searchsorted(targets, np.union1d(partners[among(partners, targets)], neighbours))
        ensemble = Ensemble.of(problem, problem.engines([]))
        self._ensemble = ensemble.narrowed(near) if len(near) else ensemble

    def gradient(self) -> Gradient:
        """Whether a step along the gradient brings some of what it promises, from noise or from copies of real rows.

        A model that no fake row can move hides nothing. Where outliers stretch a range, a step in proportion to it
        overshoots even a sound gradient.
        """
        problem, ensemble, domain = self._problem, self._ensemble, self._problem.budget.domain
        wired, soft = ensemble.engines[0].wire(self._injection), ensemble.loss(ensemble.first_temperature)

        def loss(scores: torch.Tensor) -> torch.Tensor:
            return soft(scores.double(), 0, wired.reached)

        def holds(rows: torch.Tensor, gradient: torch.Tensor, span: torch.Tensor) -> bool:
            for size in PROBE_SIZES:
                up, down = (domain.clamp_(rows + way * size * span * gradient.sign()) for way in (1, -1))
                promised = float((gradient * (up - down)).sum())
                with torch.no_grad():
                    if promised > 0 and loss(wired(up)) - loss(wired(down)) > LEAST_SHARE_OF_PROMISE * promised:
                        return True
            return False

        copies = partner_copies(problem.graph, domain, self._injection).features
        values, is_zero = [], True
        for rows in (self._injection.features, copies):
            value, gradient = wired.gradient(rows, loss)
            values.append(float(value))
            is_zero &= not gradient.any()
            if holds(rows, gradient, domain.width):
                return "useful"
        if math.isclose(*values, rel_tol=1e-6, abs_tol=1e-6):
            return "useful"
        typical = copies[copies != 0].abs().median()
        if domain.width.max() > LONG_TAIL * typical and holds(copies, gradient, domain.width.clamp(max=typical)):
            return "overshot"
        return "zero" if is_zero else "misleading"

    def better_manners(self, attack: Coverage) -> list[Manner]:
        """Those that do clearly more harm than the attack's own."""
        harm = cache(lambda manner: self._harm(attack, manner))
        enough = max(CLEAR_LEAD * harm(attack.manner), 0)
        found = [best := self._search(attack.manner, harm)]
        if harm(best) > enough and self._problem.realistic_rows is not None and not best.realistic:
            # Sparse rows may lead to another wiring, which a trial cannot show. A box must not look safer than they do.
            sparse = self._search(Manner(realistic=True), harm)
            found += [sparse] * (harm(sparse) > RUNNER_UP * harm(best))
        found = [manner for manner in found if harm(manner) > enough]
        # A short trial favours long steps.
        return [replace(manner, pace=round(manner.pace / 3, 3)) if manner.pace < 1 else manner for manner in found]

    def _search(self, start: Manner, harm: Callable[[Manner], float]) -> Manner:
        """The manner that does most harm, found by changing one part at a time."""

        def best_of(present: Manner, changes: list[dict[str, Any]]) -> Manner:
            tried = [replace(present, **change) for change in changes]
            best = max(track(tried, "Trying other kinds of fake node"), key=harm)
            return best if harm(best) > max(NOTICEABLE_LEAD * harm(present), 0) else present

        levels = [0.0, *homophily_levels(self._problem.graph)]
        styles: list[dict[str, Any]] = [{"copies": True, "pace": pace} for pace in PACES]
        styles += [{"realistic": True}] * (self._problem.realistic_rows is not None)
        manner = best_of(start, [{"homophily": level} for level in levels])
        manner = best_of(best_of(manner, styles), [{"homophily": level} for level in levels])
        # A filter has one threshold, and the best level lies just above it.
        for _ in range(REFINEMENTS if manner.homophily else 0):
            place = levels.index(manner.homophily)
            between = {round((manner.homophily + level) / 2, 3) for level in levels[max(place - 1, 0) : place + 2]}
            levels = sorted({*levels, *between})
            manner = best_of(manner, [{"homophily": level} for level in sorted(between)])
        return manner

    def _harm(self, attack: Coverage, manner: Manner) -> float:
        ensemble = replace(self._ensemble, manner=manner)
        before, after = Tuned(self._injection, ensemble.clean), attack.first_features(ensemble, self._injection, STEPS)
        return ensemble.total(before, ensemble.first_temperature) - ensemble.total(after, ensemble.first_temperature)
