"""What every part of a search shares: the targets worth planning for, and the victim's answers about them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.constraints.likeness import real_links
from gatecrash.attacks.coverage.ensemble import Ensemble
from gatecrash.attacks.coverage.focus import focused
from gatecrash.attacks.coverage.manner import Manner
from gatecrash.attacks.query.margins import Margins
from gatecrash.core.arrays import Floats, Ints
from gatecrash.core.threat.injection import Injection
from gatecrash.metrics.margins import typical_margin

Answer = tuple[Injection, Floats]

INDIRECT_SHAPE, DIRECT_SHAPE = 3, 1


class Scoring:
    """Scores are logits in units of the victim's typical margin, as (target, class).

    `guides` give gradients: the victim itself where the access allows, else its imitations. `left` counts down
    with each query and, if `counts_steps`, with each step of a guide. `work` always counts both.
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
        self.left, self.work, self._counts_steps = queries, 0, counts_steps
        self._oracle = problem.oracle(self.targets)
        self._unit = typical_margin(self._oracle.clean)
        self.clean = self._scaled(self._oracle.clean)

    def ask(self, injection: Injection) -> Answer | None:
        """As `answer`, while there are queries left."""
        self.left, self.work = self.left - 1, self.work + 1
        return self.answer(injection) if self.left >= 0 else None

    def answer(self, injection: Injection) -> Answer | None:
        """The injection within the threat's limits, and its scores. None if that would cost it a fake node."""
        allowed = self.problem.admissible(injection)
        return (allowed, self._scaled(self._oracle(allowed))) if allowed.num_nodes == injection.num_nodes else None

    def charge(self, steps: int) -> None:
        self.left, self.work = self.left - steps * self._counts_steps, self.work + steps

    def links(self, injection: Injection) -> tuple[Ints, Ints]:
        return real_links(self.problem.graph, injection)

    def anchors(self, partners: Ints) -> Ints:
        """The partners' positions in `reach`, or -1 for those that send to no target."""
        if not len(self.reach.nodes):
            return np.full(len(partners), -1)
        positions = np.searchsorted(self.reach.nodes, partners).clip(max=len(self.reach.nodes) - 1)
        return np.where(self.reach.nodes[positions] == partners, positions, -1)

    def nearness(self, owners: Ints, partners: Ints, count: int) -> sparse.csr_array:
        """As (owner, target): about how hard each owner's links push, if the model were a GCN."""
        anchors = self.anchors(partners)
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
