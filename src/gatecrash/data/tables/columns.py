"""The columns of a table that DuckDB holds, fetched a few rows at a time.

A column of plain numbers skips the slow way through text, and gives just what that way would.
"""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from gatecrash.core.arrays import Floats, Ints, row_blocks
from gatecrash.data import file_limits
from gatecrash.data.spill import Spool, collect, look_up
from gatecrash.data.tables.database import Database
from gatecrash.data.text.cells import Cells
from gatecrash.data.text.numbers import MISSING
from gatecrash.data.text.words import packed, should_pack

NUMBER_TYPE = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE")
VECTOR_TYPE = re.compile(rf"({NUMBER_TYPE.pattern})\[\d*\]")
# A Python string takes about as much memory as so many numbers.
TEXT_WIDTH = 8
# In a shorter column of text, a further query costs more than it saves.
ROWS_FOR_A_SHORT_CUT = 5_000
LARGEST_LOOKED_UP = 2**26
# Without leading zeros, which may mark a code.
_PLAIN_NUMBER = r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?"
# What `str.strip` removes.
_SPACE = r"[\t-\r\x1c-\x1f\x85\p{Z}]"


class Columns:
    """Of the table `cells`, whose columns are c0, c1 and so on. DuckDB keeps rows in the order of insertion."""

    def __init__(self, database: Database, separator: str) -> None:
        self._database, self._separator = database, separator
        self._types = [row[1] for row in database.execute("DESCRIBE cells").fetchall()]
        self._rows: int = self._one_row("coalesce(max(rowid) + 1, 0)")[0]

    def cells(self, column: int) -> Cells:
        if cells := self._small_integers(column):
            return cells
        text = f"coalesce(CAST(c{column} AS VARCHAR), '')"
        if should_pack(self._rows) and should_pack(self._one_row(f"approx_count_distinct({text})")[0]):
            return self._packed(text)
        return Cells.of_parts(part.tolist() for part in self._parts(text, TEXT_WIDTH))

    def numbers(self, column: int) -> Floats | None:
        """A number for each row, with NaN in the gaps, or a row of a matrix. None if the text must be looked at."""
        kind, cell = self._types[column], f"c{column}"
        if VECTOR_TYPE.fullmatch(kind):
            return self._vectors(cell)
        if NUMBER_TYPE.fullmatch(kind):
            return _in_range(self._parts(f"coalesce(CAST({cell} AS DOUBLE), 'nan'::DOUBLE)"))
        if self._rows < ROWS_FOR_A_SHORT_CUT:
            return None
        # Between semicolons, the point in 1.234 may separate thousands. Any other cell becomes infinite.
        pattern = r"[+-]?(0|[1-9][0-9]*)" if self._separator == ";" else _PLAIN_NUMBER
        gaps = ", ".join(f"'{word}'" for word in sorted(MISSING))
        value = f"""CASE WHEN regexp_full_match({cell}, '{pattern}') THEN coalesce(TRY_CAST({cell} AS DOUBLE), 'inf')
            WHEN {cell} IS NULL OR lower({cell}) IN ({gaps}) THEN 'nan'::DOUBLE ELSE 'inf'::DOUBLE END"""
        return _in_range(self._parts(value))

    def _packed(self, text: str) -> Cells:
        """DuckDB cleans, sorts and numbers the words, on the disk if need be."""
        stripped = f"regexp_replace({text}, '^{_SPACE}*\\x00*|\\x00*{_SPACE}*$', '', 'g')"
        word = f"CASE WHEN regexp_full_match({text}, '[!-~]*') THEN {text} ELSE nfc_normalize({stripped}) END"
        self._database.execute(f"CREATE TABLE words AS SELECT DISTINCT {word} AS word FROM cells ORDER BY word")
        self._database.execute(
            f"""CREATE TABLE codes AS SELECT words.rowid AS code
            FROM (SELECT rowid AS place, {word} AS word FROM cells) JOIN words USING (word) ORDER BY place"""
        )
        words = packed(part.tolist() for part in self._parts("word", TEXT_WIDTH, "words"))
        codes = collect(self._parts("code", table="codes"))
        self._database.execute("DROP TABLE words; DROP TABLE codes")
        return Cells(words, codes)

    def _vectors(self, cell: str) -> Floats | None:
        counts = f"min(coalesce(list_count({cell}), 0)), max(len({cell}))"
        fewest, width = self._one_row(counts)
        if not width or fewest != width:
            return None
        file_limits.check_streamed_features(self._rows, width)
        parts = self._parts(f"coalesce(TRY_CAST(unnest({cell}) AS FLOAT), 'inf')", width)
        matrix = collect(part.reshape(-1, width) for part in parts)
        return matrix if np.isfinite([matrix.min(), matrix.max()]).all() else None

    def _small_integers(self, column: int) -> Cells | None:
        """Node numbers and the like, for which a table by value does the work of a dictionary."""
        kind, cell = self._types[column], f"c{column}"
        may_be_whole = kind == "VARCHAR" or (NUMBER_TYPE.fullmatch(kind) and "INT" in kind)
        if not may_be_whole or self._rows < ROWS_FOR_A_SHORT_CUT:
            return None
        number = f"TRY_CAST({cell} AS BIGINT)"
        is_plain = f"CAST({number} AS VARCHAR) = {cell}" if kind == "VARCHAR" else f"{number} IS NOT NULL"
        spool, limit = Spool(), min(10 * self._rows, LARGEST_LOOKED_UP)
        occurs = np.zeros(0, dtype=bool)
        for part in self._parts(f"CASE WHEN {is_plain} THEN {number} ELSE -1 END"):
            if part.min(initial=0) < 0 or (largest := part.max(initial=0)) >= limit:
                return None
            if largest >= len(occurs):
                occurs = np.pad(occurs, (0, largest + 1 - len(occurs)))
            occurs[part] = True
            spool.append(part.astype(np.int32))
        values: Ints = np.flatnonzero(occurs)
        values = values[np.argsort(values.astype(f"S{len(str(limit))}"), kind="stable")]
        codes = np.zeros(len(occurs), dtype=np.int64)
        codes[values] = np.arange(len(values))
        parts = (map(str, values[rows].tolist()) for rows in row_blocks(len(values), TEXT_WIDTH))
        words = packed(parts) if should_pack(len(values)) else list(chain.from_iterable(parts))
        return Cells(words, look_up(codes, spool.finish()))

    def _parts(self, expression: str, width: int = 1, table: str = "cells") -> Iterator[np.ndarray]:
        size = (
            self._rows if table == "cells" else self._database.execute(f"SELECT count(*) FROM {table}").fetchall()[0][0]
        )
        for rows in row_blocks(size, width):
            query = f"SELECT {expression} AS part FROM {table} WHERE rowid >= {rows.start} AND rowid < {rows.stop}"
            yield np.asarray(self._database.execute(query).fetchnumpy()["part"])

    def _one_row(self, expressions: str) -> tuple[Any, ...]:
        return self._database.execute(f"SELECT {expressions} FROM cells").fetchall()[0]


def _in_range(parts: Iterator[Floats]) -> Floats | None:
    """The values, if there are any and each fits a 32-bit float."""
    spool, is_empty = Spool(), True
    for part in parts:
        if (np.abs(part) > np.finfo(np.float32).max).any():
            return None
        is_empty = is_empty and bool(np.isnan(part).all())
        spool.append(part)
    return None if is_empty else spool.finish()
