"""A table's empty cells, which the reader fills in, as NaN again."""

from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.agreement import UnsupportedError
from gatecrash.core.arrays import Bools, row_blocks
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.data.wording import quote

_held: WeakValueDictionary[int, Gaps] = WeakValueDictionary()


class Gaps:
    """A row is known by its values, so that any few rows can be scored, and a copy of a real row has its gaps.

    If filling made two real rows alike, only their places tell them apart, and the whole graph must be given.
    """

    def __init__(self, x: Tensor, is_empty: Bools) -> None:
        self._x, self._is_empty = x, is_empty
        nodes = np.flatnonzero(is_empty.any(1))
        self._keys, first = np.unique(self._keys_of(x[nodes]), return_index=True)
        self._patterns = is_empty[nodes[first]]
        self._has_twins = any((self._looked_up(x[rows]) != is_empty[rows]).any() for rows in row_blocks(*x.shape))
        _held[id(self)] = self

    @classmethod
    def of(cls, graph: Graph) -> Gaps | None:
        tables = [each.columns for each in graph.types.nodes] if graph.types and not graph.columns else [graph.columns]
        columns = [(number, column) for number, table in enumerate(tables) for column in table if column.gaps]
        if not columns:
            return None
        is_empty = np.zeros(graph.x.shape, dtype=bool)
        for number, column in columns:
            nodes, rows, features = graph.nodes_of(number), column.empty_rows, slice(column.start, column.stop)
            if not len(rows) or rows[-1] >= len(nodes) or len(graph.x[nodes[rows], features].unique()) > 1:
                raise InputError(f"The empty cells of {quote(column.name)} are those of another table. Read it again.")
            is_empty[nodes[rows], features] = True
        return cls(graph.x, is_empty)

    def __reduce__(self) -> tuple[Any, ...]:
        return Gaps, (self._x, self._is_empty)

    def __call__(self, x: Tensor) -> Tensor:
        if not self._has_twins:
            return torch.ops.gatecrash.with_gaps(x.detach().cpu(), id(self))
        if len(x) < len(self._x):
            raise UnsupportedError("only their places tell which rows have empty cells")
        is_empty = np.concatenate([self._is_empty, self._looked_up(x[len(self._x) :])])
        return x.masked_fill(torch.from_numpy(is_empty), torch.nan)

    def _looked_up(self, rows: Tensor) -> Bools:
        keys = self._keys_of(rows)
        places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return self._patterns[places] & (self._keys[places] == keys)[:, None]

    def _keys_of(self, rows: Tensor) -> np.ndarray:
        # Adding zero turns −0 into 0.
        values = np.ascontiguousarray(rows.numpy(force=True), dtype=np.float32) + 0
        return values.view(f"V{values.shape[1] * values.itemsize}")[:, 0]


def _with_gaps(rows: Tensor, gaps: int) -> Tensor:
    return rows.masked_fill(torch.from_numpy(_held[gaps]._looked_up(rows)), torch.nan)


# As an operator it is seen by the trace.
_operators = torch.library.Library("gatecrash", "FRAGMENT")
_operators.define("with_gaps(Tensor rows, int gaps) -> Tensor")
_operators.impl("with_gaps", _with_gaps, "CPU")
