"""A node table's ids, and the numbers that they give its nodes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.packed_ids import PackedIds
from gatecrash.data.spill import look_up
from gatecrash.data.text.cells import Cells, Table
from gatecrash.data.text.words import places_among, words_at
from gatecrash.data.wording import count, listing, quote

_WHOLE = re.compile(r"-?[0-9]{1,30}")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.I)


@dataclass(frozen=True, eq=False)
class Numbering:
    """Node i has the id `words[codes[i]]`, and the words are sorted. It does the work of a dictionary of ids."""

    words: Sequence[str]
    codes: Ints

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def ids(self) -> tuple[str, ...] | PackedIds:
        return words_at(self.words, self.codes)

    def nodes_of(self, cells: Cells) -> Ints:
        """For each row, the node that it names, or -1."""
        nodes = np.full(len(self) + 1, -1)
        nodes[self.codes] = np.arange(len(self))
        return look_up(nodes[places_among(cells.words, self.words)], cells.codes)

    def strangers(self, cells: Cells) -> Sequence[str]:
        """The words that are no node's id."""
        return words_at(cells.words, np.flatnonzero(places_among(cells.words, self.words) < 0))


def sorted_by_id(nodes: Table, column: int, is_linked: Callable[[str], bool]) -> tuple[Table, Numbering]:
    """As numbers if all are, so that ids 0 to N - 1 are the node numbers. `is_linked` says if an edge names an id."""
    ids = nodes.fetch(column)
    _check(ids, nodes.place(column), is_linked)
    rows = np.argsort(ids.codes)
    if all(map(_WHOLE.fullmatch, ids.words)):
        kind = np.int64 if max(map(len, ids.words)) < 19 else object
        rows = rows[np.argsort(np.fromiter(map(int, ids.words), dtype=kind), kind="stable")]
    return nodes.take(rows), Numbering(ids.words, ids.codes[rows])


def _check(ids: Cells, place: str, is_linked: Callable[[str], bool]) -> None:
    if empty := len(ids.codes) - ids.num_filled:
        raise InputError(f"{place} has no id in {count(empty, 'row')}. Remove any rows of units, totals or remarks.")
    if len(ids.words) < len(ids.codes):
        repeated = words_at(ids.words, np.flatnonzero(ids.counts > 1))
        raise InputError(
            f"{place} repeats {count(len(repeated), 'id')}: {listing(repeated, 3)}. Give each node one row."
        )
    for word in filter(_TOTAL.fullmatch, ids.words):
        if not is_linked(word):
            raise InputError(f"{place} holds {quote(word)}, which no edge names. Remove the row of totals.")
