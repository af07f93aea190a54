"""Wiring and rewiring as a budgeted coverage problem."""

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.coverage.forecast import Forecast
from gatecrash.attacks.coverage.layout import Layout, cover, fill, prune, share_out
from gatecrash.attacks.coverage.pushes import measure_pushes
from gatecrash.attacks.ensemble import Ensemble
from gatecrash.attacks.reach import Reach
from gatecrash.core.arrays import Ints
from gatecrash.core.threat.injection import Injection

FORECAST_ROUNDS = 10


def commonest_classes(ensemble: Ensemble, reach: Reach) -> Ints:
    """For each anchor, that of the targets which it reaches."""
    votes = ensemble.beliefs.new_zeros(len(reach.nodes), ensemble.beliefs.shape[1])
    return votes.index_add_(0, torch.from_numpy(reach.anchor), ensemble.beliefs[reach.target]).argmax(1).numpy()


class Planner:
    def __init__(self, ensemble: Ensemble, reach: Reach, rng: np.random.Generator) -> None:
        self._ensemble = ensemble
        self._reach = reach
        self._rng = rng
        self._pushes = measure_pushes(ensemble, reach, rng).by_class(reach).to(ensemble.clean.dtype)
        budget = ensemble.problem.budget
        self._fakes, self._most = budget.nodes, budget.links_per_partner
        self._edges = int(budget.even_degrees(len(reach.nodes)).sum())
        self._degree = min(-(-self._edges // budget.nodes), budget.links_per_fake)
        self._kinds = commonest_classes(ensemble, reach)

    def wire(self, temperature: float, share: float) -> Layout:
        """A free greedy pass finds how many fake nodes each class needs, and a second one fills them."""
        clean, none = self._ensemble.clean, np.empty(0, dtype=np.int64)
        room, copies = np.full(clean.shape[2], self._edges), np.full(clean.shape[2], self._fakes)
        _, wanted = cover(self._forecast(clean, temperature), self._edges, room, copies, (none, none), self._most)
        layout = Layout(share_out(np.bincount(wanted, minlength=len(room)), self._fakes), none, none)
        forecast = self._forecast(clean, temperature)
        for _ in range(FORECAST_ROUNDS + 1):
            layout = self._move(layout, forecast, share)
        return layout

    def rewire(self, layout: Layout, scores: Tensor, temperature: float, share: float) -> Layout:
        """Move a share of the edges, forecasting from the logits that the layout really gave."""
        forecast = self._forecast(scores, temperature)
        forecast.explain(self._scaled(self._ensemble.clean, temperature), layout.anchors, layout.edge_classes)
        return self._move(layout, forecast, share)

    def injection(self, layout: Layout, features: Tensor) -> Injection:
        return self._ensemble.problem.injection(features, layout.fakes, self._reach.nodes[layout.anchors])

    def intent(self, layout: Layout) -> Tensor:
        """For each target: +1 at each class that the layout pushes it to, and as much taken from its own."""
        edge, pairs = self._reach.by_anchor.expand(layout.anchors)
        wanted = torch.zeros_like(self._ensemble.beliefs)
        np.add.at(wanted.numpy(), (self._reach.target[pairs], layout.edge_classes[edge]), 1)
        return wanted - wanted.sum(1, keepdim=True) * self._ensemble.beliefs

    def _move(self, layout: Layout, forecast: Forecast, share: float) -> Layout:
        if len(layout.fakes):
            layout = prune(layout, forecast, int(share * self._edges) + 1, self._rng)
        return fill(layout, forecast, self._edges, self._degree, self._most, self._kinds)

    def _scaled(self, scores: Tensor, temperature: float) -> Tensor:
        return scores.transpose(0, 1) / (self._ensemble.units * temperature)[:, None]

    def _forecast(self, scores: Tensor, temperature: float) -> Forecast:
        pushes = self._pushes / (self._ensemble.units * temperature)[:, None]
        return Forecast(self._reach, self._scaled(scores, temperature), pushes, self._ensemble.chances)
