"""What screening and pricing share: the targets worth planning for, and the victim's answers about them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.coverage.focus import focused
from gatecrash.attacks.ensemble import Ensemble
from gatecrash.attacks.manner import Manner
from gatecrash.attacks.margins import Margins
from gatecrash.core.arrays import Floats, Ints
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.rows import RowSet
from gatecrash.metrics.margins import typical_margin

INDIRECT_SHAPE, DIRECT_SHAPE = 3, 1


class Scoring:
    """Scores are logits in units of the victim's typical margin, as (target, class).

    `guides` give gradients: the victim itself where the access allows, else its imitations. `left` counts down
    with each query and, if `counts_steps`, with each step of a guide.
    """

    def __init__(
        self,
        problem: Problem,
        surrogates: Sequence[str],
        manner: Manner,
        rng: np.random.Generator,
        queries: int,
        counts_steps: bool = True,
    ) -> None:
        self.problem, self.budget, self.rng = problem, problem.budget, rng
        self.guides, self.reach = focused(problem, surrogates, manner)
        self.targets = self.guides.targets
        self.margins = Margins.of(self.guides.beliefs, problem.aim)
        self.left, self._counts_steps = queries, counts_steps
        self._oracle = problem.oracle(self.targets)
        self._unit = typical_margin(self._oracle.clean)
        self.clean = self._scaled(self._oracle.clean)

    def ask(self, injection: Injection) -> Floats | None:
        """Its scores within the threat's limits. None if that would cost a fake node, or if no query is left."""
        self.left -= 1
        if self.left < 0 or (allowed := self.problem.admissible(injection)).num_nodes < injection.num_nodes:
            return None
        return self._scaled(self._oracle(allowed))

    def charge(self, steps: int) -> None:
        self.left -= steps * self._counts_steps

    def nearness(self, owners: Ints, partners: Ints, count: int) -> sparse.csr_array:
        """As (owner, target): about how hard each owner's links push, if the model were a GCN."""
        anchors = RowSet(self.reach.nodes).locate(partners)
        link, pairs = self.reach.by_anchor.expand(anchors[anchors >= 0])
        places = owners[anchors >= 0][link], self.reach.target[pairs]
        return sparse.csr_array((self.typical_pushes[pairs], places), shape=(count, len(self.targets)))

    @cached_property
    def typical_pushes(self) -> Floats:
        return self.reach.shapes[:, [DIRECT_SHAPE, INDIRECT_SHAPE]].sum(1)

    def guide(self) -> Ensemble:
        """One of the guides, at random."""
        guides, model = self.guides, int(self.rng.integers(len(self.guides.engines)))
        return replace(guides, engines=guides.engines[model : model + 1], units=guides.units[model : model + 1])

    def _scaled(self, scores: torch.Tensor) -> Floats:
        scaled = scores.double().nan_to_num(0, 1e30, -1e30).numpy() / self._unit
        return (scaled - scaled.mean(1, keepdims=True)).clip(-1e6, 1e6)
