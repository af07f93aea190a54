"""The move of the local search: take one link out, and put the best of several proposals in its place."""

import numpy as np
import torch

from gatecrash.attacks.flip import moves
from gatecrash.attacks.flip.candidates import rings
from gatecrash.attacks.flip.problem import FlipProblem, Pairs
from gatecrash.core.arrays import Bools, Ints
from gatecrash.engine import Batch
from gatecrash.engine.batch import NO_PARTNER
from gatecrash.engine.rows import RowSet

RETUNING_STEPS = 5
STEADY_LINKS = 8


class Sweeper:
    """Gradients propose links, and the model scores each one exactly."""

    def __init__(
        self, problem: FlipProblem, pairs: Pairs, candidates: RowSet, proposals: int, rng: np.random.Generator
    ) -> None:
        self._problem = problem
        self._pairs = pairs
        self._proposals = proposals
        self._rng = rng
        self.candidates = candidates
        self.near = np.stack([_within_two_hops(problem, node, candidates) for node in pairs.nodes])

    def sweep(self, batch: Batch, index: Ints, aims: Pairs, places: Ints, first: Ints | None = None) -> Ints:
        """Revisit each injection's first `places` links, stopping at a win. Gives the injections worth another go.

        With `first`, this builds the injections instead: it fills every place from there on, even at a loss.
        """
        changed = np.zeros(len(batch), dtype=bool)
        for place in range(int(places[index].max(initial=0))):
            is_due = place < places[index] if first is None else (first[index] <= place) & (place < places[index])
            due = index[is_due]
            if not len(due):
                continue
            moved = due[self._relink(batch, due, aims[due], place, may_stay_empty=first is None)]
            changed[moved] = True
            moves.tune_features(self._problem, batch, moved, aims[moved], RETUNING_STEPS, first_size=0.3)
            index = np.setdiff1d(index, np.setdiff1d(moved, moves.still_open(self._problem, batch, moved, self._pairs)))
        return index[changed[index]]

    def draw_near(self, index: Ints) -> Ints:
        """A random linkable node within two hops of each target, as its position among the candidates, or -1."""
        return moves.draw(self.near[index], self._rng)

    def _relink(self, batch: Batch, index: Ints, aims: Pairs, place: int, may_stay_empty: bool) -> Bools:
        problem, candidates, real = self._problem, self.candidates, len(self.candidates)
        part = batch.select(index)
        column = candidates.locate(part.partners[:, place].clip(min=0))
        held = np.where(part.partners[:, place] < 0, NO_PARTNER, part.fakes[:, place] * real + column)
        part.partners[:, place] = NO_PARTNER
        closed = moves.closed_links(problem, part, candidates)
        table = problem.engine.link_gradient_apart(part, lambda scores: aims.gap(scores).sum())(candidates.rows)
        table.masked_fill_(torch.from_numpy(closed), torch.inf)

        # A link near the target also changes degrees there, by more than a slope can tell, so near ones get their
        # own places among the proposals.
        near = table.masked_fill(torch.from_numpy(~self.near[index])[:, None], torch.inf)
        # Beside few other links, a new one is a large change, and its slope says less. So more are scored.
        widening = max(STEADY_LINKS / (part.num_edges.mean() + 1), 1)
        count = min(round(self._proposals * widening), real)
        tops = [slopes.flatten(1).topk(count, largest=False).indices.numpy() for slopes in (table, near)]
        fake_starts = np.arange(part.num_fakes) * real
        drawn = np.column_stack([self.draw_near(index).clip(min=0), self._rng.integers(real, size=(len(index), 2))])
        anyone = self._rng.choice(fake_starts, drawn.shape) + drawn
        direct = fake_starts + candidates.locate(part.targets)[:, None]
        links = np.column_stack([held, np.full_like(held, NO_PARTNER), direct, anyone, *tops])

        valid = np.where(links < 0, may_stay_empty, ~np.take_along_axis(closed.reshape(len(index), -1), links, 1))
        valid &= ~np.tril(links[:, :, None] == links[:, None], -1).any(2)
        best = moves.best_of(problem, part, aims, place, moves.links_at(problem, links, candidates), valid)
        moves.set_links(problem, batch, index, place, best)
        return best != moves.links_at(problem, held, candidates)


def _within_two_hops(problem: FlipProblem, node: int, candidates: RowSet) -> Bools:
    near = np.isin(candidates.rows, np.concatenate(rings(problem.graph, node)))
    return near & problem.may_link(np.array(node), candidates.rows)
