"""A transfer attack on models with attention."""

import heapq
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.coverage.attack import USUAL_SURROGATES
from gatecrash.attacks.coverage.focus import focused
from gatecrash.attacks.coverage.planner import commonest_classes
from gatecrash.attacks.ensemble import Ensemble
from gatecrash.attacks.manner import PLAIN
from gatecrash.attacks.reach import Reach
from gatecrash.attacks.steps import noisy_start
from gatecrash.core.arrays import Floats, Ints
from gatecrash.core.threat.injection import Injection

DIRECTIONS = 3
IGNORED = 0.5
"""The chance that a target ignores a push in a direction that is new to it."""
IGNORED_AGAIN = 0.9
"""The same for a direction that it has ignored at another neighbour."""
OTHER_CLASSES = 0.01
"""The weight of the classes outside a group, which count where none inside would meet the goal."""
PUSHING_STEPS = 6


@dataclass(frozen=True)
class Multicover:
    """Pushes each target's neighbours in different directions, so that its attention settles on one of them.

    Attention follows a strongly pushed neighbour or ignores it, by the sign of one score that no surrogate can tell. So
    the classes are split into groups, each fake node pushes one group, and edges go where they bring the most targets
    a group that they lack. In a model that averages, those pushes partly cancel, and `Coverage` does better.
    """

    surrogates: tuple[str, ...] = USUAL_SURROGATES

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Injection:
        budget = problem.budget
        ensemble, reach = focused(problem, self.surrogates, PLAIN)
        failing = ensemble.chances.T.gather(0, ensemble.clean.argmax(2)).mean(0)
        stakes = (failing - ensemble.chances.amin(1)).numpy()
        count = min(DIRECTIONS, budget.nodes)
        anchors, directions = _cover(reach, stakes, count, int(budget.even_degrees(len(reach.nodes)).sum()))

        # A fake node whose partners are of one class can push all the others.
        order = np.lexsort((commonest_classes(ensemble, reach)[anchors], directions))
        anchors, directions = anchors[order], directions[order]
        fakes = np.arange(len(anchors)) * min(budget.nodes, len(anchors)) // max(len(anchors), 1)

        rows = budget.domain.project(noisy_start(budget.domain, budget.nodes, rng))
        groups = torch.from_numpy(rng.permutation(ensemble.beliefs.shape[1]) % count)
        for direction in np.unique(directions):
            own = directions == direction
            part = problem.injection(rows, fakes[own], reach.nodes[anchors[own]])
            pushed = ensemble.push(part, _contrast(ensemble, groups == direction), PUSHING_STEPS)
            rows[fakes[own]] = pushed.injection.features[fakes[own]]
        return problem.injection(rows, fakes, reach.nodes[anchors])


def _cover(reach: Reach, stakes: Floats, directions: int, edges: int) -> tuple[Ints, Ints]:
    """Distinct anchors, each with a direction, by lazy greedy choice."""
    standing, ignored = stakes.copy(), np.full((len(stakes), directions), IGNORED)
    targets = np.split(reach.target, reach.by_anchor.pointers[1:-1])
    bounds = (1 - IGNORED) * np.bincount(reach.anchor, stakes[reach.target])
    queue = sorted(zip((-bounds).tolist(), range(len(bounds)), strict=True))
    chosen: list[tuple[int, int]] = []
    while queue and len(chosen) < edges:
        _, anchor = heapq.heappop(queue)
        near = targets[anchor]
        gains = standing[near] @ (1 - ignored[near])
        # Ties go to each direction in turn.
        direction = (int(np.roll(gains, -len(chosen)).argmax()) + len(chosen)) % directions
        if queue and gains[direction] < -queue[0][0]:
            heapq.heappush(queue, (-float(gains[direction]), anchor))
            continue
        standing[near] *= ignored[near, direction]
        ignored[near, direction] = IGNORED_AGAIN
        chosen.append((anchor, direction))
    anchors, taken = np.array(chosen, dtype=np.int64).reshape(-1, 2).T
    return anchors, taken


def _contrast(ensemble: Ensemble, group: Tensor) -> Tensor:
    """For each target: up at the classes of the group that would meet the goal, or at any that would."""
    wanted = torch.nn.functional.normalize((1 - ensemble.chances) * (group + OTHER_CLASSES), p=1)
    # Lowering the target's own class would be a part that all the directions share.
    return wanted - wanted.mean(1, keepdim=True)
