"""The edges in an edge table, with their weights and attributes."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import chain

import numpy as np

from gatecrash.core.arrays import Floats, Ints, row_blocks
from gatecrash.core.errors import InputError
from gatecrash.data.edges import Edges, edge_floats
from gatecrash.data.spill import collect, select
from gatecrash.data.tables.ends import named_ends
from gatecrash.data.tables.features import encode, join, screened_numbers
from gatecrash.data.tables.ids import Numbering
from gatecrash.data.tables.roles import WEIGHT_NAMES
from gatecrash.data.tables.screening import classes_at_ends
from gatecrash.data.text.cells import Table, plain_name
from gatecrash.data.text.numbers import read_numbers, refuse_spoilt_numbers
from gatecrash.data.wording import count, listing, quote

MOST_UNKNOWN = 0.01
TYPE_NAMES = ("type", "edgetype", "etype", "relation", "relationtype", "rel", "reltype", "relationshiptype")
RESPELLINGS: dict[str, Callable[[str], str]] = {
    "One file has lost the ids' leading zeros": lambda word: word.lstrip("0"),
    "One file writes the ids as decimals, such as 7.0": lambda word: re.sub(r"[.,]0+$", "", word),
    "The files differ in upper and lower case": str.casefold,
}
_ROUNDED = re.compile(r"\d([.,]\d+)?e\+\d+", re.I)


def other_inputs(table: Table, taken: Collection[int]) -> tuple[str, ...]:
    """The names under which a model may expect one of the table's columns on its own."""
    free = [column for column in range(len(table.headers)) if column not in (*taken, *table.called(WEIGHT_NAMES))]
    names = [name for column in free if (name := plain_name(table.headers[column])).startswith("edge_")]
    is_typed = any(column in free and len(table.fetch(column).words) > 1 for column in table.called(TYPE_NAMES))
    return tuple(dict.fromkeys(name for name in [*names, *["edge_type"] * is_typed] if name != "edge_attr"))


def read_edges(
    table: Table,
    ends: tuple[int, int],
    numberings: tuple[Numbering, Numbering],
    labels: tuple[Ints | None, Ints | None],
    ignored: list[int],
    allows_unknown: bool,
    notes: list[str],
    relation: str = "",
) -> Edges:
    cells = [table.fetch(end) for end in ends]
    source, target = map(Numbering.nodes_of, numberings, cells, strict=True)
    title = f"Edges of {quote(relation)}" if relation else "Edges"
    notes.append(
        f"{title}: {count(len(source), 'row')} of {table.name}, "
        f"from {table.names(ends[:1])} to {table.names(ends[1:])}."
    )
    known = collect((source[rows] >= 0) & (target[rows] >= 0) for rows in row_blocks(len(source)))
    if not known.all():
        strangers = sorted(
            {word for words in map(Numbering.strangers, numberings, cells, strict=True) for word in words}
        )
        if named_ends(strangers) and not named_ends(table.headers):
            raise InputError(f"{table.name} has a row above its header: {listing(table.headers)}. Remove that row.")
        unknown, lost = listing(strangers, 3), len(known) - int(np.count_nonzero(known))
        if lost == len(known) or (lost > MOST_UNKNOWN * len(known) and not allows_unknown):
            ids = numberings[int(np.count_nonzero(target < 0) > np.count_nonzero(source < 0))].ids
            raise InputError(
                f"{lost:,} of the {count(len(known), 'edge')} in {table.name} name ids that no node has: {unknown}. "
                f"The nodes' ids are {listing(ids, 3)}. {_likely_cause(strangers, ids)}"
            )
        notes.append(f"Dropped {count(lost, 'edge')} to {count(len(strangers), 'unknown id')}.")
        table, source, target = table.take(known), select(source, known), select(target, known)

    free = [column for column in range(len(table.headers)) if column not in (*ends, *ignored)]
    weights = [column for column in table.called(WEIGHT_NAMES) if column in free][:1]
    classes = classes_at_ends((source, target), labels) if free else []
    weight = _weights(table, weights[0], classes, notes) if weights else None
    free = [column for column in free if column not in weights]
    attributes, columns = join(encode(table, free, classes, notes, of_edges=True))
    if columns:
        notes.append(f"Edge attributes come from {listing(column.name for column in columns)}.")
    return Edges(source, target, weight, attributes, tuple(replace(column, gaps="") for column in columns))


def _likely_cause(strangers: list[str], ids: Collection[str]) -> str:
    for cause, respelt in RESPELLINGS.items():
        known = set(map(respelt, strangers)).intersection(map(respelt, ids))
        if 2 * sum(respelt(word) in known for word in strangers if word) > len(strangers):
            return f"{cause}. Export them as text."
    if any(map(_ROUNDED.fullmatch, chain(strangers, ids))):
        return "A spreadsheet has rounded long ids, as in 1.2E+15. Export them again, as text."
    return (
        "Check --id and --ends, and that the node table is whole. If it is a sample on purpose, pass "
        "--allow-unknown-ids to drop those edges."
    )


def _weights(table: Table, column: int, classes: list[Ints], notes: list[str]) -> Floats | None:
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
    weights = screened_numbers(values, classes, place, remarks := list[str]())
    if isinstance(weights, str):
        notes.append(f"{place} was left out: {weights}.")
        return None
    notes += [f"Edge weights come from {table.names([column])}.", *remarks]
    return edge_floats(weights)
