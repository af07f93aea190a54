"""Classes and splits from columns of a node table."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import SPLITS, UNLABELLED
from gatecrash.data.limits import MAX_CLASSES
from gatecrash.data.splits import Split
from gatecrash.data.text.cells import Cells, Table, key
from gatecrash.data.text.numbers import is_missing, is_plain_number, read_numbers
from gatecrash.data.wording import count, listing, quote

PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "dev": 1, "test": 2, "testing": 2}
MASKS = {"trainmask": 0, "valmask": 1, "validmask": 1, "testmask": 2}


def read_classes(cells: Cells, place: str, notes: list[str]) -> tuple[Ints, tuple[str, ...]]:
    """Each row's class number, and the classes' names: in numerical order, or else alphabetical."""
    known = [word for word in cells.words if not is_missing(word)]
    if all(map(is_plain_number, known)):
        number, names = _numbered(known, place)
    else:
        number, names = _named(cells.filled, place)
        if len(known) < len(names):
            doubtful = listing(filter(is_missing, names))
            notes.append(f"{doubtful} counts as a class. For a node without a label, leave the cell empty.")
    if len(names) > MAX_CLASSES:
        raise InputError(f"{place} holds {len(names):,} different values, and the limit is {MAX_CLASSES:,} classes.")
    blanks = [word for word in cells.words if word not in number]
    labels = cells.positions_in(number)
    if blanks:
        nodes = count(int((labels == UNLABELLED).sum()), "node")
        notes.append(f"No label for {nodes}, where the class is {listing(blanks)}.")
    return labels, names


def _numbered(words: list[str], place: str) -> tuple[dict[str, int], tuple[str, ...]]:
    for word in words:
        if not float(word).is_integer():
            raise InputError(f"{place} holds {quote(word)}. gatecrash audits classifiers, so it needs classes.")
    value = {word: int(float(word)) for word in words}
    if 0 in value.values():
        value = {word: number for word, number in value.items() if number != UNLABELLED}
    classes = sorted(set(value.values()))
    if classes and classes[0] == 0 and classes[-1] < 2 * len(classes):
        # A model's outputs follow the class numbers, even if a class has no node here.
        classes = list(range(classes[-1] + 1))
    position = {number: index for index, number in enumerate(classes)}
    typed = {number: word for word, number in value.items() if word.isdecimal()}
    return {word: position[number] for word, number in value.items()}, tuple(typed.get(c, str(c)) for c in classes)


def _named(words: Sequence[str], place: str) -> tuple[dict[str, int], tuple[str, ...]]:
    if twins := near_twins(words):
        raise InputError(f"{place} holds both {quote(twins[0])} and {quote(twins[1])}. Spell each class one way.")
    return {word: number for number, word in enumerate(words)}, tuple(words)


def near_twins(words: Sequence[str]) -> tuple[str, str] | None:
    """Two words that differ only in case, width or a final full stop."""
    seen: dict[str, str] = {}
    for word in words:
        first = seen.setdefault(unicodedata.normalize("NFKC", word).casefold().rstrip("."), word)
        if first != word:
            return first, word
    return None


def read_split(table: Table, free: list[int], notes: list[str]) -> tuple[Split | None, list[int]]:
    """The split in a column such as `split`, or in `train_mask` and its like, and the columns that held it."""
    part = None
    used = [column for column in table.called(("split", "set", "subset", "partition", "fold")) if column in free]
    used = [column for column in used if any(word.casefold() in PARTS for word in table.fetch(column).words)][:1]
    if used:
        cells = table.fetch(used[0])
        strays = [word for word in cells.words if word.casefold() not in PARTS and not is_missing(word)]
        if strays:
            raise InputError(f"{table.place(used[0])} holds {quote(strays[0])}. Use {', '.join(SPLITS)} or nothing.")
        part = np.array([PARTS.get(word.casefold(), -1) for word in cells.words])[cells.codes]
    nodes = [np.empty(0, dtype=np.int64) if part is None else np.flatnonzero(part == index) for index in range(3)]

    for column in [] if used else [column for column in table.called(MASKS) if column in free]:
        cells = table.fetch(column)
        values = read_numbers(cells, table.place(column), table.separator, notes)
        if values is None or not np.isin(np.nan_to_num(values), (0, 1)).all():
            raise InputError(f"{table.place(column)} must hold true or false, not {listing(cells.filled, 3)}.")
        nodes[MASKS[key(table.headers[column])]] = np.flatnonzero(values[cells.codes] == 1)
        used.append(column)
    if not used:
        return None, []
    notes.append(f"The split comes from {table.names(used)}.")
    return (nodes[0], nodes[1], nodes[2]), used
