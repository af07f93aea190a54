"""Any rows of a node value: live ones from the tape, changed ones as computed, and the rest as on the clean graph."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.engine.executor.sets import RowSets
from gatecrash.engine.executor.tape import Staged, Tape
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import RowSet, take
from gatecrash.engine.trace.values import Constant, Map, Value


@dataclass(frozen=True, eq=False)
class Tables:
    """Values on the clean graph. One that is not `kept` is made from those that are."""

    kept: dict[Value, Tensor]

    def read(self, value: Value, nodes: Ints) -> Tensor:
        """A new tensor."""
        if value in self.kept:
            return take(self.kept[value], nodes)
        return self._made(value, nodes, {}).clone() if len(nodes) else torch.empty(0, *value.shape, dtype=value.dtype)

    def _made(self, value: Value, nodes: Ints, found: dict[Value, Tensor]) -> Tensor:
        if value not in found:
            if value in self.kept:
                found[value] = take(self.kept[value], nodes)
            elif isinstance(value, Constant):
                found[value] = value.rows(len(nodes))
            else:
                assert isinstance(value, Map)
                found[value] = value.run(*(self._made(each, nodes, found) for each in value.inputs), *value.weights)
        return found[value]


class Held(NamedTuple):
    """Some rows of a value. Row i is `data[places[i]]` if rows are shared, and else `data[i]`."""

    rows: RowSet
    data: Staged
    places: Ints | None = None

    def places_of(self, positions: Ints) -> Ints:
        return positions if self.places is None else self.places[positions]


class NodeValues:
    """`live` rows wait for the fake features, and `settled` ones have changed but are known."""

    def __init__(self, tables: Tables, patched: PatchedGraph, sets: RowSets | None = None) -> None:
        self.tables, self.patched, self.sets, self.tape = tables, patched, sets or RowSets(), Tape()
        self.live: dict[Value, Held] = {}
        self.settled: dict[Value, Held] = {}
        self._reads: dict[Value, dict[RowSet, Staged]] = {}

    def forgetful(self) -> NodeValues:
        """The same values, for reads that are not worth remembering."""
        other = copy.copy(self)
        other.sets, other._reads = RowSets(), {}
        return other

    def hold(self, value: Value, held: Held) -> None:
        (self.settled if isinstance(held.data, Tensor) else self.live)[value] = held

    def release(self, value: Value) -> None:
        """It must not be read again."""
        for kept in (self.live, self.settled, self._reads):
            kept.pop(value, None)

    def live_rows(self, values: Iterable[Value]) -> RowSet:
        return self.sets.union(self.live[value].rows for value in values if value in self.live)

    def read(self, value: Value, rows: RowSet) -> Staged:
        if isinstance(value, Constant):
            return value.rows(len(rows))
        held = self.live.get(value) or self.settled.get(value)
        if held is not None and held.rows is rows and held.places is None:
            return held.data
        if rows not in (reads := self._reads.setdefault(value, {})):
            reads[rows] = self._assembled(value, rows)
        return reads[rows]

    def table(self, value: Value, rows: RowSet) -> tuple[Staged, RowSet, Ints | None]:
        """A tensor that holds these rows among others, which saves a copy, as in `Held`."""
        held = self.live.get(value) or self.settled.get(value)
        if held is not None and len(held.rows) >= len(rows) and (self.sets.places(rows, held.rows) >= 0).all():
            return held.data, held.rows, held.places
        return self.read(value, rows), rows, None

    def clean(self, value: Value, rows: Ints) -> Tensor:
        """A new tensor. A fake row gets some real one's values."""
        return self.tables.read(value, self.patched.nodes(rows).clip(max=self.patched.graph.num_nodes - 1))

    def known(self, value: Value, rows: Ints) -> Tensor:
        """A new tensor of any rows that are not live, in any order."""
        if (held := self.settled.get(value)) is None:
            return self.clean(value, rows)
        assert isinstance(held.data, Tensor)
        positions = held.rows.locate(rows)
        changed, rest = np.flatnonzero(positions >= 0), np.flatnonzero(positions < 0)
        found = take(held.data, held.places_of(positions[changed]))
        if not len(rest):
            return found
        if value in self.tables.kept:
            result = self.clean(value, rows)
        else:
            result = found.new_empty(len(rows), *value.shape).index_copy_(
                0, torch.from_numpy(rest), self.clean(value, rows[rest])
            )
        return result.index_copy_(0, torch.from_numpy(changed), found) if len(changed) else result

    def _assembled(self, value: Value, rows: RowSet) -> Staged:
        if (held := self.live.get(value)) is None:
            return self.known(value, rows.rows)
        positions = self.sets.places(rows, held.rows)
        if not len(live := np.flatnonzero(positions >= 0)):
            return self.known(value, rows.rows)
        if value.is_wide:
            others = None if len(live) == len(rows) else self.known(value, rows.rows)
            return self.tape.affine(held.data, len(held.rows)).placed(positions, others)
        is_all = len(live) == len(held.rows) and held.places is None
        moving = held.data if is_all else self.tape.take(held.data, held.places_of(positions[live]))
        if len(live) == len(rows):
            return moving
        return self.tape(_overwritten, self.known(value, rows.rows), torch.from_numpy(live), moving)


def _overwritten(rows: Tensor, positions: Tensor, values: Tensor) -> Tensor:
    return rows.index_copy(0, positions, values)
