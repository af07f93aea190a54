"""The rows of every value that each of many edits changes, and what they become."""

from collections.abc import Callable, Iterable

import numpy as np
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.engine.executor.sets import RowSets
from gatecrash.engine.rows import NO_ROWS
from gatecrash.engine.state.edits import Edits, in_a_row
from gatecrash.engine.state.keys import WORK_PER_CALL, WORK_PER_KEY, Keys
from gatecrash.engine.state.reach import Reach
from gatecrash.engine.state.table import Table, index_on
from gatecrash.engine.trace.values import Constant, Map, Value

PRODUCTS_PER_WORK = 40


class Changes:
    """`tables` hold the values before the edits. If it `is_first`, they hold nothing true of the fake nodes yet.

    `constants` gives a tensor's copy on the device. `values` are those of the present links, and then the added ones.
    """

    def __init__(
        self,
        tables: dict[Value, Table],
        constants: Callable[[Tensor], Tensor],
        reach: Reach,
        edits: Edits,
        is_first: bool,
    ) -> None:
        self.tables, self.reach, self.edits, self.once, self.work = tables, reach, edits, RowSets().once, 0.0
        self.none, self.values = Keys(NO_ROWS.rows, reach.slots), in_a_row(reach.values, edits.values)
        self.constants = constants
        self._keys: dict[Value, Keys] = {}
        self._rows: dict[Value, Tensor] = {}
        self.fakes = edits.changed[0] * reach.size + reach.graph.num_nodes + edits.changed[1]
        self.unmade = self.fakes if is_first else self.fakes[:0]

    def hold(self, value: Value, keys: Keys, rows: Tensor) -> None:
        self._keys[value], self._rows[value] = keys, rows
        self.work += WORK_PER_CALL + len(keys) * value.width

    def map(self, value: Map) -> None:
        if keys := self._within(self.keys_of(value.inputs), self.reach.level(value)):
            self.hold(value, keys, self.run(value, [self._at(each, keys) for each in value.inputs]))
            self.work += len(keys) * sum(weight.numel() for weight in value.weights) / PRODUCTS_PER_WORK

    def run(self, value: Map, inputs: list[Tensor]) -> Tensor:
        return value.run(*inputs, *map(self.constants, value.weights))

    def repeated(self, value: Constant, count: int) -> Tensor:
        return self.constants(value.row).expand(count, *value.shape)

    def index(self, positions: Ints) -> Tensor:
        return index_on(self.reach.device, positions)

    def of(self, value: Value) -> tuple[Keys, Tensor]:
        return (
            (self._keys[value], self._rows[value])
            if value in self._keys
            else (self.none, self.tables[value][NO_ROWS.rows])
        )

    def write(self) -> None:
        """For a single edit: the tables then hold the values after it."""
        for value, table in self.tables.items():
            if value in self._keys:
                table[self._keys[value].node] = self._rows[value]

    def keys(self, *parts: Ints) -> Keys:
        self.work += WORK_PER_CALL + WORK_PER_KEY * sum(map(len, parts))
        return Keys.of(parts, self.reach.slots)

    def keys_of(self, values: Iterable[Value]) -> Keys:
        """Where any of them has changed."""
        parts = frozenset(self._keys[value] for value in values if value in self._keys)
        if len(parts) < 2:
            return next(iter(parts), self.none)
        return self.once(parts, lambda: self._union(parts))

    def read(self, value: Value, keys: Ints, nodes: Ints) -> Tensor:
        """Any rows after the edits. `nodes` are those of the keys."""
        rows, changed = self.tables[value][nodes], self._keys.get(value, self.none)
        positions = self.once((changed, id(keys)), lambda: (keys, changed.locate(keys)))[1]
        if len(places := np.flatnonzero(positions >= 0)):
            rows.index_copy_(0, self.index(places), self._rows[value].index_select(0, self.index(positions[places])))
        return rows

    def _union(self, parts: frozenset[Keys]) -> Keys:
        largest = max(parts, key=len)
        missing = [part.rows[largest.locate(part.rows) < 0] for part in parts if part is not largest]
        return self.keys(largest.rows, *missing) if any(map(len, missing)) else largest

    def _within(self, keys: Keys, level: int) -> Keys:
        def some() -> Keys:
            matters = self.reach.matters(level)[keys.node]
            return keys if matters.all() else Keys(keys.rows[matters], self.reach.slots)

        return self.once((keys, level), some)

    def _at(self, value: Value, keys: Keys) -> Tensor:
        if isinstance(value, Constant):
            return self.repeated(value, len(keys))
        if self._keys.get(value) is keys:
            return self._rows[value]
        if value in self.tables:
            return self.read(value, keys.rows, keys.node)
        # It has changed in these rows, and in others that matter only to it.
        return self._rows[value].index_select(0, self.index(self._keys[value].locate(keys.rows)))
