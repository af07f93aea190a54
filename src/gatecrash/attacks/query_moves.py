"""Changes that the query attack proposes. Imitations guide some; the others need nothing but the victim's answers."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.coverage.ensemble import Ensemble, RowLoss
from gatecrash.attacks.coverage.manner import PLAIN, Manner
from gatecrash.attacks.coverage.reach import Reach
from gatecrash.attacks.coverage.relinking import Relinker
from gatecrash.attacks.query_problem import TYPICAL_LEAD
from gatecrash.attacks.query_search import Search
from gatecrash.core.arrays import rank_in_group
from gatecrash.core.devices import mirrored
from gatecrash.core.injection import Injection
from gatecrash.engine import Engine

TUNING_STEPS = 8
SHARES = (0.1, 0.2, 0.4)


class Corrected(Ensemble):
    """One imitation, with its logits shifted to equal the victim's under the present injection."""

    def __init__(self, search: Search, engine: Engine, manner: Manner) -> None:
        units = engine.clean.new_tensor([TYPICAL_LEAD])
        super().__init__(search.problem, [engine], search.problem.beliefs().to(units.dtype), units, manner)
        self._errors = mirrored(search.scores - engine.scores(search.injection))

    def loss(self, temperature: float) -> RowLoss:
        plain = super().loss(temperature)
        return lambda scores, model, rows: plain(scores + self._errors(scores.device)[0][rows], model, rows)


class Moves:
    def __init__(
        self, search: Search, engines: Sequence[Engine], rng: np.random.Generator, manner: Manner = PLAIN
    ) -> None:
        self._search, self._engines, self._rng, self._manner = search, engines, rng, manner
        self._problem = problem = search.problem
        self._near = Reach.of(problem.graph, problem.aim.targets, problem.budget.linkable).nodes

    def retune(self, temperature: float) -> Injection:
        """Feature steps on an imitation."""
        return self._tuned(self._imitation(), self._search.injection, temperature)

    def relink(self, temperature: float) -> Injection:
        """Move links along an imitation's link gradient, and tune the features of the fake nodes that moved."""
        imitation, present = self._imitation(), self._search.injection
        count = int(self._rng.choice(SHARES) * present.num_nodes) + 1
        moved = Relinker(imitation, self._near, self._rng).swap(present, count, temperature)
        has_moved = torch.zeros(present.num_nodes, 1, dtype=torch.bool)
        has_moved[self._search.links(moved)[0][(moved.edges != present.edges).any(0).numpy()]] = True
        tuned = self._tuned(imitation, moved, temperature)
        return moved.with_features(torch.where(has_moved, tuned.features, present.features))

    def mutate(self, temperature: float) -> Injection:
        """Some fake nodes take some of their columns from another fake node, a real node or the domain's edge."""
        present, domain, rng = self._search.injection.features, self._problem.budget.domain, self._rng
        chosen = self._some_fakes()
        source = rng.integers(3)
        if source == 0:
            donors = present[rng.integers(len(present), size=len(chosen))]
        elif source == 1:
            donors = self._problem.graph.rows(rng.integers(self._problem.graph.num_nodes, size=len(chosen)))
        else:
            donors = torch.where(self._random(len(chosen), present.shape[1]) < 0.5, domain.lower, domain.upper)
        mixed = torch.where(self._random(*donors.shape) < rng.choice([0.1, 0.3, 1]), donors, present[chosen])
        mixed = domain.clamp_(mixed)
        rows = domain.project(mixed, mixed * (1 + self._random(*mixed.shape) / 100))
        return self._search.injection.with_features(present.index_copy(0, torch.from_numpy(chosen), rows))

    def redirect(self, temperature: float) -> Injection:
        """Some fake nodes each move a link from where it is least needed to near a target that is about to fall."""
        search, linkable = self._search, self._problem.budget.linkable
        fakes, partners = search.links(search.injection)
        now, clean = (search.losses(scores, 2 * temperature).numpy() for scores in (search.scores, self._problem.clean))
        holding = (search.influence @ (clean - now))[partners] / np.bincount(partners)[partners]
        order = np.argsort(holding * self._rng.random(len(fakes)))
        leaving = order[(rank_in_group(fakes[order]) == 0) & np.isin(fakes[order], self._some_fakes())]
        promise = (search.influence @ (now * (1.1 - now)))[linkable] + 1e-9
        new = self._rng.choice(linkable, len(leaving), p=promise**2 / (promise**2).sum())
        size = self._problem.graph.num_nodes
        is_free = ~np.isin(fakes[leaving] * size + new, fakes * size + partners)
        partners = partners.copy()
        partners[leaving[is_free]] = new[is_free]
        return self._problem.injection(search.injection.features, fakes, partners)

    def _imitation(self) -> Corrected:
        return Corrected(self._search, self._engines[int(self._rng.integers(len(self._engines)))], self._manner)

    def _tuned(self, imitation: Corrected, injection: Injection, temperature: float) -> Injection:
        size = float(self._rng.choice([0.1, 0.3, 0.8]))
        return imitation.tune(injection, imitation.loss(temperature), TUNING_STEPS, size).injection

    def _some_fakes(self) -> np.ndarray:
        count = self._search.injection.num_nodes
        return self._rng.permutation(count)[: int(self._rng.choice(SHARES) * count) + 1]

    def _random(self, *shape: int) -> Tensor:
        return torch.from_numpy(self._rng.random(shape, dtype=np.float32))
