"""A separate file that lists which features each node has."""

import json
from pathlib import Path

import numpy as np

from gatecrash.core.arrays import Floats, Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.limits import check_feature_shape
from gatecrash.data.file_limits import check_parsed_size
from gatecrash.data.reading import reading
from gatecrash.data.tables.features import Block, mark_ids
from gatecrash.data.tables.files import read_table
from gatecrash.data.tables.ids import Numbering
from gatecrash.data.tables.screening import saved_index
from gatecrash.data.text.cells import Cells, Table, clean
from gatecrash.data.text.numbers import read_numbers
from gatecrash.data.wording import count, listing

ID_COLUMNS = ("featureid", "feature", "featid")


def lists_feature_ids(path: Path) -> bool:
    """As against a table with a row of features for each node."""
    return path.suffix.lower() == ".json" or bool(read_table(path, []).called(ID_COLUMNS))


def read_feature_file(path: Path, numbering: Numbering, notes: list[str]) -> Block:
    """JSON of the form `{"node": [feature ids]}`, or a table of `node, feature_id` and, optionally, `value`."""
    owners, ids, values = _from_json(path, notes) if path.suffix.lower() == ".json" else _from_table(path, notes)
    rows = numbering.nodes_of(owners)
    known = rows >= 0
    if not known.all():
        unknown = numbering.strangers(owners)
        if 2 * len(unknown) > len(owners.words):
            raise InputError(f"Most of the nodes in {path.name} are not in the node table: {listing(unknown, 3)}.")
        notes.append(f"Dropped the features of {count(len(unknown), 'unknown id')}.")
    if bare := len(numbering) - len(np.unique(rows[known])):
        notes.append(f"{path.name} lists no features for {count(bare, 'node')}, left at zero.")
    # Where a pair is repeated the largest value is written last, whatever the order of the rows.
    order = np.flatnonzero(known)[np.argsort(values[known])]
    return Block(path.name.split(".")[0], mark_ids(rows[order], ids[order], len(numbering), path.name, values[order]))


def _from_json(path: Path, notes: list[str]) -> tuple[Cells, Floats | Ints, Floats]:
    check_parsed_size(path)
    with reading(path):
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or not all(isinstance(items, list) for items in content.values()):
            raise InputError(f'{path.name} must list the feature ids of each node, as in {{"a": [3, 17]}}.')
        numbers = np.array([item for items in content.values() for item in items], dtype=np.float64)
    owners = Cells.of(clean(node) for node, items in content.items() for _ in items)
    lengths = {len(items) for items in content.values()}
    repeats = any(len(set(items)) < len(items) for items in content.values())
    if len(lengths) == 1 and (repeats or (numbers != numbers.round()).any() or (numbers < 0).any()):
        check_feature_shape(len(content), *lengths)
        notes.append(f"Features come from {path.name}, which holds a row of values for each node.")
        return owners, np.tile(np.arange(*lengths), len(content)), numbers
    notes.append(f"Features come from {path.name}, which lists feature ids.")
    return owners, numbers, np.ones(len(numbers))


def _from_table(path: Path, notes: list[str]) -> tuple[Cells, Floats, Floats]:
    table = read_table(path, notes)
    ids, values = table.called(ID_COLUMNS), table.called(("value",))
    owners = [column for column in range(len(table.headers)) if column not in ids + values]
    if len(owners) > 1:
        owners = [column for column in owners if column not in saved_index(table.headers)]
    if len(ids) != 1 or len(owners) != 1:
        raise InputError(
            f"{path.name} must have a column of node ids, feature_id and, optionally, value, not "
            f"{listing(table.headers)}. Columns of features belong in the node table."
        )
    notes.append(f"Features come from {path.name}, which lists feature ids.")
    numbers = _numbers(table, ids[0], notes)
    return table.fetch(owners[0]), numbers, _numbers(table, values[0], notes) if values else np.ones(len(numbers))


def _numbers(table: Table, column: int, notes: list[str]) -> Floats:
    cells = table.fetch(column)
    numbers = read_numbers(cells, table.place(column), table.separator, notes)
    if numbers is None or np.isnan(numbers).any():
        raise InputError(f"{table.place(column)} must hold a number in every row.")
    return numbers[cells.codes]
