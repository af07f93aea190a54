"""Edits to the fake nodes' rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.local.moves import Move, clone
from gatecrash.attacks.local.round import Round
from gatecrash.attacks.query import rows as made
from gatecrash.core.arrays import Ints
from gatecrash.engine.state.edits import Edits

STEP_SIZES = (0.01, 0.03, 0.1, 0.3, 1.0)
ROUNDS_PER_GRADIENT = 8


class RowMoves:
    """`gradient` gives that of a loss in the present rows, if the model has one."""

    def __init__(self, problem: Problem, gradient: Callable[[], Tensor] | None) -> None:
        self._problem, self._gradient, self._slopes, self._age = problem, gradient, torch.empty(0), 0
        self._by_type: dict[int, Problem] = {}

    @property
    def moves(self) -> dict[str, Move]:
        blind = {"clone": clone, "adopt a row": self._each(self._adopted), "change columns": self._each(self._changed)}
        return blind | ({} if self._gradient is None else {"follow the gradient": self._along_gradient})

    def _each(self, change: Callable[[Problem, Round, Ints], Tensor]) -> Move:
        """Of linked fake nodes, one type at a time."""

        def move(now: Round, count: int) -> Edits:
            ends, parts = now.links[:2, now.some_links(count, cheap=False)], []
            is_second = (ends[1] >= now.graph.num_nodes) & (now.rng.random(ends.shape[1]) < 0.5)
            actors = np.where(is_second, ends[1], ends[0])
            for kind, domain in now.freedoms.domains.items():
                fakes = actors[(actors >= now.graph.num_nodes) & (now.freedoms.kinds[actors] == kind)]
                if len(fakes := fakes - now.graph.num_nodes) and not domain.is_fixed:
                    if kind not in self._by_type:
                        self._by_type[kind] = self._problem.under(replace(self._problem.budget, domain=domain))
                    rows = change(self._by_type[kind], now, fakes)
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
            real = now.rng.choice(now.graph.nodes_of(int(kinds[fakes[0]])), len(fakes))
            donors = problem.budget.domain.nearest(now.graph.rows(real))
        return made.crossed(problem, rows[fakes], donors, now.rng) if now.rng.random() < 0.3 else donors

    def _changed(self, problem: Problem, now: Round, fakes: Ints) -> Tensor:
        return made.with_other_columns(problem, now.state.injection.features[fakes], now.rng)

    def _along_gradient(self, now: Round, count: int) -> Edits:
        """The gradient costs a whole pass, so it is taken only now and then, for all the edits since."""
        assert self._gradient is not None
        if not self._age % ROUNDS_PER_GRADIENT:
            self._slopes = self._gradient()
        self._age += 1
        return self._each(self._stepped)(now, count)

    def _stepped(self, problem: Problem, now: Round, fakes: Ints) -> Tensor:
        """A step of any size, in anything from the steepest column to all of them."""
        domain, rows, rng = problem.budget.domain, now.state.injection.features[fakes], now.rng
        gain = -self._slopes[fakes] * domain.width
        room = torch.where(gain > 0, domain.upper - rows, rows - domain.lower) / domain.width.clamp(min=1e-12)
        worth = gain.abs() * room
        shares, sizes = torch.from_numpy(np.stack([rng.random(len(rows)), rng.choice(STEP_SIZES, len(rows))])).to(rows)
        is_moved = worth >= shares[:, None] * worth.amax(1, keepdim=True)
        sizes = sizes.fill_(1) if domain.has_choices and rng.random() < 0.7 else sizes
        return domain.project(domain.clamp_(rows + is_moved * sizes[:, None] * domain.width * gain.sign()), gain)
