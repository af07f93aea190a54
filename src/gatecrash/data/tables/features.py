"""Columns of a table as a matrix of numbers, in the user's own units and the file's own order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gatecrash.core.arrays import Floats, Ints, row_blocks
from gatecrash.core.errors import InputError
from gatecrash.core.graph.column import Column, packed_gaps
from gatecrash.core.graph.limits import check_feature_shape
from gatecrash.core.runtime.progress import track
from gatecrash.data.edges import edge_floats
from gatecrash.data.file_limits import check_streamed_features
from gatecrash.data.spill import collect, look_up, should_spill
from gatecrash.data.tables import screening
from gatecrash.data.text.cells import Cells, Table, key, plain_name
from gatecrash.data.text.labels import near_twins
from gatecrash.data.text.numbers import read_lists, read_numbers, refuse_spoilt_numbers
from gatecrash.data.wording import count, quote

EMPTY_CATEGORY = "(empty)"
MOST_REPEATED_IDS = 0.25
LIST_NAMES = ("feature", "features", "feat", "featureids", "embedding", "vector")


@dataclass(frozen=True)
class Block:
    """What one column becomes."""

    name: str
    values: Floats
    categories: tuple[str, ...] = ()
    gaps: str = ""


def encode(
    table: Table, columns: Sequence[int], labels: Sequence[Ints], notes: list[str], *, of_edges: bool = False
) -> list[Block]:
    """A block for each column that can serve as a feature, and a note on each that cannot.

    Each of `labels` has a class for every row, which no column may give away.
    """
    blocks: list[Block] = []
    index = screening.saved_index(table.headers)
    width = packed = 0
    for column in track(columns, f"Columns of {table.name}"):
        remarks: list[str] = []
        block = screening.SAVED_INDEX if column in index else _encode(table, column, labels, of_edges, remarks)
        if isinstance(block, str):
            notes.append(f"{table.place(column)} was left out: {block}.")
            continue
        notes.extend(remarks)
        blocks.append(block)
        width += block.values.shape[1]
        check_streamed_features(len(block.values), width)
        if should_spill(sum(held.values.nbytes for held in blocks[packed:])):
            blocks[packed:], packed = _side_by_side(blocks[packed:]), len(blocks)
    return blocks


def join(blocks: Sequence[Block]) -> tuple[Floats | None, tuple[Column, ...]]:
    if not blocks:
        return None, ()
    stops = np.cumsum([block.values.shape[1] for block in blocks]).tolist()
    check_streamed_features(len(blocks[0].values), stops[-1])
    columns = tuple(
        Column(block.name, stop - block.values.shape[1], stop, block.categories, block.gaps)
        for block, stop in zip(blocks, stops, strict=True)
    )
    if len(blocks) == 1:
        return blocks[0].values, columns
    parts = row_blocks(len(blocks[0].values), stops[-1])
    return collect(np.hstack([block.values[rows] for block in blocks]) for rows in parts), columns


def _side_by_side(blocks: Sequence[Block]) -> list[Block]:
    """The blocks as views of one spilt matrix. A file for each would run out of file descriptors."""
    matrix, columns = join(blocks)
    assert matrix is not None
    matrix = collect([matrix]) if len(blocks) == 1 and matrix.flags.writeable else matrix
    return [replace(block, values=matrix[:, at.start : at.stop]) for block, at in zip(blocks, columns, strict=True)]


def mark_ids(rows: Ints, ids: np.ndarray, shape_rows: int, place: str, values: Floats | float = 1.0) -> Floats:
    """A matrix in which each feature id is a column."""
    wrong = ids[~np.isfinite(ids) | (ids < 0) | (ids != np.round(ids))]
    if len(wrong):
        raise InputError(f"{place} must hold feature ids, which are whole numbers from 0, not {wrong[0]:g}.")
    width = int(ids.max(initial=0)) + 1
    check_feature_shape(shape_rows, width)
    matrix = np.zeros((shape_rows, width), dtype=np.float32)
    matrix[rows, ids.astype(np.int64)] = values
    return matrix


def _encode(table: Table, column: int, labels: Sequence[Ints], of_edges: bool, notes: list[str]) -> Block | str:
    """The column's block, or the reason why it has none."""
    header, place = table.headers[column], table.place(column)
    name, reason = plain_name(header), screening.by_name(header)

    def of_numbers(values: Floats) -> Block | str:
        # An edge's times never repeat either.
        serial = None if of_edges else screening.serial_numbers(values)
        return serial or _numbers(name, values, labels, place, notes, edge_floats if of_edges else as_floats)

    if (plain := table.numbers(column)) is not None:
        return reason or (of_numbers(plain) if plain.ndim == 1 else Block(name, plain))
    cells = table.fetch(column)
    if reason := "it is empty" if not cells.filled else reason or screening.dates(cells):
        return reason
    # `0,1` is a number with a decimal comma, unless the header promises a list.
    lists = read_lists(cells) if key(header) in LIST_NAMES or "[]" in header else None
    numbers = None if lists else read_numbers(cells, place, table.separator, notes)
    if numbers is not None:
        return of_numbers(numbers[cells.codes])
    if lists := lists or read_lists(cells):
        is_empty = np.array([items is None for items in lists])[cells.codes]
        return Block(name, _lists(cells, lists, place, notes), gaps=packed_gaps(is_empty))
    refuse_spoilt_numbers(cells, place)
    return _categories(name, cells, labels, place, notes)


def _numbers(
    name: str, values: Floats, labels: Sequence[Ints], place: str, notes: list[str], stored: Callable[[Floats], Floats]
) -> Block | str:
    screened = screened_numbers(values, labels, place, notes)
    if isinstance(screened, str):
        return screened
    return Block(name, stored(screened)[:, None], gaps=packed_gaps(np.isnan(values)))


def screened_numbers(values: Floats, labels: Sequence[Ints], place: str, notes: list[str]) -> Floats | str:
    """The values with their gaps filled, or the reason why they are left out."""
    if reason := next(filter(None, (screening.numbers_copy_label(values, classes) for classes in labels)), None):
        return reason
    values = fill_gaps(values, place, notes)
    if any(screening.separates_classes(values, classes) for classes in labels):
        notes.append(f"{place} alone tells the classes apart. If it was derived from them, pass it to --ignore.")
    return values


def as_floats(values: Floats) -> Floats:
    return collect(values[rows].astype(np.float32) for rows in row_blocks(len(values)))


def fill_gaps(values: Floats, place: str, notes: list[str]) -> Floats:
    if not np.isnan(values.max(initial=0)):
        return values
    empty = np.isnan(values)
    # The lower median is a value that occurs, so whole numbers and booleans stay what they are.
    median = np.quantile(values[~empty], 0.5, method="lower")
    notes.append(f"{place} has {count(int(empty.sum()), 'empty cell')}, filled with its median, {median:g}.")
    return np.where(empty, median, values)


def _lists(cells: Cells, lists: list[Floats | None], place: str, notes: list[str]) -> Floats:
    empty = sum(size for items, size in zip(lists, cells.counts.tolist(), strict=True) if items is None)
    if empty:
        notes.append(f"{place} has {count(empty, 'empty cell')}, filled with zeros.")
    filled = {code: items for code, items in enumerate(lists) if items is not None}
    lengths = sorted({len(items) for items in filled.values()})
    flat = np.concatenate(list(filled.values()))
    if not np.isfinite(flat).all():
        raise InputError(f"{place} holds a list with NaN or an infinite value in it.")
    if len(lengths) == 1:
        check_feature_shape(len(cells.codes), lengths[0])
        matrix = np.zeros((len(lists), lengths[0]), dtype=np.float32)
        matrix[list(filled)] = flat.reshape(len(filled), -1)
        return matrix[cells.codes]

    # A word may occur twice in a text, but in rows of values that were cut short most numbers repeat.
    repeats = sum(len(ids) - len(set(ids)) for ids in filled.values())
    if (flat != flat.round()).any() or flat.min() < 0 or repeats > MOST_REPEATED_IDS * len(flat):
        raise InputError(
            f"{place} holds lists of {lengths[0]:,} to {lengths[-1]:,} numbers. They must be equally long."
        )
    check_feature_shape(len(cells.codes), int(flat.max()) + 1)
    notes.append(f"{place} holds lists of different lengths, which were read as feature ids.")
    rows = np.repeat(list(filled), [len(ids) for ids in filled.values()])
    return mark_ids(rows, flat, len(lists), place)[cells.codes]


def _categories(name: str, cells: Cells, labels: Sequence[Ints], place: str, notes: list[str]) -> Block | str:
    leaks = (screening.copies_label(cells.codes, classes, one_to_one=False) for classes in labels)
    if reason := screening.free_text(cells) or next(filter(None, leaks), None):
        return reason
    if empty := len(cells.codes) - cells.num_filled:
        notes.append(f"{place} has {count(empty, 'empty cell')}, made a category of its own.")
    if twins := near_twins(cells.filled):
        notes.append(f"{place} holds both {quote(twins[0])} and {quote(twins[1])}, which were kept apart.")
    check_streamed_features(len(cells.codes), len(cells.words))
    one_hot = look_up(np.eye(len(cells.words), dtype=np.float32), cells.codes)
    return Block(name, one_hot, tuple(word or EMPTY_CATEGORY for word in cells.words))
