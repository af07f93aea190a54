"""Gradients that propose edits where blind ones are slow."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.ensemble import Ensemble, RowLoss
from gatecrash.attacks.local.freedoms import Linking
from gatecrash.attacks.local.moves import with_links
from gatecrash.attacks.local.round import UNVALUED, Round
from gatecrash.attacks.margins import FAR, Margins
from gatecrash.core.arrays import Floats, Ints
from gatecrash.core.runtime.devices import mirrored
from gatecrash.engine.state.base import State, work_of_a_pass
from gatecrash.engine.state.edits import NO_EDITS, Edits

NEAR_ENOUGH, NOISE = 0.05, 0.2
WORK_PER_SLOPE, WORK_PER_CHECK = 50, 30_000
PASSES_BETWEEN, PASSES_PER_LINK_GRADIENT = 12, 3
MOST_ACTORS, PARTNERS_PER_EDIT, LEAST_PARTNERS, MOST_PARTNERS = 16, 24, 1024, 8192
MOST_FILLING, MOST_FILLED, MOST_SWAPPED = 256, 0.25, 0.1


class Slopes:
    """Each costs a whole pass of every guide, so it serves for all the edits of several rounds."""

    def __init__(self, guides: Ensemble, state: State) -> None:
        self.guides, self._state = guides, state
        self.work = sum(map(work_of_a_pass, guides.engines))
        self.loss = guides.loss(guides.last_temperature) if guides.problem.access == "transfer" else _way_left(guides)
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
        spare = now.freedoms.budget.edges - now.links.shape[1]
        return self._in_place_of(now, now.links[4, :0], max(int(MOST_FILLED * spare * now.rng.uniform(0.3, 1)), 1))

    def swap(self, now: Round, _: int) -> Edits:
        """Some cheap links give way to the steepest, all at once."""
        places = np.unique(now.some_links(int((1 + MOST_SWAPPED * now.links.shape[1]) ** now.rng.random())))
        return self._in_place_of(now, places, len(places)) if len(places) else NO_EDITS

    def _in_place_of(self, now: Round, places: Ints, count: int) -> Edits:
        self._kept.clear()
        linking, actors, partners, table = self._table(now, min(2 * count, MOST_FILLING), PARTNERS_PER_EDIT * count)
        rows = now.rng.permutation(len(actors))
        columns = np.argsort(table[rows], axis=1)[:, : -(-2 * count // len(actors))].T.ravel()
        rows = np.resize(rows, len(columns))
        steep = np.flatnonzero(table[rows, columns] < 0)
        links = _links(linking, actors[rows[steep]], partners[columns[steep]])
        links = links[:, now.tally.fitting(now.links[:4, places], links[:4])[:count]]
        now.state.work += WORK_PER_CHECK * len(steep)
        return with_links(now, 1, (0 * places, places), np.zeros(links.shape[1], dtype=np.int64), links)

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


def _way_left(guides: Ensemble) -> RowLoss:
    """The logarithm of each standing target's margin, so that a far one still pulls. A fallen one's levels off."""
    margins, units = Margins.of(guides.beliefs, guides.problem.aim), (NEAR_ENOUGH * guides.units).tolist()
    constants = mirrored(torch.from_numpy(margins.wins), torch.from_numpy(margins.stakes).to(guides.units))

    def loss(scores: Tensor, model: int, rows: Tensor | slice) -> Tensor:
        wins, stakes = (each[rows] for each in constants(scores.device))
        leads = (scores.masked_fill(wins, -FAR).amax(1) - scores.masked_fill(~wins, -FAR).amax(1)) / units[model]
        return (stakes * torch.where(leads > 0, leads.clamp(min=0).log1p(), leads / (1 + leads.abs()))).sum()

    return loss


def _links(linking: Linking, actors: Ints, partners: Ints) -> Ints:
    return np.vstack([actors, partners, *(np.full(len(actors), each) for each in (*linking.link, UNVALUED))])
