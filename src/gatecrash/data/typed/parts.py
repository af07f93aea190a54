"""A table cut into the rows of each type, and the tables of one type put together."""

from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from gatecrash.core.arrays import Bools, Floats
from gatecrash.data.spill import collect
from gatecrash.data.text.cells import Cells, Table


def without(table: Table, dropped: Collection[int]) -> Table:
    kept = [column for column in range(len(table.headers)) if column not in dropped]
    return Table(
        table.name,
        [table.headers[column] for column in kept],
        lambda column: table.fetch(kept[column]),
        table.separator,
        lambda column: table.numbers(kept[column]),
    )


def part_of(table: Table, rows: Bools, needed: Collection[int]) -> Table:
    """These rows, without the columns that only other rows fill. The `needed` columns stay."""
    if rows.all():
        return table
    part = table.take(rows)
    optional = (column for column in range(len(table.headers)) if column not in needed)
    return without(
        part, [column for column in optional if part.numbers(column) is None and not part.fetch(column).filled]
    )


def stacked(tables: Sequence[Table], sizes: Sequence[int]) -> Table:
    """Columns are matched by their headers. Where a table lacks one, its cells are empty."""
    if len(tables) == 1:
        return tables[0]
    headers = list(
        dict.fromkeys(name for table in sorted(tables, key=lambda t: -len(t.headers)) for name in table.headers)
    )

    def own(table: Table, column: int) -> int | None:
        return table.headers.index(headers[column]) if headers[column] in table.headers else None

    @lru_cache(maxsize=4)
    def fetch(column: int) -> Cells:
        parts = [
            Cells([""], np.zeros(size, dtype=np.int64)) if (place := own(table, column)) is None else table.fetch(place)
            for table, size in zip(tables, sizes, strict=True)
        ]
        words = sorted({word for part in parts for word in part.words})
        position = {word: code for code, word in enumerate(words)}
        return Cells(words, collect(part.positions_in(position) for part in parts))

    def numbers(column: int) -> Floats | None:
        parts = []
        for table, size in zip(tables, sizes, strict=True):
            values = np.full(size, np.nan) if (place := own(table, column)) is None else table.numbers(place)
            if values is None:
                return None
            parts.append(values)
        return collect(parts) if len({part.shape[1:] for part in parts}) == 1 else None

    name = " and ".join(dict.fromkeys(table.name for table in tables))
    separators = [table.separator for table in tables]
    return Table(name, headers, fetch, ";" if ";" in separators else separators[0], numbers)
