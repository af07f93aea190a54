"""Columns that would make a model look better, or other, than it is. Each test gives its reason, or None."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np

from gatecrash.core.arrays import Floats, Ints, row_blocks
from gatecrash.data.spill import collect, look_up
from gatecrash.data.text.cells import ROWS_GLANCED_AT, Cells, is_unnamed, key, plain_name

MAX_CATEGORIES = 256
# With fewer rows than these, a pattern may well be chance.
ROWS_FOR_A_PATTERN = 20
ROWS_FOR_EACH_VALUE = 5
SAVED_INDEX = "its name marks it as a saved row index"

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid))|.*[a-z](Id|ID)|(?i:index|idx)")
_INDEX_NAME = re.compile(r"(?i:index|unnamed: ?\d+(\.\d+)*)|level_0|__index_level_\d+__|__null_dask_index__")
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4})([ T].*)?"
)


def by_name(header: str) -> str | None:
    if header.upper().endswith(":IGNORE"):
        return "its header says to ignore it"
    if is_unnamed(header):
        return "it has no name"
    if _INDEX_NAME.fullmatch(header):
        return SAVED_INDEX
    if key(header) == "id" or _ID_NAME.fullmatch(plain_name(header)):
        return "its name marks it as an id"
    return None


def saved_index(headers: Sequence[str]) -> set[int]:
    """The columns in which pandas saved its row index. One without a name comes first, and has no header."""
    if all(map(is_unnamed, headers)):
        return set()
    first = takewhile(lambda c: is_unnamed(headers[c]) or headers[c] == f"level_{c}", range(len(headers)))
    return {*first, *(column for column, header in enumerate(headers) if _INDEX_NAME.fullmatch(header))}


def is_index_header(row: Sequence[str]) -> bool:
    """`,0,1`, as pandas writes above an index and columns that have no names."""
    return list(row) == ["", *map(str, range(len(row) - 1))]


def dates(cells: Cells) -> str | None:
    if 2 * sum(bool(_DATE.fullmatch(word)) for word in cells.filled) > len(cells.filled):
        return "it holds dates (give a number instead, such as an age in days)"
    return None


def serial_numbers(values: Floats) -> str | None:
    """Whole numbers that never repeat, and either count the rows or are all long and equally so."""
    if len(values) < ROWS_FOR_A_PATTERN:
        return None
    for part in (values[:ROWS_GLANCED_AT], values):
        if (part != part.round()).any() or len(np.unique(part)) < len(part):
            return None
    low, high = values.min(), values.max()
    if high - low == len(values) - 1 or (low >= 10**6 and high < 10 * low):
        return "its numbers never repeat, and look like ids"
    return None


def free_text(cells: Cells) -> str | None:
    different, filled = len(cells.filled), cells.num_filled
    if len(cells.words) == 1:
        return "it is the same in every row"
    if different > min(max(filled / 2, 10), MAX_CATEGORIES) or different == filled > 3:
        return f"its {different:,} different values look like names or free text"
    words = set(cells.filled)
    for word in words:
        parts = {part.strip() for part in re.split(r"[,;|]", word)}
        if len(parts) > 1 and parts <= words:
            return "it holds lists of words (give each word a column of its own)"
    return None


def copies_label(values: np.ndarray, labels: Ints, *, one_to_one: bool) -> str | None:
    """Whether each of a few values occurs in one class only."""
    num_classes = int(labels.max(initial=0)) + 1
    for part, classes in _glance_then_all(values, labels):
        distinct, codes = np.unique(part, return_inverse=True)
        pairs = len(np.unique(codes * num_classes + classes))
        if pairs > len(distinct) or (one_to_one and pairs > num_classes):
            return None
    if not _enough(classes) or len(distinct) * ROWS_FOR_EACH_VALUE > len(classes):
        return None
    return None if one_to_one and len(distinct) > len(np.unique(classes)) else "it gives the class away"


def numbers_copy_label(values: Floats, labels: Ints) -> str | None:
    """By their values, or by which of them are empty."""
    if reason := copies_label(values, labels, one_to_one=True):
        return reason
    has_gaps = np.isnan(values.max(initial=0))
    return copies_label(np.isnan(values), labels, one_to_one=True) if has_gaps else None


def separates_classes(values: Floats, labels: Ints) -> bool:
    """Whether thresholds on this one number sort every labelled node into its class."""
    for part, classes in _glance_then_all(values, labels):
        order = np.argsort(part)
        changes = np.diff(classes[order]) != 0
        if changes.sum() >= max(len(np.unique(classes)), 1) or not (np.diff(part[order])[changes] > 0).all():
            return False
    return _enough(classes)


def classes_at_ends(ends: Sequence[Ints], labels: Sequence[Ints | None]) -> list[Ints]:
    """For each edge, what a column of it could give away: an end's class, or that of either, or that both have one.

    An end counts if its labelled nodes are enough for a pattern, however many edges each has.
    """
    found = []
    for nodes, classes in zip(ends, labels, strict=True):
        if classes is not None:
            is_linked = np.zeros(len(classes), dtype=bool)
            is_linked[nodes] = True
            found += [look_up(classes.astype(np.int16), nodes)] if _enough(classes[is_linked & (classes >= 0)]) else []
    if len(found) < 2:
        return found
    source, target = found

    def of_both(combine: np.ufunc) -> Ints:
        parts = ((source[rows], target[rows]) for rows in row_blocks(len(source)))
        return collect(np.where(np.minimum(*part) < 0, -1, combine(*part)).astype(np.int16) for part in parts)

    return [source, target, *map(of_both, (np.maximum, np.minimum, np.equal))]


def _glance_then_all(values: np.ndarray, labels: Ints) -> Iterator[tuple[np.ndarray, Ints]]:
    """The labelled rows: first a few from all over, since a pattern that fails there fails for all."""
    for step in dict.fromkeys([max(len(labels) // ROWS_GLANCED_AT, 1), 1]):
        is_labelled = labels[::step] >= 0
        yield values[::step][is_labelled], labels[::step][is_labelled]


def _enough(labels: Ints) -> bool:
    return len(labels) >= ROWS_FOR_A_PATTERN and (np.bincount(labels) >= ROWS_FOR_EACH_VALUE).sum() >= 2
