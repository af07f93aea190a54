"""How far some links bring each target towards the goal, and which link is to thank for that."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gatecrash.attacks.coverage.ensemble import Ensemble
from gatecrash.attacks.query.margins import FAR, Margins, soft_step
from gatecrash.attacks.reach import closed_neighbourhoods
from gatecrash.core.arrays import Floats, Ints
from gatecrash.core.threat.injection import Injection
from gatecrash.engine import LinkGradient
from gatecrash.metrics.margins import typical_margin

OVERSHOOT = {"transfer": 0.3}
"""A surrogate's boundary is not the victim's. In units of its typical margin."""
SAFE_LEAD = 1e-3
NEAR_ENOUGH = 0.02
TEMPERATURE = 0.05


class Progress:
    """Distances are margins in typical units, as (model, target). The goal is met at zero and below.

    They come from the victim where the access allows, and else from the surrogates.
    """

    def __init__(self, guides: Ensemble) -> None:
        problem, graph = guides.problem, guides.problem.graph
        self._guides, self._margins = guides, Margins.of(guides.beliefs, problem.aim)
        self.stakes, self._overshoot = self._margins.stakes, OVERSHOOT.get(problem.access, SAFE_LEAD)
        self._models: list[Callable[[Injection], Tensor]] = [engine.scores for engine in guides.engines]
        self._units: list[float] = guides.units.tolist()
        if problem.access != "transfer":
            oracle = problem.oracle(guides.targets)
            self._models, self._units = [oracle], [typical_margin(oracle.clean)]
        target, nodes = closed_neighbourhoods(graph, guides.targets)
        degrees = graph.incoming.degree(nodes) + 2.0
        weights = np.where(nodes == guides.targets[target], 1, 1 / degrees / np.sqrt(np.bincount(target)[target]))
        self.nearness = sparse.csr_array((weights, (nodes, target)), shape=(graph.num_nodes, len(guides.targets)))

    def distances(self, injection: Injection) -> Floats:
        scores = (model(injection).double().nan_to_num(0, 1e30, -1e30).numpy() for model in self._models)
        return (
            np.stack([self._margins(each / unit) for each, unit in zip(scores, self._units, strict=True)])
            + self._overshoot
        )

    def rank(self, distances: Floats) -> tuple[float, float]:
        """The lower, the better."""
        return float(((distances > 0) @ self.stakes).sum()), float(
            (soft_step(distances, TEMPERATURE) @ self.stakes).sum()
        )

    def gains(self, before: Floats, after: Floats) -> Floats:
        """For each target: 1 for a flip, −1 for one that is undone, and else the share of the way that was gone."""
        gone = ((before - after) / (np.abs(before) + NEAR_ENOUGH)).clip(-1, 1)
        gone = np.where(before > 0, np.where(after > 0, 0.8 * gone, 1), -1.0 * (after > 0))
        return gone.mean(0) * self.stakes

    def credit(self, links: Ints, gains: Floats) -> tuple[Floats, Ints]:
        """Each link's share of the gains at the targets near its ends, and the target at which it gained most."""
        near = self.near(links)
        totals = near.sum(0)
        shares = near * np.divide(gains, totals, out=np.zeros_like(gains), where=totals > 0)
        return shares.sum(1), np.asarray(shares.tocsr().argmax(1)).ravel()

    def near(self, links: Ints) -> sparse.csr_array:
        """As (link, target). A one-way link acts only at its receiver, and so does a fake node's."""
        at_receivers, problem = self.nearness[links[1]], self._guides.problem
        is_one_end = problem.budget.directed or (links[0] >= problem.graph.num_nodes).any()
        return at_receivers if is_one_end else at_receivers + self.nearness[links[0]]

    def slopes(self, injection: Injection, distances: Floats) -> LinkGradient:
        """Of the shares of the way that are left, for the targets that stand."""
        weights = torch.from_numpy(self.stakes * np.where(distances > 0, 1 / (distances + NEAR_ENOUGH), 0).mean(0))
        wins = torch.from_numpy(self._margins.wins)

        def loss(unit: float, scores: Tensor) -> Tensor:
            leads = scores.masked_fill(wins, -FAR).amax(1) - scores.masked_fill(~wins, -FAR).amax(1)
            return (leads.clamp(-FAR / 2, FAR / 2) * weights.to(scores)).sum() / unit

        pairs = zip(self._guides.engines, self._guides.units.tolist(), strict=True)
        slopes = [engine.link_gradient(injection, partial(loss, unit)) for engine, unit in pairs]
        return lambda nodes, partners: torch.stack([slope(nodes, partners) for slope in slopes]).sum(0)
