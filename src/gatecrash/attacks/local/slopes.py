"""Gradients that propose edits where blind ones are slow."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.ensemble import Ensemble
from gatecrash.attacks.local.freedoms import Linking
from gatecrash.attacks.local.moves import with_links
from gatecrash.attacks.local.round import UNVALUED, Round
from gatecrash.core.arrays import Floats, Ints
from gatecrash.engine.state.base import State, work_of_a_pass
from gatecrash.engine.state.edits import Edits

TEMPERATURE, NOISE = 0.15, 0.2
WORK_PER_SLOPE, WORK_PER_CHECK = 50, 30_000
PASSES_BETWEEN, PASSES_PER_LINK_GRADIENT = 12, 3
MOST_ACTORS, PARTNERS_PER_EDIT, LEAST_PARTNERS, MOST_PARTNERS = 16, 24, 1024, 8192
LEAST_FILLED, MOST_FILLING = 8, 256


class Slopes:
    """Each costs a whole pass of every guide, so it serves for all the edits of several rounds."""

    def __init__(self, guides: Ensemble, state: State) -> None:
        self.guides, self._state = guides, state
        self.work = sum(map(work_of_a_pass, guides.engines))
        self.loss = guides.loss(max(TEMPERATURE, guides.last_temperature))
        self._kept: dict[Hashable, tuple[float, Any]] = {}

    def of_rows(self) -> Tensor:
        def gradient() -> Tensor:
            injection, parts = self._state.injection, []
            for model, engine in enumerate(self.guides.engines):
                wired = engine.wire(injection)
                parts.append(wired.gradient(injection.features, partial(self.loss, model=model, rows=wired.reached))[1])
            return torch.stack(parts).sum(0).nan_to_num()

        rows: Tensor = self._recent(None, 2 * self.work, gradient)
        return rows

    def add_steepest(self, now: Round, count: int) -> Edits:
        """The best actor for each of the best partners or, since they may all want one, each controlled node's best."""
        linking, actors, partners, table = self._table(now, MOST_ACTORS, PARTNERS_PER_EDIT * count)
        if now.rng.random() < 0.5 and len(now.freedoms.budget.controlled):
            rows = now.rng.permutation(len(actors))[:count]
            links = _links(linking, actors[rows], partners[table.argmin(1)[rows]])
        else:
            columns = np.argsort(table.min(0))[:count]
            links = _links(linking, actors[table.argmin(0)[columns]], partners[columns])
        return with_links(now, links.shape[1], None, np.arange(links.shape[1]), links)

    def fill(self, now: Round, _: int) -> Edits:
        """Many of the steepest links at once, since spare edges would take long to spend one by one."""
        if (spare := now.freedoms.budget.edges - now.links.shape[1]) < LEAST_FILLED:
            return Edits.of(0)
        count = int(LEAST_FILLED * (spare / LEAST_FILLED) ** now.rng.random())
        linking, actors, partners, table = self._table(now, min(count, MOST_FILLING), PARTNERS_PER_EDIT * count)
        columns = np.argsort(table, axis=1)[:, : -(-count // len(actors))]
        rows = np.arange(len(actors)).repeat(columns.shape[1])
        steep = np.flatnonzero(table[rows, columns.ravel()] < 0)[:count]
        links = _links(linking, actors[rows[steep]], partners[columns.ravel()[steep]])
        links = links[:, now.tally.fitting(links[:4])]
        now.state.work += WORK_PER_CHECK * count
        return with_links(now, 1, None, np.zeros(links.shape[1], dtype=np.int64), links)

    def _table(self, now: Round, rows: int, columns: int) -> tuple[Linking, Ints, Ints, Floats]:
        """The slopes of one type of link, from some actors to partners that are drawn near the targets and anywhere."""
        linking = now.freedoms.linkings[now.rng.integers(len(now.freedoms.linkings))]
        slopes = self._recent(linking.link, PASSES_PER_LINK_GRADIENT * self.work, partial(self._of_links, linking))
        actors, size = np.unique(now.actors(linking, rows)), int(np.clip(columns, LEAST_PARTNERS, MOST_PARTNERS)) // 2
        partners = np.unique(np.append(now.near(linking, size), now.anywhere(linking, size)))
        table = torch.stack([slope(actors[:, None], partners[None]) for slope in slopes]).sum(0).numpy()
        now.state.work += table.size * len(slopes) * WORK_PER_SLOPE
        return linking, actors, partners, table * now.rng.lognormal(0, NOISE, len(partners))

    def _of_links(self, linking: Linking) -> list[Any]:
        losses = (partial(self.loss, model=model, rows=slice(None)) for model in range(len(self.guides.engines)))
        engines = [each.linking(linking.link) if each.graph.has_schema else each for each in self.guides.engines]
        return [engine.link_gradient(self._state.injection, loss) for engine, loss in zip(engines, losses, strict=True)]

    def _recent(self, key: Hashable, work: float, make: Callable[[], Any]) -> Any:
        if key not in self._kept or self._state.work > self._kept[key][0]:
            self._state.work += work
            self._kept[key] = self._state.work + PASSES_BETWEEN * work, make()
        return self._kept[key][1]


def _links(linking: Linking, actors: Ints, partners: Ints) -> Ints:
    return np.vstack([actors, partners, *(np.full(len(actors), each) for each in (*linking.link, UNVALUED))])
