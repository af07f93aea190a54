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
from gatecrash.engine.state.edits import Edits

STEP_SIZES = (0.01, 0.03, 0.1, 0.3, 1.0)
TUNING_STEPS = 8


class RowMoves:
    def __init__(self, problem: Problem, slopes: Slopes) -> None:
        self._slopes, self._under = slopes, cache(partial(_of_type, problem))

    @property
    def moves(self) -> list[Move]:
        return [clone, *map(self._each, (self._adopted, self._changed, self._stepped)), self._retuned]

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
            return Edits.joined([Edits.of(0), *parts])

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

    def _retuned(self, now: Round, _: int) -> Edits:
        """Several steps on all rows, which are offered one by one and together. They must be of one type."""
        injection, kinds = now.state.injection, np.unique(now.freedoms.kinds[now.graph.num_nodes :])
        if len(kinds) > 1 or now.freedoms.domains[kind := int(kinds[0])].is_fixed or not injection.num_edges:
            return Edits.of(0)
        guides = self._slopes.guides
        guides = replace(guides, problem=self._under(kind), manner=guides.manner.paced(now.rng.choice(STEP_SIZES)))
        now.state.work += (TUNING_STEPS + 2) * self._slopes.work
        rows = guides.tune(injection, self._slopes.loss, TUNING_STEPS, 0.5).injection.features
        fakes = np.flatnonzero((rows != injection.features).any(1))
        edit, fakes = np.append(np.arange(len(fakes)), 0 * fakes + len(fakes)), np.tile(fakes, 2)
        return Edits.of(edit.max(initial=-1) + 1, changed=[edit, fakes], rows=rows[fakes])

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
