"""CSV, TSV and Parquet files as tables of text, read by DuckDB.

No name or cell from a file is ever part of a query: paths are parameters, and columns go by position.
"""

import glob
import gzip
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import duckdb

from gatecrash.core.errors import InputError
from gatecrash.core.progress import announce
from gatecrash.data import limits
from gatecrash.data.reading import reading
from gatecrash.data.spill import spill_folder
from gatecrash.data.tables.cells import UNNAMED, Table, clean
from gatecrash.data.tables.columns import NUMBER_TYPE, VECTOR_TYPE, Columns
from gatecrash.data.tables.database import Database
from gatecrash.data.wording import count, quote

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".content", ".cites", ".edges", ".edgelist", ".nodes")
# On a tie the earlier one wins, since commas and spaces also turn up inside cells.
SEPARATORS = "\t;|, "
SAMPLE_ROWS = 50


def table_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_table(path: Path, notes: list[str], *, is_header: Callable[[list[str]], bool] = lambda _: True) -> Table:
    """`is_header` says whether the first full row of a text file names the columns."""
    if spill_folder():
        announce(f"Reading {path.name}")
    database = Database()
    with reading(path), tempfile.TemporaryDirectory(dir=spill_folder()) as scratch:
        plain = _unzipped(path, Path(scratch))
        if table_suffix(path) in (".parquet", ".pq"):
            headers, separator = _load_parquet(database, plain), ""
        else:
            separator, width = _shape(plain, path.name)
            try:
                _load_text(database, plain, separator, width)
            except duckdb.InvalidInputException as error:
                # The first line gives the place, and the last of that paragraph gives the cause.
                lines = str(error).partition("\n\nPossible")[0].strip().splitlines()
                raise InputError(f"Cannot read {path.name}: {lines[0]}. {lines[-1][:200]}") from error
            _check_line_breaks(database, path.name, separator, width, notes)
            headers = _take_header(database, path.name, width, is_header, notes)

    columns = Columns(database, separator)
    headers = [name or UNNAMED.format(place) for place, name in enumerate(headers, 1)]
    return Table(path.name, headers, lru_cache(maxsize=4)(columns.cells), separator, columns.numbers)


def _unzipped(path: Path, scratch: Path) -> Path:
    if path.suffix.lower() != ".gz":
        return path
    limits.check_gzip(path)
    with gzip.open(path) as packed, (scratch / path.stem).open("wb") as plain:
        shutil.copyfileobj(packed, plain)
    return scratch / path.stem


def _load_parquet(database: Database, path: Path) -> list[str]:
    source, parameters = "read_parquet(?, hive_partitioning = false)", [glob.escape(str(path))]
    described = database.execute(f"DESCRIBE SELECT * FROM {source}", parameters).fetchall()
    headers = [clean(row[0]) for row in described]
    limits.require_at_most(len(headers), limits.MAX_COLUMNS, f"columns in {path.name}")
    [(rows,)] = database.execute(f"SELECT count(*) FROM {source}", parameters).fetchall()
    limits.require_in_memory(rows * len(headers), limits.MAX_FEATURE_VALUES, f"cells in {path.name}")
    types = [
        row[1] if NUMBER_TYPE.fullmatch(row[1]) or VECTOR_TYPE.fullmatch(row[1]) else "VARCHAR" for row in described
    ]
    columns = ", ".join(f"CAST(#{column + 1} AS {kind}) AS c{column}" for column, kind in enumerate(types))
    database.execute(f"CREATE TABLE cells AS SELECT {columns} FROM {source}", parameters)
    return headers


def _shape(path: Path, name: str) -> tuple[str, int]:
    """The separator on whose number of cells most rows agree, and that number.

    DuckDB's own guess is not used: it skips the rows that do not fit it, and takes `#7` for a comment.
    """
    with path.open(encoding="utf-8-sig") as file:
        sample = "".join(file.readline(limits.MAX_LINE_BYTES) for _ in range(SAMPLE_ROWS))
    lines = [line for line in re.sub(r'"[^"]*"', "_", sample).split("\n") if line.strip()]
    if not lines:
        raise InputError(f"{name} is empty.")
    limits.require_at_most(max(map(len, lines)), limits.MAX_LINE_BYTES - 1, f"characters in a line of {name}")
    votes = Counter((separator, line.count(separator) + 1) for line in lines for separator in SEPARATORS)
    shapes = [shape for shape in votes if shape[1] > 1]
    if not shapes:
        raise InputError(f"{name} has only one column. Separate columns by commas, semicolons or tabs.")
    separator, width = max(shapes, key=lambda shape: (votes[shape], -SEPARATORS.index(shape[0]), shape[1]))
    limits.require_at_most(width, limits.MAX_COLUMNS, f"columns in {name}")
    return separator, width


def _load_text(database: Database, path: Path, separator: str, width: int) -> None:
    """A missing cell is NULL and an empty one is not, and one more column catches what a long row has left over."""
    columns = ", ".join(f"'c{column}': 'VARCHAR'" for column in range(width + 1))
    database.execute(
        f"""CREATE TABLE cells AS SELECT * FROM read_csv(?, delim = ?, nullstr = ?, columns = {{{columns}}},
        auto_detect = false, header = false, quote = '"', escape = '"', null_padding = true, strict_mode = false,
        parallel = false, hive_partitioning = false, compression = 'none')""",
        [glob.escape(str(path)), separator, "\x01"],
    )


def _check_line_breaks(database: Database, name: str, separator: str, width: int, notes: list[str]) -> None:
    """A quote that is never closed makes one cell of the rows after it."""
    columns = ", ".join(f"c{column}" for column in range(width))
    rows = database.execute(f"SELECT {columns} FROM cells WHERE contains(concat({columns}), chr(10))").fetchall()
    broken = [cell for row in rows for cell in row if cell and "\n" in cell]
    for cell in broken:
        whole_rows = [line.count(separator) == width - 1 for line in cell.splitlines()[1:]]
        if sum(whole_rows) >= max(2, len(whole_rows) - 1):
            raise InputError(f"A quote in {name} is not closed, so one cell holds the rows after it: {quote(cell)}.")
    if broken:
        notes.append(f"{name} has {count(len(broken), 'quoted cell')} of several lines, such as {quote(broken[0])}.")


def _is_full(cells: Sequence[str | None], left_over: str | None) -> bool:
    """A spreadsheet pads a title with empty cells, so the number of cells does not tell the two apart."""
    filled = sum(bool(clean(cell)) for cell in cells)
    return cells[-1] is not None and not clean(left_over) and filled >= 2 and 2 * filled >= len(cells)


def _take_header(
    database: Database, name: str, width: int, is_header: Callable[[list[str]], bool], notes: list[str]
) -> list[str]:
    """Remove blank rows, titles and the header from the cells, and check that the rest are whole rows."""
    everything = ", ".join(f"c{column}" for column in range(width + 1))
    database.execute(f"DELETE FROM cells WHERE regexp_full_match(concat({everything}), '\\s*')")
    top = database.execute(f"SELECT rowid, {everything} FROM cells ORDER BY rowid LIMIT {SAMPLE_ROWS}").fetchall()
    titles = next((above for above, row in enumerate(top) if _is_full(row[1:-1], row[-1])), None)
    if titles is None:
        raise InputError(f"{name} has no header: none of its first rows names its {width:,} columns.")
    start, first = top[titles][0], [clean(cell) for cell in top[titles][1:-1]]
    if titles:
        title = next(filter(None, map(clean, top[0][1:])), "")
        notes.append(f"Skipped {count(titles, 'row')} above the table in {name}, from {quote(title)}.")
    has_header = is_header(first)
    database.execute("DELETE FROM cells WHERE rowid < ?", [start + has_header])

    ragged = f"c{width - 1} IS NULL OR trim(c{width}) != ''"
    for row in database.execute(f"SELECT {everything} FROM cells WHERE {ragged} ORDER BY rowid LIMIT 1").fetchall():
        cells = [cell for cell in row if cell is not None]
        raise InputError(
            f"A row of {name} has {'fewer' if len(cells) < width else 'more'} cells than its {width:,} columns: "
            f"{quote(' | '.join(cells))}. Remove or mend it, and quote any cell that holds the separator."
        )
    return first if has_header else [""] * width
