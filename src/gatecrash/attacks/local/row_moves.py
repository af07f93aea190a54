"""Edits to the fake nodes' rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.local import rows as made
from gatecrash.attacks.local.moves import Move, clone
from gatecrash.attacks.local.round import Round
from gatecrash.attacks.local.slopes import Slopes
from gatecrash.core.arrays import Ints
from gatecrash.engine.state.edits import NO_EDITS, Edits

STEP_SIZES = (0.01, 0.03, 0.1, 0.3, 1.0)
TUNING_STEPS, PASSES_PER_TUNING = 16, 9


class RowMoves:
    def __init__(self, problem: Problem, slopes: Slopes) -> None:
        self._slopes, self._under = slopes, cache(partial(_of_type, problem))

    @property
    def moves(self) -> list[Move]:
        """A link may pay only once its node's row is tuned to it, so some changes of wiring come with new rows."""
        wirings = [self._slopes.swap] * self._slopes.guides.affords_link_gradient
        tunings = (partial(self.retuned, move) for move in (lambda *_: Edits.of(1), *wirings))
        return [clone, *map(self._each, (self._adopted, self._changed, self._stepped)), *tunings]

    def _each(self, change: Callable[[Problem, Round, Ints], Tensor]) -> Move:
        """Of linked fake nodes, one type at a time."""

        def move(now: Round, count: int) -> Edits:
            ends, parts = now.links[:2, now.some_links(count, cheap=False)], []
            is_second = (ends[1] >= now.graph.num_nodes) & (now.rng.random(ends.shape[1]) < 0.5)
            actors = np.where(is_second, ends[1], ends[0])
            for kind, domain in now.freedoms.domains.items():
                fakes = actors[(actors >= now.graph.num_nodes) & (now.freedoms.kinds[actors] == kind)]
                if len(fakes := fakes - now.graph.num_nodes) and not domain.is_fixed:
                    rows = change(self._under(kind), now, fakes)
                    is_new = (rows != now.state.injection.features[fakes]).any(1).numpy()
                    changed = [np.arange(is_new.sum()), fakes[is_new]]
                    parts.append(Edits.of(len(changed[0]), changed=changed, rows=rows[is_new]))
            return Edits.joined([NO_EDITS, *parts])

        return move

    def _adopted(self, problem: Problem, now: Round, fakes: Ints) -> Tensor:
        """Another fake node's row or a real one, as a whole or in part."""
        rows, kinds = now.state.injection.features, now.freedoms.kinds[now.graph.num_nodes :]
        donors = rows[now.rng.choice(np.flatnonzero(kinds == kinds[fakes[0]]), len(fakes))]
        if now.rng.random() < 0.3:
            donors = made.real_rows(problem, len(fakes), now.rng)
        return made.crossed(problem, rows[fakes], donors, now.rng) if now.rng.random() < 0.3 else donors

    def _changed(self, problem: Problem, now: Round, fakes: Ints) -> Tensor:
        return made.with_other_columns(problem, now.state.injection.features[fakes], now.rng)

    def retuned(self, move: Move, now: Round, _: int) -> Edits:
        """One edit, after which all rows take several steps. If they are of several types, they stay."""
        kinds, guides = np.unique(now.freedoms.kinds[now.graph.num_nodes :]).tolist(), self._slopes.guides
        wired = (edit := move(now, 1)).applied(now.state.injection, now.graph)
        if len(kinds) != 1 or now.freedoms.domains[kinds[0]].is_fixed or not (edit.count and wired.num_edges):
            return edit
        guides = replace(guides, problem=self._under(kinds[0]), manner=guides.manner.paced(now.rng.choice(STEP_SIZES)))
        now.state.work += PASSES_PER_TUNING * self._slopes.work
        rows = guides.tune(wired, self._slopes.loss, TUNING_STEPS, 0.5).injection.features
        fakes = np.flatnonzero((rows != wired.features).any(1))
        together = replace(edit, changed=np.stack([0 * fakes, fakes]), rows=rows[fakes] if len(fakes) else None)
        if edit.added.size:
            return together
        return Edits.joined([together, Edits.of(len(fakes), changed=[np.arange(len(fakes)), fakes], rows=rows[fakes])])

    def _stepped(self, problem: Problem, now: Round, fakes: Ints) -> Tensor:
        """A step of any size, in anything from the steepest column to all of them."""
        domain, rows, rng = problem.budget.domain, now.state.injection.features[fakes], now.rng
        gain = -self._slopes.of_rows()[fakes] * domain.width
        room = torch.where(gain > 0, domain.upper - rows, rows - domain.lower) / domain.width.clamp(min=1e-12)
        worth = gain.abs() * room
        shares, sizes = torch.from_numpy(np.stack([rng.random(len(rows)), rng.choice(STEP_SIZES, len(rows))])).to(rows)
        is_moved = worth >= shares[:, None] * worth.amax(1, keepdim=True)
        sizes = sizes.fill_(1) if domain.has_choices and rng.random() < 0.7 else sizes
        return domain.project(domain.clamp_(rows + is_moved * sizes[:, None] * domain.width * gain.sign()), gain)


def _of_type(problem: Problem, kind: int) -> Problem:
    """With the rows of that type of fake node."""
    if (shapes := problem.budget.shapes) is None:
        return problem
    return problem.under(replace(problem.budget, domain=shapes.fakes[kind].domain, rows=shapes.fakes[kind].rows))
