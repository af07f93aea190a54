"""Columns that would make a model look better, or other, than it is. Each test gives its reason, or None."""

import re
from collections.abc import Iterator

import numpy as np

from gatecrash.core.arrays import Floats, Ints
from gatecrash.data.text.cells import ROWS_GLANCED_AT, Cells, is_unnamed, key, plain_name

MAX_CATEGORIES = 256
# With fewer rows than these, a pattern may well be chance.
ROWS_FOR_A_PATTERN = 20
ROWS_FOR_EACH_VALUE = 5

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid))|.*[a-z](Id|ID)|(?i:index|idx|unnamed: \d+)")
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4})([ T].*)?"
)


def by_name(header: str) -> str | None:
    if header.upper().endswith(":IGNORE"):
        return "its header says to ignore it"
    if is_unnamed(header):
        return "it has no name"
    if key(header) == "id" or _ID_NAME.fullmatch(plain_name(header)):
        return "its name marks it as an id"
    return None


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
    num_classes = labels.max() + 1
    for part, classes in _glance_then_all(values, labels):
        distinct, codes = np.unique(part, return_inverse=True)
        pairs = len(np.unique(codes * num_classes + classes))
        if pairs > len(distinct) or (one_to_one and pairs > num_classes):
            return None
    if not _enough(classes) or len(distinct) * ROWS_FOR_EACH_VALUE > len(classes):
        return None
    return None if one_to_one and len(distinct) > len(np.unique(classes)) else "it gives the class away"


def separates_classes(values: Floats, labels: Ints) -> bool:
    """Whether thresholds on this one number sort every labelled node into its class."""
    for part, classes in _glance_then_all(values, labels):
        order = np.argsort(part)
        changes = np.diff(classes[order]) != 0
        if changes.sum() >= max(len(np.unique(classes)), 1) or not (np.diff(part[order])[changes] > 0).all():
            return False
    return _enough(classes)


def _glance_then_all(values: np.ndarray, labels: Ints) -> Iterator[tuple[np.ndarray, Ints]]:
    """The labelled rows: first a few from all over, since a pattern that fails there fails for all."""
    for step in dict.fromkeys([max(len(labels) // ROWS_GLANCED_AT, 1), 1]):
        is_labelled = labels[::step] >= 0
        yield values[::step][is_labelled], labels[::step][is_labelled]


def _enough(labels: Ints) -> bool:
    return len(labels) >= ROWS_FOR_A_PATTERN and (np.bincount(labels) >= ROWS_FOR_EACH_VALUE).sum() >= 2
