"""Chooses which of a round's edits to make together. Their effects are taken to add up, which a commit checks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gatecrash.attacks.local.freedoms import Link, Tally
from gatecrash.attacks.local.objective import Objective
from gatecrash.core.arrays import Floats, Ints, group_pointers, stable_order
from gatecrash.engine.state.edits import Edits, Moved

MOST_LOOKED_AT = 150


class Parts(NamedTuple):
    """The places of the links that an edit drops, those links, those it adds, and the nodes whose rows change."""

    places: list[int]
    dropped: list[Link]
    added: list[Link]
    rows: set[int]


class Step(NamedTuple):
    """Edits that are made all or none, as one that adds links is with those that make room for it."""

    edits: list[int]
    gain: float


class Selection:
    """`gains` say how far each edit alone lowers the loss, and `sizes` how many more links it leaves."""

    def __init__(
        self, objective: Objective, scores: Floats, edits: Edits, moved: Moved, links: Ints, first: int
    ) -> None:
        self._objective, self._links, self._first = objective, links, first
        self._scores, self._losses, self._targets = scores.copy(), objective.losses(scores), moved.target
        after = objective.scaled(moved.scores, moved.target)
        self._shifts, self._pointers = after - scores[moved.target], group_pointers(moved.edit, edits.count).tolist()
        saved = self._losses[moved.target] - objective.losses(after, moved.target)
        self.gains = np.bincount(moved.edit, saved, edits.count).astype(float)
        added, dropped = (np.bincount(part[0], minlength=edits.count) for part in (edits.added, edits.dropped))
        self.sizes = added - dropped
        self._by_edit = [
            (part[1:, stable_order(part[0])].T, group_pointers(part[0], edits.count).tolist())
            for part in (edits.dropped, edits.added, edits.changed)
        ]
        self._dropped, self._linked, self._rewritten = set[int](), set[int](), set[int]()

    def steps(self, tally: Tally, spare: int, temperature: float, rng: np.random.Generator) -> Iterator[Step]:
        """By Metropolis' rule, the most promising first. To add links, an edit takes the cheapest drops it needs."""
        self._tally, luck = tally, temperature * rng.exponential(size=len(self.gains))
        worth = (self.gains + luck) / np.abs(self.sizes).clip(1)
        drops = (order := np.argsort(worth))[self.sizes[order] < 0].tolist()
        price = max(-worth[drops[-1]], 0) if drops and not spare else 0
        is_hopeful = (worth > price * (self.sizes > 0)) & (self.gains != 0) & ((self.sizes >= 0) | (self.gains > 0))
        hopeful = np.flatnonzero(is_hopeful)
        for edit in hopeful[np.argsort(-worth[hopeful])][:MOST_LOOKED_AT].tolist():
            if (gain := self._gain(edit)) + luck[edit] <= 0 or (parts := self._taken(edit)) is None:
                continue
            taken, room, total = [(edit, parts)], spare - int(self.sizes[edit]), gain
            while room < 0 and drops and total + luck[edit] + self.gains[drops[-1]] > 0:
                gain = self._gain(other := drops.pop())
                if (parts := self._taken(other)) is not None:
                    taken.append((other, parts))
                    room, total = room - int(self.sizes[other]), total + gain
            if room >= 0 and total + luck[edit] > 0:
                spare = room
                yield Step([each for each, _ in taken], total)
            else:
                for each, parts in reversed(taken):
                    self._undo(each, parts)

    def _span(self, edit: int) -> tuple[Ints, Floats]:
        span = slice(*self._pointers[edit : edit + 2])
        return self._targets[span], self._shifts[span]

    def _gain(self, edit: int) -> float:
        """After the edits that are taken so far."""
        targets, shifts = self._span(edit)
        return float((self._losses[targets] - self._objective.losses(self._scores[targets] + shifts, targets)).sum())

    def _taken(self, edit: int) -> Parts | None:
        """None if it clashes with one that is taken. A link's effect was scored under its node's present row."""
        places, added, fakes = (rows[slice(*pointers[edit : edit + 2])].tolist() for rows, pointers in self._by_edit)
        places, rows = [place for (place,) in places], {self._first + fake for (fake,) in fakes}
        parts = Parts(places, self._links[:, places].T.tolist(), added, rows)
        ends = {end for link in (*parts.dropped, *added) for end in link[:2]} | rows
        if self._dropped.intersection(places) or ends & self._rewritten or rows & self._linked:
            return None
        if not self._tally.take(parts.dropped, added):
            return None
        self._dropped.update(places)
        self._linked |= ends
        self._rewritten |= rows
        self._shift(edit, 1)
        return parts

    def _undo(self, edit: int, parts: Parts) -> None:
        self._tally.undo(parts.dropped, parts.added)
        self._dropped.difference_update(parts.places)
        self._rewritten -= parts.rows
        self._shift(edit, -1)

    def _shift(self, edit: int, sign: int) -> None:
        targets, shifts = self._span(edit)
        self._scores[targets] += sign * shifts
        self._losses[targets] = self._objective.losses(self._scores[targets], targets)
