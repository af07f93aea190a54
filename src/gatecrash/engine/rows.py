"""Sets of rows, and values that differ from a cache in a few rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints, distinct

# A lookup table beats binary search until it is about this many times longer than the work it serves.
TABLE_PAYS_UP_TO = 32


@dataclass(frozen=True, eq=False)
class RowSet:
    """Distinct row numbers, sorted."""

    rows: Ints

    @classmethod
    def of(cls, *parts: Ints) -> RowSet:
        return cls(distinct(np.concatenate([part.ravel() for part in parts])))

    def __len__(self) -> int:
        return len(self.rows)

    def locate(self, rows: Ints) -> Ints:
        """Each row's position in the set, or -1."""
        if not len(self):
            return np.full(rows.shape, -1)
        if self.rows[-1] <= TABLE_PAYS_UP_TO * (rows.size + len(self)):
            return self._table.take(rows, mode="clip")
        positions = np.searchsorted(self.rows, rows)
        return np.where(self.rows.take(positions, mode="clip") == rows, positions, -1)

    def among(self, rows: Ints) -> Ints:
        """Those of the rows that are in the set."""
        return rows[self.locate(rows) >= 0]

    @cached_property
    def _table(self) -> Ints:
        table = np.full(self.rows[-1] + 2, -1)
        table[self.rows] = np.arange(len(self))
        return table


NO_ROWS = RowSet(np.empty(0, dtype=np.int64))


@dataclass(frozen=True, eq=False)
class Changes:
    """New values for some rows."""

    rows: RowSet
    values: Tensor

    def or_zero(self, rows: Ints) -> Tensor:
        if not len(self.rows):
            return self.values.new_zeros(*rows.shape, *self.values.shape[1:])
        positions = self.rows.locate(rows)
        found = take(self.values, positions.clip(min=0))
        found[(positions < 0).nonzero()] = 0
        return found


def take(values: Tensor, positions: Ints) -> Tensor:
    """`values[positions]`. Unlike plain indexing, its gradient adds up in a fixed order, so runs repeat."""
    rows = values.index_select(0, torch.from_numpy(positions.ravel()))
    return rows if positions.ndim == 1 else rows.view(*positions.shape, *values.shape[1:])
