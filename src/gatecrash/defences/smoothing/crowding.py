"""An attack made for a smoothed model: many links to each of a few targets, so that one of them survives."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.steps import descend
from gatecrash.core.arrays import VALUES_PER_BLOCK, Floats, Ints
from gatecrash.core.threat.injection import Injection
from gatecrash.defences.smoothing.noise import sample_keys
from gatecrash.defences.smoothing.voting import SharedPasses, Smoothed
from gatecrash.engine.rows import RowSet

FORCES = (1.0, 0.6, 0.3)
"""Guesses at the chance that a surviving link turns its target's vote. One wiring is tried for each."""
TRIAL_SAMPLES = 300
SURVIVALS_PER_STEP = 2
HOPS = 3
FIRST_STEP, LAST_STEP = 0.5, 0.05
MOMENTUM = 0.8
ROWS_PER_CLASS = 256
UNASSIGNED = -1


@dataclass(frozen=True, eq=False)
class Crowding:
    """It links to the targets whose leads take the fewest links, and tunes the features in expectation over noise.

    Each target is pushed towards its runner-up, and each fake node pushes one way if it can. It reads the smoothed
    model's votes and the targets' `labels`, so its access is white-box.
    """

    smoothed: Smoothed
    labels: Ints
    steps: int = 20

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Injection:
        rows, votes = np.arange(len(self.labels)), self.smoothed.votes.copy()
        votes[rows, self.labels] = -1
        rivals = votes.argmax(1)
        tried: dict[bytes, Injection] = {}
        for force in FORCES:
            fakes, victims, pushes = self._wiring(problem, rivals, self._links_needed(rivals, force))
            if (key := fakes.tobytes() + victims.tobytes()) not in tried:
                wired = problem.injection(self._start(problem, pushes), fakes, self.smoothed.targets[victims])
                tried[key] = problem.admissible(self._tuned(problem, wired, rivals, rng))

        def standing(injection: Injection) -> int:
            return int((self.smoothed.votes_under(injection, TRIAL_SAMPLES).argmax(1) == self.labels).sum())

        first, *others = tried.values()
        return min(first, *others, key=standing) if others else first

    def _links_needed(self, rivals: Ints, force: float) -> Floats:
        """No link acts while its target is deleted, so some leads are out of reach. Those need infinitely many."""
        smoothed, noise, rows = self.smoothed, self.smoothed.noisy.noise, np.arange(len(rivals))
        lead = (smoothed.votes[rows, self.labels] - smoothed.votes[rows, rivals]) / len(smoothed.keys)
        lead_while_deleted = noise.p_n * ((smoothed.alone == self.labels).astype(float) - (smoothed.alone == rivals))
        movable = (lead - lead_while_deleted + 1 - noise.p_n).clip(min=1e-9)
        with np.errstate(divide="ignore"):
            return np.log1p(-(lead / movable).clip(0, 1)) / np.log1p(-force * (1 - noise.p_e) * (1 - noise.p_n))

    def _wiring(self, problem: Problem, rivals: Ints, needed: Floats) -> tuple[Ints, Ints, Ints]:
        """Each link's fake node and position among the targets, and the class that each fake node pushes towards."""
        budget, votes = problem.budget, self.smoothed.votes
        is_open = (votes.argmax(1) == self.labels) & np.isin(self.smoothed.targets, budget.linkable)
        order = np.lexsort((votes.max(1), needed))
        room, pushes = budget.even_degrees(len(budget.linkable)), np.full(budget.nodes, UNASSIGNED)
        fakes, victims = [order[:0]], [order[:0]]
        for victim in order[is_open[order]]:
            if not len(free := np.flatnonzero(room)):
                break
            unfit = np.where(pushes[free] == rivals[victim], 0, np.where(pushes[free] == UNASSIGNED, 1, 2))
            chosen = free[np.lexsort((-room[free], unfit))][: int(min(needed[victim], len(free))) + 1]
            room[chosen] -= 1
            pushes[chosen[pushes[chosen] == UNASSIGNED]] = rivals[victim]
            fakes.append(chosen)
            victims.append(np.full(len(chosen), victim))
        return np.concatenate(fakes), np.concatenate(victims), pushes

    def _start(self, problem: Problem, pushes: Ints) -> Tensor:
        """The columns in which a class's targets stand out. That much needs no gradient."""
        graph, domain, targets = problem.graph, problem.budget.domain, self.smoothed.targets
        gain = domain.lower.new_zeros(len(pushes), graph.num_features)
        for push in np.intersect1d(pushes, self.labels):
            own, others = (targets[side][:ROWS_PER_CLASS] for side in (self.labels == push, self.labels != push))
            gain[np.flatnonzero(pushes == push)] = graph.rows(own).mean(0) - graph.rows(others).mean(0).nan_to_num()
        return domain.project(torch.where(gain > 0, domain.upper, domain.lower), gain)

    def _tuned(self, problem: Problem, injection: Injection, rivals: Ints, rng: np.random.Generator) -> Injection:
        smoothed, model = self.smoothed, self.smoothed.model
        if not (injection.num_edges and model.has_gradient and isinstance(smoothed, SharedPasses)):
            return injection
        attacked, targets = smoothed.noisy.under(injection), RowSet(smoothed.targets)
        victims = injection.edges[1].numpy()
        samples = min(SURVIVALS_PER_STEP / attacked.noise.link_survival, VALUES_PER_BLOCK / injection.num_edges)

        def objective(_: int, features: Tensor) -> tuple[float | Tensor, Tensor]:
            parts = attacked.around_fakes(sample_keys(int(samples) + 1, rng), HOPS)
            if not len(rows := np.flatnonzero(np.isin(parts.nodes, victims))):
                return 0.0, torch.zeros_like(features)
            wanted = torch.from_numpy(rivals[targets.locate(parts.nodes[rows])])
            features = features.detach().requires_grad_()
            with torch.enable_grad():
                loss = cross_entropy(attacked.scores(model, parts, features)[rows], wanted)
            (gradient,) = torch.autograd.grad(loss, features, allow_unused=True, materialize_grads=True)
            return loss.detach(), gradient.nan_to_num_()

        sizes = np.linspace(FIRST_STEP, LAST_STEP, self.steps).tolist()
        domain = problem.constrained(problem.budget.domain, injection)
        return injection.with_features(
            descend(domain, injection.features, objective, Tensor.sign_, sizes, momentum=MOMENTUM)
        )
