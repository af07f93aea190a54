"""Node and edge tables that are put together from other files: features and classes apart, or a matrix of links."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gatecrash.core.arrays import Floats, Ints
from gatecrash.core.errors import InputError
from gatecrash.data.array_files import adjacency_edges, open_npz, read_sparse
from gatecrash.data.reading import Options
from gatecrash.data.tables import roles, screening
from gatecrash.data.tables.files import read_table
from gatecrash.data.tables.ids import Numbering
from gatecrash.data.text.cells import Cells, Table, is_unnamed
from gatecrash.data.text.numbers import is_plain_number
from gatecrash.data.text.words import places_among, words_at
from gatecrash.data.wording import count, listing

ROW_NUMBER = "(row)"
MATRIX_KEYS = {"data", "indices", "indptr", "shape", "format", "row", "col", "coords", "_is_array"}


def with_features(nodes: Table, id_column: int, path: Path, notes: list[str]) -> Table:
    """A row for each row of the file, whose ids are in its first column, or in one named as the node table's is."""
    ids = nodes.fetch(id_column)
    wide = read_table(path, notes, is_header=lambda row: row[0] not in ids and not all(map(is_plain_number, row)))
    (key, *_) = wide.matches(nodes.headers[id_column]) or [_first_ids(wide)]
    owners = wide.fetch(key)
    if len(ids.words) < len(ids.codes):
        raise InputError(f"{nodes.place(id_column)} repeats an id. Give each node one row.")
    if bare := words_at(ids.filled, np.flatnonzero(places_among(ids.filled, owners.words) < 0)):
        raise InputError(f"{path.name} has no row for {count(len(bare), 'node')} of {nodes.name}: {listing(bare, 3)}.")
    rows = Numbering(ids.words, ids.codes).nodes_of(owners)
    own, added = (
        [column for column in range(len(table.headers)) if column != taken]
        for table, taken in ((nodes, id_column), (wide, key))
    )
    index = screening.saved_index(wide.headers)
    notes += [f"{wide.place(column)} was left out: {screening.SAVED_INDEX}." for column in added if column in index]
    added = [column for column in added if column not in index]
    names = [f"feature {n}" if is_unnamed(wide.headers[c]) else wide.headers[c] for n, c in enumerate(added)]

    def fetch(column: int) -> Cells:
        if 0 < column <= len(own):
            return _looked_up(nodes.fetch(own[column - 1]), rows)
        return wide.fetch(added[column - 1 - len(own)] if column else key)

    def numbers(column: int) -> Floats | None:
        return wide.numbers(added[column - 1 - len(own)]) if column > len(own) else None

    headers = [nodes.headers[id_column], *(nodes.headers[column] for column in own), *names]
    return Table(f"{nodes.name} and {path.name}", headers, fetch, wide.separator, numbers)


def _first_ids(table: Table) -> int:
    """The first column or, after a saved index, the next if it is named like an id."""
    index = screening.saved_index(table.headers)
    first = next((column for column in range(len(table.headers)) if column not in index), 0)
    return first if screening.by_name(table.headers[first]) else 0


def _looked_up(cells: Cells, rows: Ints) -> Cells:
    """Row -1 is an empty cell."""
    shift = int("" not in cells)
    return Cells([*[""] * shift, *cells.words], np.append(cells.codes + shift, 0)).take(rows)


def is_bare_matrix(path: Path) -> bool:
    if path.suffix.lower() != ".npz":
        return False
    with open_npz(path) as file:
        return set(file) <= MATRIX_KEYS


def beside_matrix(nodes: Table, path: Path, options: Options, notes: list[str]) -> tuple[Table, Table, Options]:
    """The node table, the matrix as an edge table, and the options with the column of ids. Row i is node i."""
    with open_npz(path) as file:
        size, edges = adjacency_edges(read_sparse(file))
    if size != len(nodes.fetch(0).codes):
        raise InputError(f"{path.name} links {size:,} nodes, but {nodes.name} has {len(nodes.fetch(0).codes):,} rows.")
    if (id_column := _id_column(nodes, options)) is None:
        nodes, id_column = _numbered(nodes, size), len(nodes.headers)
    ids = nodes.fetch(id_column)
    in_order = list(map(str, range(size)))
    if set(ids.words) == set(in_order) and [ids.words[code] for code in ids.codes] != in_order:
        raise InputError(
            f"{nodes.place(id_column)} numbers the nodes in another order than the rows, so {path.name} could mean "
            "either. Sort the table as the matrix is, and number its rows in that order."
        )
    notes.append(f"Row i of {path.name} was taken for row i of {nodes.name}.")
    ends = [Cells(ids.words, ids.codes[end]) for end in (edges.source, edges.target)]
    weight = edges.weight
    links = Table(
        path.name,
        ["source", "target", *["weight"] * (weight is not None)],
        lambda column: ends[column] if column < 2 else Cells.of(np.asarray(weight).tolist()),
        numbers=lambda column: weight if column == 2 else None,
    )
    return nodes, links, replace(options, id=nodes.headers[id_column])


def _id_column(nodes: Table, options: Options) -> int | None:
    """The one that is named so, or else the first, if it never repeats and holds no quantity."""
    if options.id is not None:
        return nodes.find(options.id, "--id")
    first = nodes.fetch(column := _first_ids(nodes))
    is_no_quantity = screening.by_name(nodes.headers[column]) or not all(map(is_plain_number, first.filled))
    is_id = is_no_quantity and len(first.filled) == len(first.codes)
    return next(iter(nodes.called(roles.ID_NAMES)), column if is_id else None)


def _numbered(nodes: Table, size: int) -> Table:
    last = len(nodes.headers)
    return replace(
        nodes,
        headers=[*nodes.headers, ROW_NUMBER],
        fetch=lambda column: Cells.of(range(size)) if column == last else nodes.fetch(column),
        numbers=lambda column: None if column == last else nodes.numbers(column),
    )
