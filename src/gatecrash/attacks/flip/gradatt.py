"""GradAtt of Chen et al. 2020, "Adversarial Attacks on Graphs by Adding Fake Nodes"."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.flip import moves
from gatecrash.attacks.flip.candidates import shortlist
from gatecrash.attacks.flip.problem import FlipProblem, Pairs
from gatecrash.core.arrays import Bools, Ints
from gatecrash.core.errors import InputError, require_count
from gatecrash.core.runtime.progress import track
from gatecrash.engine import Batch
from gatecrash.engine.batch import NO_PARTNER
from gatecrash.engine.rows import RowSet


@dataclass(frozen=True)
class GradAtt:
    """Links each fake node to the target, then greedily adds the edge whose gradient most lowers the loss.

    The loss is the cross-entropy towards the wanted class (Eq. 6), and degrees are part of its gradient. The
    attack stops at its first success.

    Args:
        feature_steps: Steps that design the features after each edge, if the domain allows any.
        shared_budget: Eq. 1's budget, in which a non-zero feature costs as much as an edge. Rows start at zero,
            and each step adds an edge or sets one feature, whichever has the better gradient.
    """

    feature_steps: int = 12
    shared_budget: bool = False
    accesses: ClassVar = ("white-box", "transfer")

    def __post_init__(self) -> None:
        require_count("feature_steps", self.feature_steps)

    def __call__(self, problem: FlipProblem, rng: np.random.Generator) -> list[Batch]:
        if self.shared_budget and not problem.budget.domain.allows(torch.zeros_like(problem.graph.x[:1])):
            raise InputError("A shared budget starts from rows of zeros, which this feature domain does not allow.")
        return [self._attack(problem, pairs, rng) for pairs in track(list(problem.groups()), "Flipping")]

    def _attack(self, problem: FlipProblem, pairs: Pairs, rng: np.random.Generator) -> Batch:
        fakes, index = problem.budget.nodes, np.arange(len(pairs))
        batch = moves.with_noisy_features(problem, pairs, rng)
        batch.partners[:, :fakes] = moves.entry_points(problem, pairs.nodes)[:, None]
        if self.shared_budget:
            batch.features.zero_()
        else:
            moves.tune_features(problem, batch, index, pairs, self.feature_steps, first_size=1.0)

        candidates = shortlist(problem, batch, pairs, rng)
        for place in range(fakes, batch.partners.shape[1]):
            index = moves.still_open(problem, batch, index, pairs)
            if not len(index):
                break
            links, slopes = _steepest_links(problem, batch.select(index), pairs[index], place, candidates)
            if self.shared_budget and not problem.budget.domain.is_fixed:
                links[_set_steeper_features(problem, batch, index, pairs[index], slopes)] = NO_PARTNER
            moves.set_links(problem, batch, index, place, links)
            if not self.shared_budget:
                moves.tune_features(problem, batch, index, pairs[index], self.feature_steps, first_size=0.3)
        return batch


def _steepest_links(
    problem: FlipProblem, batch: Batch, pairs: Pairs, place: int, candidates: RowSet
) -> tuple[Ints, Tensor]:
    table = problem.engine.link_gradient_apart(batch, lambda z: pairs.cross_entropy(z).sum())(candidates.rows)
    table = table.masked_fill_(torch.from_numpy(moves.closed_links(problem, batch, candidates)), torch.inf).flatten(1)
    if problem.engine.link_proposals == 1:
        slopes, entries = table.min(1)
        return moves.links_at(problem, entries.masked_fill(slopes.isinf(), NO_PARTNER).numpy(), candidates), slopes
    slopes, entries = table.topk(min(problem.engine.link_proposals, table.shape[1]), largest=False)
    links = moves.links_at(problem, entries.numpy(), candidates)
    return moves.best_of(problem, batch, pairs, place, links, slopes.isfinite().numpy()), slopes[:, 0]


def _set_steeper_features(problem: FlipProblem, batch: Batch, index: Ints, pairs: Pairs, slopes: Tensor) -> Bools:
    """Set one more feature to its bound in the injections where that beats the best link, and say which."""
    domain, part = problem.budget.domain, batch.select(index).compact()
    _, gradient = moves.feature_gradient(problem, part, pairs.cross_entropy)
    bounds = torch.where(gradient < 0, domain.upper, domain.lower)
    changes, entries = (gradient * bounds * (part.features == 0)).view(len(index), -1).min(1, keepdim=True)
    rows = part.features.view(len(index), -1).scatter(1, entries, bounds.view(len(index), -1).gather(1, entries))
    rows = rows.view(len(index), part.num_fakes, -1)
    valid = domain.allows(rows.flatten(0, 1)).view(len(index), -1).all(1)
    better = (valid & (changes[:, 0] < slopes.clamp(max=0))).numpy()
    batch.features[batch.feature_rows[index[better]].ravel()] = rows[better].flatten(0, 1)
    return better
