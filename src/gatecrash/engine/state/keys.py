"""Sets of rows under many edits at once. Node i under edit e has the key e·size + i."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gatecrash.core.arrays import Ints, distinct
from gatecrash.engine.rows import RowSet

WORK_PER_CALL, WORK_PER_KEY, WORK_PER_EDGE = 12_000, 40, 40
"""Work is counted in numbers written, and these take about as long as so many."""
MOST_SLOTS, MARKING_PAYS_UP_TO = 2**25, 16


class Slots:
    """One table in which any set of keys can be looked up. It is never cleared, since each answer is checked."""

    def __init__(self, size: int) -> None:
        self.size, self._table, self._held = size, np.zeros(0, dtype=np.int32), np.empty(0, dtype=np.int64)

    def locate(self, held: Ints, keys: Ints, are_held: bool) -> Ints:
        if not (len(held) and len(keys)) or held[-1] >= MOST_SLOTS:
            return RowSet(held).locate(keys)
        if held is not self._held:
            if held[-1] >= len(self._table):
                self._table = np.zeros(2 * held[-1] + 1, dtype=np.int32)
            self._table[held], self._held = np.arange(len(held), dtype=np.int32), held
        positions = self._table.take(keys, mode="clip").astype(np.int64)
        if not are_held:
            positions[held.take(positions, mode="clip") != keys] = -1
        return positions


class Keys:
    """They are distinct and sorted."""

    def __init__(self, rows: Ints, slots: Slots) -> None:
        self.rows, self._slots = rows, slots

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of(cls, parts: Sequence[Ints], slots: Slots) -> Keys:
        """Many keys in a short range are marked, which is faster than sorting them."""
        count, stop = sum(map(len, parts)), max(part.max(initial=0) for part in parts) + 1
        if stop > MARKING_PAYS_UP_TO * count:
            return cls(distinct(np.concatenate(parts)), slots)
        is_held = np.zeros(stop, dtype=bool)
        for part in parts:
            is_held[part] = True
        return cls(np.flatnonzero(is_held), slots)

    def locate(self, keys: Ints, are_held: bool = False) -> Ints:
        """Each one's position here, or -1."""
        return self._slots.locate(self.rows, keys, are_held)

    @cached_property
    def edit(self) -> Ints:
        return self.rows // self._slots.size

    @cached_property
    def node(self) -> Ints:
        return self.rows - self.edit * self._slots.size
