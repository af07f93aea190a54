"""The edges in an edge table, with their weights and attributes."""

import numpy as np

from gatecrash.core.arrays import Floats
from gatecrash.core.errors import InputError
from gatecrash.data.edges import Edges
from gatecrash.data.tables.cells import Table
from gatecrash.data.tables.features import encode, fill_gaps, join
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
    known = (source >= 0) & (target >= 0)
    if not known.all():
        strangers = sorted({word for end in cells for word in end.words} - position.keys())
        if named_ends(strangers) and not named_ends(table.headers):
            raise InputError(f"{table.name} has a row above its header: {listing(table.headers)}. Remove that row.")
        unknown, lost = listing(strangers, 3), int((~known).sum())
        if 2 * lost > len(known):
            raise InputError(
                f"{lost:,} of the {count(len(known), 'edge')} in {table.name} name ids that no node has: {unknown}. "
                f"The nodes' ids are {listing(position, 3)}. Check --id, and that both files spell ids alike."
            )
        notes.append(f"Dropped {count(lost, 'edge')} to unknown ids: {unknown}.")
        table = table.take(known)

    free = [column for column in range(len(table.headers)) if column not in (*ends, *ignored)]
    weights = [column for column in table.called(WEIGHT_NAMES) if column in free][:1]
    weight = _weights(table, weights[0], notes) if weights else None
    attributes, columns = join(encode(table, [column for column in free if column not in weights], None, notes))
    if columns:
        notes.append(f"Edge attributes come from {listing(column.name for column in columns)}.")
    return Edges(source[known], target[known], weight, attributes)


def _weights(table: Table, column: int, notes: list[str]) -> Floats | None:
    cells, place = table.fetch(column), table.place(column)
    if not cells.filled:
        notes.append(f"{place} was left out: it is empty.")
        return None
    values = read_numbers(cells, place, table.separator, notes)
    if values is None:
        refuse_spoilt_numbers(cells, place)
        raise InputError(f"{place} must hold numbers, not {listing(cells.filled, 3)}.")
    notes.append(f"Edge weights come from {table.names([column])}.")
    return fill_gaps(values[cells.codes], place, notes).astype(np.float32)
