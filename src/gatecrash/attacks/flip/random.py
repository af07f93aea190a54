"""Random-A and Random-T of Chen et al. 2020."""

from dataclasses import dataclass

import numpy as np

from gatecrash.attacks.flip.candidates import sampled
from gatecrash.attacks.flip.moves import closed_links, draw, entry_points, links_at, still_open
from gatecrash.attacks.flip.problem import FlipProblem, Pairs
from gatecrash.engine import Batch


@dataclass(frozen=True)
class RandomFlip:
    """Links each fake node to the target, then to random partners in turn, until the target flips.

    Args:
        from_class: Partners, and the fake rows too, come from the wanted class. Otherwise partners come from
            all nodes, and rows are random.
    """

    from_class: bool = False

    def __call__(self, problem: FlipProblem, rng: np.random.Generator) -> list[Batch]:
        return [self._attack(problem, pairs, rng) for pairs in problem.groups()]

    def _attack(self, problem: FlipProblem, pairs: Pairs, rng: np.random.Generator) -> Batch:
        fakes, domain = problem.budget.nodes, problem.budget.domain
        wanted = pairs.towards(problem.clean[pairs.nodes]).to
        candidates = sampled(problem, wanted if self.from_class else None, rng)
        pool = (problem.classes[candidates.rows] == wanted[:, None]) | (not self.from_class)
        if self.from_class:
            models = candidates.rows[draw(np.repeat(pool, fakes, axis=0), rng).clip(min=0)]
            batch = problem.unlinked(pairs, domain.project(domain.clamp_(problem.graph.rows(models))))
        else:
            batch = problem.unlinked(pairs, domain.sample(len(pairs) * fakes, rng))

        batch.partners[:, :fakes] = entry_points(problem, pairs.nodes)[:, None]
        index = np.arange(len(pairs))
        for place in range(fakes, batch.partners.shape[1]):
            index = still_open(problem, batch, index, pairs)
            closed = closed_links(problem, batch.select(index), candidates)[:, place % fakes]
            batch.partners[index, place] = links_at(problem, draw(pool[index] & ~closed, rng), candidates)
        return batch
