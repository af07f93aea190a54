"""The wiring of the quick coverage attack: a few greedy rounds on margins and degrees."""

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.reach import Reach, closed_neighbourhoods
from gatecrash.core.arrays import Ints, rank_in_group
from gatecrash.core.threat.threat import Budget
from gatecrash.models.training.batches import Examples

VACANT = -1
SHARE_MOVED = 0.25
ROUNDS = 3
# What a link does to a model changes as it learns, so each round assumes another strength, in typical margins.
STRENGTHS = (1.0, 6.0)
CROWDING = 2.0
TEMPERATURE = 0.15
NOISE = 0.25
# The columns of `Reach.shapes` for a GCN: a link to the node itself, and one to a neighbour.
OWN, PASSED_ON = 2, 3


class Cover:
    """Link i pushes class `classes[i]` from `anchors[i]`, which is a position in `partners`, or VACANT.

    A link lifts its class at each example in reach by a strength times a shape, which falls with the degrees.
    """

    def __init__(self, examples: Examples, budget: Budget, classes: Ints) -> None:
        self.examples, self._classes = examples, classes
        near = closed_neighbourhoods(*examples)[1]
        found = budget.linkable[np.searchsorted(budget.linkable, near).clip(max=len(budget.linkable) - 1)]
        self._reach = Reach.of(*examples, near[found == near])
        own, passed_on = torch.from_numpy(self._reach.shapes[:, [OWN, PASSED_ON]]).float().T
        self._shapes = passed_on + own * budget.threat.link_targets
        self.partners = self._reach.nodes
        self.anchors = np.full(len(classes), VACANT)

    def rewire(self, leads: Tensor, rng: np.random.Generator) -> None:
        """Free a random share of the links, and give each free one an anchor where it flips much that still stands.

        `leads` holds each example's clean lead over each class, in typical margins.
        """
        if not len(self.partners):
            return
        self.anchors[rng.random(len(self.anchors)) < SHARE_MOVED] = VACANT
        for links in np.array_split(rng.permutation(np.flatnonzero(self.anchors == VACANT)), ROUNDS):
            strength = float(np.exp(rng.uniform(*np.log(STRENGTHS))))
            gains = self._gains(leads - strength * self.load(leads.shape[1]), strength).double().numpy()
            # With noise, the model meets other wirings than the best one.
            worth = np.log(gains + 1e-9) + NOISE * rng.gumbel(size=gains.shape)
            # Without a price on company, every class would pile onto the few weakest examples.
            held = np.bincount(self.anchors[self.anchors != VACANT], minlength=len(worth))[:, None]
            order = np.argsort(CROWDING * (held + (worth < worth.max(1, keepdims=True))) - worth, axis=0)
            classes = self._classes[links]
            self.anchors[links] = order[rank_in_group(classes) % len(order), classes]

    def load(self, width: int) -> Tensor:
        """For each example and class, the summed shapes of the links that push it there."""
        links = np.flatnonzero(self.anchors != VACANT)
        link, pairs = self._reach.by_anchor.expand(self.anchors[links])
        cells = torch.from_numpy(self._reach.target[pairs] * width + self._classes[links][link])
        return torch.zeros(len(self.examples.nodes) * width).index_add_(0, cells, self._shapes[pairs]).view(-1, width)

    def _gains(self, leads: Tensor, strength: float) -> Tensor:
        """For each anchor and class, the examples that one more link would flip, counted smoothly."""
        leads = leads[self._reach.target] / TEMPERATURE
        pushed = leads - (strength / TEMPERATURE) * self._shapes[:, None]
        flipped = (leads.amin(1, keepdim=True).sigmoid() - pushed.sigmoid()).clamp(min=0)
        totals = torch.zeros(len(self.partners), leads.shape[1])
        return totals.index_add_(0, torch.from_numpy(self._reach.anchor), flipped)
