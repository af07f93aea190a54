"""Operations on sets of rows. A model's many values share a few sets, so each is worked out once."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from gatecrash.core.arrays import Ints
from gatecrash.engine.rows import NO_ROWS, RowSet


class RowSets:
    """Equal sets that it makes are the same object."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {b"": NO_ROWS}

    def once[T](self, key: Hashable, work_out: Callable[[], T]) -> T:
        if key not in self._results:
            self._results[key] = work_out()
        return self._results[key]

    def shared(self, rows: RowSet) -> RowSet:
        return self.once(rows.rows.tobytes(), lambda: rows)

    def union(self, sets: Iterable[RowSet]) -> RowSet:
        parts = frozenset([rows for rows in sets if rows.rows.size])
        if len(parts) < 2:
            return next(iter(parts), NO_ROWS)
        return self.once(parts, lambda: self.shared(RowSet.of(*(part.rows for part in parts))))

    def common(self, first: RowSet, second: RowSet) -> RowSet:
        small, large = (first, second) if first.rows.size <= second.rows.size else (second, first)
        if first is second or not small.rows.size:
            return small
        return self.once(("&", small, large), lambda: self.shared(RowSet(small.rows[self.places(small, large) >= 0])))

    def without(self, rows: RowSet, others: RowSet) -> RowSet:
        if rows is others or not len(others):
            return NO_ROWS if rows is others else rows
        return self.once(("-", rows, others), lambda: self.shared(RowSet(rows.rows[self.places(rows, others) < 0])))

    def places(self, rows: RowSet, within: RowSet) -> Ints:
        """Each row's position in the other set, or -1."""
        return self.once(("in", rows, within), lambda: within.locate(rows.rows))
