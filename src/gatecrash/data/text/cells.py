"""A table of text. A column keeps each distinct cell once, so it is parsed once."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from gatecrash.core.arrays import Floats, Ints
from gatecrash.core.errors import InputError
from gatecrash.data.spill import collect, look_up, select
from gatecrash.data.text.words import words_at
from gatecrash.data.wording import listing, quote

UNNAMED = "(column {})"
ROWS_GLANCED_AT = 10_000
_DECLARED_TYPE = re.compile(
    r":(int|long|float|double|bool|boolean|byte|short|char|string|date|datetime|localdatetime)(\[\])?(\(\w+\))?$", re.I
)
_NEO4J_ROLE = re.compile(r".*:(id|start_id|end_id|label|type|ignore)(\(.*\))?", re.I)


def clean(cell: object) -> str:
    return "" if cell is None else unicodedata.normalize("NFC", str(cell).strip().strip("\0"))


def is_unnamed(header: str) -> bool:
    return header.startswith(UNNAMED.partition("{")[0])


def plain_name(header: str) -> str:
    """`age` for Neo4j's and Gremlin's `age:int`."""
    return _DECLARED_TYPE.sub("", header)


def key(header: str) -> str:
    """A header without case or punctuation: `:START_ID(User)` gives `startid`, and `~from` gives `from`."""
    role = _NEO4J_ROLE.fullmatch(header)
    return re.sub(r"[\W_]", "", role[1] if role else plain_name(header)).casefold()


@dataclass(frozen=True, eq=False)
class Cells:
    """Row i holds `words[codes[i]]`. The words are distinct and sorted, and an empty cell is the empty word."""

    words: Sequence[str]
    codes: Ints

    @classmethod
    def of(cls, cells: Iterable[object]) -> Cells:
        return cls.of_parts([cells])

    @classmethod
    def of_parts(cls, parts: Iterable[Iterable[object]]) -> Cells:
        seen: dict[object, int] = defaultdict(count().__next__)
        codes = collect(np.fromiter(map(seen.__getitem__, part), dtype=np.int64) for part in parts)
        cleaned = [clean(cell) for cell in seen]
        words = sorted(set(cleaned))
        position = {word: code for code, word in enumerate(words)}
        return cls(words, look_up(np.array([position[word] for word in cleaned], dtype=np.int64), codes))

    def __contains__(self, word: str) -> bool:
        place = bisect_left(self.words, word)
        return place < len(self.words) and self.words[place] == word

    @cached_property
    def filled(self) -> Sequence[str]:
        return words_at(self.words, np.arange(1, len(self.words))) if "" in self else self.words

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.words))

    @property
    def num_filled(self) -> int:
        return len(self.codes) - (int(self.counts[0]) if "" in self else 0)

    def take(self, rows: np.ndarray) -> Cells:
        codes = self.codes[rows]
        is_used = np.bincount(codes, minlength=len(self.words)) > 0
        return Cells(words_at(self.words, np.flatnonzero(is_used)), look_up(np.cumsum(is_used) - 1, codes))

    def positions_in(self, position: dict[str, int]) -> Ints:
        """For each row, where its word lies, or -1."""
        return look_up(np.array([position.get(word, -1) for word in self.words], dtype=np.int64), self.codes)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are fetched when asked for, so that only a few are in memory as text.

    `numbers` is a short cut for a column that plainly holds numbers or vectors. It gives each row's, or else None.
    """

    name: str
    headers: list[str]
    fetch: Callable[[int], Cells]
    separator: str = ""
    numbers: Callable[[int], Floats | None] = lambda _: None

    @classmethod
    def of(cls, name: str, columns: dict[str, list[str | None]]) -> Table:
        cells = list(columns.values())
        return cls(name, list(columns), lambda column: Cells.of(cells[column]))

    def holds_fractions(self, column: int) -> bool:
        """True only where that is plain without reading the column as text."""
        values = self.numbers(column)
        return values is not None and values.ndim == 1 and bool((values[:ROWS_GLANCED_AT] % 1 > 0).any())

    def place(self, column: int) -> str:
        return f"Column {quote(self.headers[column])} of {self.name}"

    def names(self, columns: Iterable[int]) -> str:
        return listing(self.headers[column] for column in columns)

    def called(self, keys: Iterable[str]) -> list[int]:
        wanted = set(keys)
        return [column for column, header in enumerate(self.headers) if key(header) in wanted]

    def matches(self, name: str) -> list[int]:
        """The columns that the user means: by their exact name or, failing that, a looser one."""
        spellings: list[Callable[[str], str]] = [str, str.casefold, lambda word: word.split(":")[0].casefold(), key]
        for spelling in spellings:
            wanted = spelling(clean(name))
            found = [column for column, header in enumerate(self.headers) if wanted and spelling(header) == wanted]
            if found:
                return found
        return []

    def named_by(self, entries: Iterable[str]) -> set[int]:
        """The columns that an option names, where an entry may hold several names with commas between."""
        names = (name for entry in entries for name in ([entry] if self.matches(entry) else entry.split(",")))
        return {column for name in names for column in self.matches(name)}

    def find(self, name: str, option: str) -> int:
        found = self.matches(name)
        if not found:
            raise InputError(f"{option}: {self.name} has no column {quote(name)}. It has {listing(self.headers, 30)}.")
        if len(found) > 1:
            raise InputError(f"{option}: {quote(name)} fits several columns of {self.name}: {self.names(found)}.")
        return found[0]

    def take(self, rows: np.ndarray) -> Table:
        """The rows with these numbers, or those in a mask."""

        def numbers(column: int) -> Floats | None:
            values = self.numbers(column)
            if values is None:
                return None
            values = select(values, rows) if rows.dtype == bool else look_up(values, rows)
            return values if len(values) and not np.isnan(np.fmax.reduce(values, axis=None)) else None

        return Table(self.name, self.headers, lambda column: self.fetch(column).take(rows), self.separator, numbers)
