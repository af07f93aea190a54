"""The edges in an edge table, with their weights and attributes."""

import numpy as np

from gatecrash.core.arrays import Floats, row_blocks
from gatecrash.core.errors import InputError
from gatecrash.data.edges import Edges
from gatecrash.data.spill import collect, select
from gatecrash.data.tables.cells import Table
from gatecrash.data.tables.features import as_floats, encode, fill_gaps, join
from gatecrash.data.tables.numbers import read_numbers, refuse_spoilt_numbers
from gatecrash.data.tables.roles import WEIGHT_NAMES, named_ends
from gatecrash.data.wording import count, listing


def read_edges(
    table: Table, ends: tuple[int, int], position: dict[str, int], ignored: list[int], notes: list[str]
) -> Edges:
    cells = [table.fetch(end) for end in ends]
    source, target = (end.positions_in(position) for end in cells)
    notes.append(
        f"Edges: {count(len(source), 'row')} of {table.name}, from {table.names(ends[:1])} to {table.names(ends[1:])}."
    )
    known = collect((source[rows] >= 0) & (target[rows] >= 0) for rows in row_blocks(len(source)))
    if not known.all():
        strangers = sorted({word for end in cells for word in end.words} - position.keys())
        if named_ends(strangers) and not named_ends(table.headers):
            raise InputError(f"{table.name} has a row above its header: {listing(table.headers)}. Remove that row.")
        unknown, lost = listing(strangers, 3), len(known) - int(np.count_nonzero(known))
        if 2 * lost > len(known):
            raise InputError(
                f"{lost:,} of the {count(len(known), 'edge')} in {table.name} name ids that no node has: {unknown}. "
                f"The nodes' ids are {listing(position, 3)}. Check --id, and that both files spell ids alike."
            )
        notes.append(f"Dropped {count(lost, 'edge')} to unknown ids: {unknown}.")
        table, source, target = table.take(known), select(source, known), select(target, known)

    free = [column for column in range(len(table.headers)) if column not in (*ends, *ignored)]
    weights = [column for column in table.called(WEIGHT_NAMES) if column in free][:1]
    weight = _weights(table, weights[0], notes) if weights else None
    attributes, columns = join(encode(table, [column for column in free if column not in weights], None, notes))
    if columns:
        notes.append(f"Edge attributes come from {listing(column.name for column in columns)}.")
    return Edges(source, target, weight, attributes)


def _weights(table: Table, column: int, notes: list[str]) -> Floats | None:
    place, values = table.place(column), table.numbers(column)
    if values is None or values.ndim > 1:
        cells = table.fetch(column)
        if not cells.filled:
            notes.append(f"{place} was left out: it is empty.")
            return None
        numbers = read_numbers(cells, place, table.separator, notes)
        if numbers is None:
            refuse_spoilt_numbers(cells, place)
            raise InputError(f"{place} must hold numbers, not {listing(cells.filled, 3)}.")
        values = numbers[cells.codes]
    notes.append(f"Edge weights come from {table.names([column])}.")
    return as_floats(fill_gaps(values, place, notes))
