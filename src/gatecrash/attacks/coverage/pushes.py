"""Measures how hard one edge pushes a model's targets."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from gatecrash.attacks.ensemble import Ensemble
from gatecrash.attacks.reach import Reach
from gatecrash.attacks.steps import noisy_start
from gatecrash.core.arrays import Floats, Ints

TRIALS = 2
TRIAL_STEPS = 12
TARGETS_PER_TRIAL_EDGE = 5
MOST_TRIAL_EDGES = 400
PRIOR_TARGETS = 10


@dataclass(frozen=True, eq=False)
class Pushes:
    """How far an edge can lift a class, in logits: `mixes` is (shape, model) and `factors` is (model, class)."""

    mixes: Floats
    factors: Floats

    def by_class(self, reach: Reach) -> Tensor:
        """As (pair, model, class)."""
        return torch.from_numpy(reach.shapes @ self.mixes).float()[..., None] * torch.from_numpy(self.factors).float()


def measure_pushes(ensemble: Ensemble, reach: Reach, rng: np.random.Generator) -> Pushes:
    """Trial fake nodes of the budget's degree each push one class as hard as the domain allows.

    The lifts that follow are fitted, by non-negative least squares, to the shapes in `reach`, with a factor for
    each class.
    """
    trials = [_trial(ensemble, reach, rng) for _ in range(TRIALS)]
    shapes, lifts, towards = (np.concatenate(part) for part in zip(*trials, strict=True))
    models, _, classes = ensemble.clean.shape
    pushes = Pushes(np.zeros((shapes.shape[1], models)), np.ones((models, classes)))
    for model, lift in enumerate(lifts.T if len(shapes) else ()):
        mix = nnls(shapes, lift, maxiter=1000)[0]
        # A class that few trial targets speak for keeps a factor near 1.
        prior = PRIOR_TARGETS * np.abs(lift).mean() + 1e-12
        seen, fitted = (np.bincount(towards, values, classes) + prior for values in (lift, shapes @ mix))
        pushes.mixes[:, model], pushes.factors[model] = mix, (seen / fitted).clip(min=0)
    return pushes


def _trial(ensemble: Ensemble, reach: Reach, rng: np.random.Generator) -> tuple[Floats, Floats, Ints]:
    """For each target that shows a lift: the summed shapes of its edges, each model's lift, and the class."""
    problem, budget = ensemble.problem, ensemble.problem.budget
    _, targets, classes = ensemble.clean.shape
    current = ensemble.clean.mean(0).argmax(1).numpy()
    degree = max(int(budget.even_degrees(len(reach.nodes)).mean().round()), 1)
    count = max(min(targets // TARGETS_PER_TRIAL_EDGE, MOST_TRIAL_EDGES, len(reach.nodes)) // degree, 1)
    anchors, fakes = (rng.choice(len(reach.nodes), count * degree, replace=False), np.repeat(np.arange(count), degree))
    edge, pairs = reach.by_anchor.expand(anchors)
    target = reach.target[pairs]

    # A lift shows only at a target that is pushed towards a single class, other than its own.
    aimed = np.full(count, problem.aim.to)
    if problem.aim.to is None:
        one_target = reach.target[pairs[np.searchsorted(fakes[edge], np.arange(count))]]
        aimed = (current[one_target] + rng.integers(1, classes, count)) % classes
    wanted = np.zeros((targets, classes), dtype=bool)
    wanted[target, aimed[fakes[edge]]] = True
    usable = np.flatnonzero((wanted.sum(1) == 1) & ~wanted[np.arange(targets), current])
    towards = wanted[usable].argmax(1)
    contrast = torch.zeros_like(ensemble.chances)
    contrast[usable, towards], contrast[usable, current[usable]] = 1, -1

    start = budget.domain.project(noisy_start(budget.domain, count, rng))
    pushed = ensemble.push(problem.injection(start, fakes, reach.nodes[anchors]), contrast, TRIAL_STEPS)
    shapes = np.zeros((targets, reach.shapes.shape[1]))
    np.add.at(shapes, target, reach.shapes[pairs])
    lifts = ((pushed.scores - ensemble.clean) * contrast).sum(2)
    return shapes[usable], lifts[:, usable].T.double().numpy(), towards
