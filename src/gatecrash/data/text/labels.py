"""Classes and splits from columns of a node table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import SPLITS, UNLABELLED
from gatecrash.core.graph.limits import MAX_CLASSES
from gatecrash.core.graph.split_fields import PARTS, Split, part_named, words_of
from gatecrash.data.text.cells import Cells, Table, key, plain_name
from gatecrash.data.text.numbers import is_missing, is_plain_number, read_numbers
from gatecrash.data.wording import count, listing, quote

SPLIT_WORDS = {"split", "set", "subset", "partition", "fold"}
# Unlike `is_test` or `partition`, these are seldom features.
SPLIT_NAMES = ("split", "splits", "datasplit", "fold", "train", "istrain", "intrain", "traintest", "traintestsplit")
_MARKS = {"0", "1", "0.", "1.", "0.0", "1.0"}
_BREAK = r"[|;,]"
# NumPy prints a list without commas.
_SPACED_BREAK = rf"{_BREAK}|'\s+'|(?<=[\d.])\s+(?=\d)"


def read_classes(cells: Cells, place: str, notes: list[str]) -> tuple[Ints, tuple[str, ...]]:
    """Each row's class number, and the classes' names: in numerical order, or else alphabetical."""
    known = [word for word in cells.words if not is_missing(word)]
    if all(map(is_plain_number, known)):
        number, names = _numbered(known, place)
    else:
        _refuse_several_labels(cells.filled, place)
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


def _refuse_several_labels(words: Sequence[str], place: str) -> None:
    """`red|green` beside `green` is two labels. `Food, Drink` is one name, and what all nodes have is no label."""
    given = {word: _items(word) for word in words if not is_missing(word)}
    # `[1, 0, 1]` marks the first label and the third.
    are_marks = len({*map(len, given.values())}) == 1 and all({*items} <= _MARKS for items in given.values())
    lists: dict[str, set[object]] = {
        word: {place for place, item in enumerate(items) if float(item)} if are_marks else {*items}
        for word, items in given.items()
    }
    times = Counter(item for items in lists.values() for item in items)
    for word, items in lists.items():
        own = [item for item in items if times[item] < len(lists)]
        if len(own) > 1 and any(times[item] > 1 for item in own):
            raise InputError(
                f"{place} gives a node several labels, as in {quote(word)}. gatecrash audits one class for each "
                "node. Give the label to audit a column of 0 and 1, and pass that to --label. If each cell is the "
                "name of one class, write it without separators."
            )


def _items(word: str) -> list[str]:
    inner = word.strip("[](){} ")
    is_spaced = inner != word or all(map(is_plain_number, inner.split()))
    items = (item.strip("'\" ") for item in re.split(_SPACED_BREAK if is_spaced else _BREAK, inner))
    return list(filter(None, items))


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
    used = [column for column in free if _names_the_parts(table, column)][:1]
    if used:
        cells = table.fetch(used[0])
        strays = [word for word in cells.words if word.casefold() not in PARTS and not is_missing(word)]
        if strays:
            raise InputError(f"{table.place(used[0])} holds {quote(strays[0])}. Use {', '.join(SPLITS)} or nothing.")
        part = np.array([PARTS.get(word.casefold(), -1) for word in cells.words])[cells.codes]
    nodes = [np.empty(0, dtype=np.int64) if part is None else np.flatnonzero(part == index) for index in range(3)]

    masks = {column: index for column in free if (index := _mask_named(table.headers[column])) is not None}
    for column, index in () if used else masks.items():
        cells = table.fetch(column)
        values = read_numbers(cells, table.place(column), table.separator, notes)
        if values is None or not np.isin(np.nan_to_num(values), (0, 1)).all():
            raise InputError(f"{table.place(column)} must hold true or false, not {listing(cells.filled, 3)}.")
        nodes[index] = np.flatnonzero(values[cells.codes] == 1)
        used.append(column)
    if not used:
        return None, []
    notes.append(f"The split comes from {table.names(used)}.")
    return (nodes[0], nodes[1], nodes[2]), used


def refuse_split_as_feature(table: Table, free: Sequence[int]) -> None:
    """For a table with classes in which `read_split` found none."""
    for column in free:
        if key(table.headers[column]) in SPLIT_NAMES or part_named(plain_name(table.headers[column])) == 0:
            raise InputError(
                f"{table.place(column)} may hold a split, which cannot be read in that form. Give a column split of "
                f"{', '.join(SPLITS)}, or train_mask, val_mask and test_mask. If it is no split, rename it or pass it "
                "to --ignore."
            )


def _names_the_parts(table: Table, column: int) -> bool:
    """Under a looser name, such as `data_split`, a `test` or `valid` alone may mean something else."""
    header = table.headers[column]
    if key(header) not in (*SPLIT_WORDS, *SPLIT_NAMES) and not SPLIT_WORDS & {*words_of(header)}:
        return False
    parts = {PARTS.get(word.casefold()) for word in table.fetch(column).words} - {None}
    return bool(parts) if key(header) in SPLIT_WORDS else 0 in parts


def _mask_named(header: str) -> int | None:
    return part_named(key(header)) if "mask" in key(header) else None
