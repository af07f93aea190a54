"""CSV, TSV and Parquet files as tables of text, read by DuckDB.

No name or cell from a file is ever part of a query: paths are parameters, and columns go by position. No message
quotes a cell either, since its column may be one that the user wants ignored.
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
from gatecrash.core.graph import limits
from gatecrash.core.runtime.progress import announce
from gatecrash.data import file_limits
from gatecrash.data.reading import reading, visible_entries
from gatecrash.data.spill import spill_folder
from gatecrash.data.tables.columns import NUMBER_TYPE, VECTOR_TYPE, Columns
from gatecrash.data.tables.database import Database
from gatecrash.data.tables.screening import by_name
from gatecrash.data.text.cells import UNNAMED, Table, clean
from gatecrash.data.wording import count

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".content", ".cites", ".edges", ".edgelist", ".nodes")
# On a tie the earlier one wins, since commas and spaces also turn up inside cells.
SEPARATORS = "\t;|, "
SAMPLE_ROWS = 50
_PACKED = re.compile(r"\.(gz|gzip)$|(?<=\.parquet)\.(snappy|zstd?|brotli|lz4)$", re.I)
_HEADER_FILE = re.compile(r"(.+)[-_.]headers?", re.I)
GZIP_START = b"\x1f\x8b"


def table_suffix(path: Path) -> str:
    return _plain_name(path).suffix.lower()


def table_stem(path: Path) -> str:
    return _plain_name(path).stem


def header_files(paths: Sequence[Path]) -> dict[Path, Path]:
    """For each table whose header lies apart, as `nodes_header.csv` does beside `nodes.csv`, that file."""
    tables = {table_stem(path): path for path in paths if table_suffix(path) in SUFFIXES}
    named = ((_HEADER_FILE.fullmatch(stem), path) for stem, path in tables.items())
    return {tables[match[1]]: path for match, path in named if match and match[1] in tables}


def _plain_name(path: Path) -> Path:
    return Path(_PACKED.sub("", path.name))


def read_table(path: Path, notes: list[str], *, is_header: Callable[[list[str]], bool] = lambda _: True) -> Table:
    """`is_header` says whether the first full row of a text file names the columns."""
    if spill_folder():
        announce(f"Reading {path.name}")
    database, apart = Database(), header_files(visible_entries(path.parent)).get(path)
    stated = None if apart is None else read_table(apart, [])
    with reading(path), tempfile.TemporaryDirectory(dir=spill_folder()) as scratch:
        plain = _unzipped(path, Path(scratch))
        if table_suffix(path) in (".parquet", ".pq"):
            headers, separator = _load_parquet(database, plain), ""
        else:
            separator, width = (stated.separator, len(stated.headers)) if stated else _shape(plain, path.name)
            try:
                _load_text(database, plain, separator, width)
            except duckdb.InvalidInputException as error:
                # The first line gives the place, and the last of that paragraph gives the cause.
                lines = str(error).partition("\n\nPossible")[0].strip().splitlines()
                cause = "" if lines[-1].startswith("Original Line") else lines[-1][:200]
                raise InputError(f"Cannot read {path.name}: {lines[0]}. {cause}") from error
            _check_line_breaks(database, path.name, separator, width, notes)
            headers = _take_header(database, path.name, width, stated.headers.__eq__ if stated else is_header, notes)
            headers = stated.headers if stated else headers

    columns = Columns(database, separator)
    headers = [name or UNNAMED.format(place) for place, name in enumerate(headers, 1)]
    return Table(path.name, headers, lru_cache(maxsize=4)(columns.cells), separator, columns.numbers)


class TableCache:
    """Finding out what a folder holds takes a look into its tables, which need not be read again."""

    def __init__(self) -> None:
        self._read: dict[Path, tuple[Table, list[str]]] = {}

    def read(self, path: Path, notes: list[str]) -> Table:
        if path not in self._read:
            self._read[path] = read_table(path, remarks := list[str]()), remarks
        table, remarks = self._read[path]
        notes += remarks
        return table

    def clear(self) -> None:
        self._read.clear()


def _unzipped(path: Path, scratch: Path) -> Path:
    # pandas names a Parquet file so for what is packed inside it.
    with path.open("rb") as file:
        if not _PACKED.search(path.name) or file.read(len(GZIP_START)) != GZIP_START:
            return path
    file_limits.check_gzip(path)
    with gzip.open(path) as packed, (scratch / path.stem).open("wb") as plain:
        shutil.copyfileobj(packed, plain)
    return scratch / path.stem


def _load_parquet(database: Database, path: Path) -> list[str]:
    source, parameters = "read_parquet(?, hive_partitioning = false)", [glob.escape(str(path))]
    described = database.execute(f"DESCRIBE SELECT * FROM {source}", parameters).fetchall()
    headers = [clean(row[0]) for row in described]
    limits.require_at_most(len(headers), file_limits.MAX_COLUMNS, f"columns in {path.name}")
    [(rows,)] = database.execute(f"SELECT count(*) FROM {source}", parameters).fetchall()
    file_limits.require_in_memory(rows * len(headers), limits.MAX_FEATURE_VALUES, f"cells in {path.name}")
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
        sample = "".join(file.readline(file_limits.MAX_LINE_BYTES) for _ in range(SAMPLE_ROWS))
    lines = [line for line in re.sub(r'"[^"]*"', "_", sample).split("\n") if line.strip()]
    if not lines:
        raise InputError(f"{name} is empty.")
    limits.require_at_most(max(map(len, lines)), file_limits.MAX_LINE_BYTES - 1, f"characters in a line of {name}")
    if (
        by_name(lines[0].strip())
        and " " not in lines[0].strip()
        and not set(SEPARATORS.strip(" ")) & set("".join(lines))
    ):
        # Nodes without features.
        return ",", 1
    votes = Counter((separator, line.count(separator) + 1) for line in lines for separator in SEPARATORS)
    shapes = [shape for shape in votes if shape[1] > 1]
    if not shapes:
        raise InputError(f"{name} has only one column. Separate columns by commas, semicolons or tabs.")
    separator, width = max(shapes, key=lambda shape: (votes[shape], -SEPARATORS.index(shape[0]), shape[1]))
    limits.require_at_most(width, file_limits.MAX_COLUMNS, f"columns in {name}")
    return separator, width


def _load_text(database: Database, path: Path, separator: str, width: int) -> None:
    """A missing cell is NULL and an empty one is not. One more column holds all that a long row has left over."""
    own, spare = ", ".join(f"c{column}" for column in range(width)), 1
    while True:
        columns = ", ".join(f"'c{column}': 'VARCHAR'" for column in range(width + spare))
        left_over = ", ".join(f"c{column}" for column in range(width, width + spare))
        database.execute(
            f"""CREATE OR REPLACE TABLE cells AS SELECT {own},
            CASE WHEN c{width} IS NOT NULL THEN concat({left_over}) END AS c{width},
            c{width + spare - 1} IS NOT NULL AND trim(concat({left_over})) = '' AS may_go_on
            FROM read_csv(?, delim = ?, nullstr = ?, columns = {{{columns}}},
            auto_detect = false, header = false, quote = '"', escape = '"', null_padding = true, strict_mode = false,
            parallel = false, hive_partitioning = false, compression = 'none')""",
            [glob.escape(str(path)), separator, "\x01"],
        )
        if not database.execute("SELECT 1 FROM cells WHERE may_go_on LIMIT 1").fetchall():
            return
        limits.require_at_most(spare, file_limits.MAX_COLUMNS, f"empty cells at the end of a row of {path.name}")
        spare *= 8


def _check_line_breaks(database: Database, name: str, separator: str, width: int, notes: list[str]) -> None:
    """A quote that is never closed makes one cell of the rows after it."""
    columns = ", ".join(f"c{column}" for column in range(width))
    query = f"SELECT rowid + 1, {columns} FROM cells WHERE contains(concat({columns}), chr(10)) ORDER BY rowid"
    rows = database.execute(query).fetchall()
    broken = [(number, cell) for number, *cells in rows for cell in cells if cell and "\n" in cell]
    for number, cell in broken:
        whole_rows = [line.count(separator) == width - 1 for line in cell.splitlines()[1:]]
        if sum(whole_rows) >= max(2, len(whole_rows) - 1):
            raise InputError(f"A quote in row {number:,} of {name} is not closed, so one cell holds the rows after it.")
    if broken:
        notes.append(f"{name} has {count(len(broken), 'quoted cell')} of several lines.")


def _is_full(cells: Sequence[str | None], left_over: str | None) -> bool:
    """A spreadsheet pads a title with empty cells, so the number of cells does not tell the two apart."""
    filled = sum(bool(clean(cell)) for cell in cells)
    return cells[-1] is not None and not clean(left_over) and filled >= min(2, len(cells)) and 2 * filled >= len(cells)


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
        notes.append(f"Skipped {count(titles, 'row')} above the table in {name}.")
    has_header = is_header(first)
    database.execute("DELETE FROM cells WHERE rowid < ?", [start + has_header])

    ragged = f"c{width - 1} IS NULL OR trim(c{width}) != ''"
    query = f"SELECT rowid + 1, c{width - 1} IS NULL FROM cells WHERE {ragged} ORDER BY rowid LIMIT 1"
    for number, is_short in database.execute(query).fetchall():
        raise InputError(
            f"Row {number:,} of {name} has {'fewer' if is_short else 'more'} cells than its {width:,} columns. "
            "Remove or mend it, and quote any cell that holds the separator."
        )
    return first if has_header else [""] * width
