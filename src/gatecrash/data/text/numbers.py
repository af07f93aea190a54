"""Numbers, booleans and lists of numbers, as people and programs write them."""

import re

import numpy as np

from gatecrash.core.arrays import Floats
from gatecrash.core.errors import InputError
from gatecrash.data.text.cells import Cells
from gatecrash.data.wording import quote

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "<na>", "-", "?", "unknown"}
BOOLEANS = ({"false": 0, "true": 1}, {"no": 0, "yes": 1}, {"f": 0, "t": 1}, {"n": 0, "y": 1})

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_DECIMAL_POINT = re.compile(rf"{_PLAIN.pattern}|[+-]?[1-9]\d{{0,2}}([,'’\xa0\u202f]\d{{3}})+(\.\d+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?(\d+|[1-9]\d{0,2}([.'’ \xa0\u202f]\d{3})+)(,\d+)?([eE][+-]?\d+)?")
_DECORATED = re.compile(r"[(\-+$€£¥ ]*\d[\d.,' \xa0\u202f]*[)\-%$€£¥ ]*|[+-]?inf(inity)?", re.I)
_CODE = re.compile(r"0\d+")
_BETWEEN_ITEMS = re.compile(r"[\s,;|]+")


def is_missing(word: str) -> bool:
    return word.casefold() in MISSING


def is_plain_number(word: str) -> bool:
    return _PLAIN.fullmatch(word) is not None


def read_numbers(cells: Cells, place: str, separator: str, notes: list[str]) -> Floats | None:
    """A number for each distinct cell, and NaN for a missing one. None if the column holds something else."""
    known = np.array([not is_missing(word) for word in cells.words], dtype=bool)
    words = [word.replace("−", "-") for word, filled in zip(cells.words, known, strict=True) if filled]
    # Leading zeros mark a code, such as a postcode, and not a quantity.
    if not words or (all(map(str.isdecimal, words)) and any(map(_CODE.fullmatch, words))):
        return None
    parsed = _booleans(words) or _decimals(words, place, separator, notes)
    if parsed is None:
        return None
    values = np.full(len(known), np.nan)
    values[known] = parsed
    if np.nanmax(np.abs(values)) > np.finfo(np.float32).max:
        largest = cells.words[int(np.nanargmax(np.abs(values)))]
        raise InputError(f"{place} holds {quote(largest)}, which is too large.")
    return values


def _booleans(words: list[str]) -> list[float] | None:
    for spelling in BOOLEANS:
        meaning = {**spelling, "0": 0, "1": 1}
        if all(word.casefold() in meaning for word in words):
            return [meaning[word.casefold()] for word in words]
    return None


def _decimals(words: list[str], place: str, separator: str, notes: list[str]) -> list[float] | None:
    with_point, with_comma = (all(map(style.fullmatch, words)) for style in (_DECIMAL_POINT, _DECIMAL_COMMA))
    if with_point and with_comma:
        # Semicolons separate cells where the comma is the decimal mark, so only there is 1.234 in doubt.
        doubtful = next((word for word in words if "," in word or ("." in word and separator == ";")), None)
        if doubtful is not None:
            raise InputError(
                f"{place} holds {quote(doubtful)}, where the mark may separate thousands or decimals. "
                "Save the numbers without thousands separators, or with another number of decimals."
            )
    if with_point:
        return [float(word if is_plain_number(word) else re.sub(r"[^\d.+-]", "", word)) for word in words]
    if with_comma:
        notes.append(f"{place} was read with a decimal comma.")
        return [float(re.sub(r"[^\d,eE+-]", "", word).replace(",", ".")) for word in words]
    return None


def refuse_spoilt_numbers(cells: Cells, place: str) -> None:
    """One stray cell must not turn a column of quantities into categories."""
    sizes = {word: size for word, size in zip(cells.words, cells.counts.tolist(), strict=True) if not is_missing(word)}
    numeric = sum(size for word, size in sizes.items() if is_plain_number(word) or _DECORATED.fullmatch(word))
    if 2 * numeric <= sum(sizes.values()):
        return
    strays = min(
        ([word for word in sizes if not style.fullmatch(word)] for style in (_DECIMAL_POINT, _DECIMAL_COMMA)), key=len
    )
    if strays:
        raise InputError(
            f"{place} holds numbers, but also {quote(strays[0])}. Write a plain number there, or leave the column out."
        )


def read_lists(cells: Cells) -> list[Floats | None] | None:
    """The numbers in each distinct cell, such as `[0.5, 1]` or `0;1;0`. None if the column holds something else."""
    lists: list[Floats | None] = []
    for word in cells.words:
        inside = word.strip("[]{}() ")
        try:
            items = _BETWEEN_ITEMS.split(inside) if inside else []
            lists.append(None if is_missing(word) else np.array(items, dtype=np.float64))
        except ValueError:
            return None
    bracketed = all(word[0] in "[{" for word in cells.words if not is_missing(word))
    lengths = [len(items) for items in lists if items is not None]
    several = sum(length > 1 for length in lengths)
    if not any(lengths) or not (bracketed or 2 * several > len(lengths)):
        return None
    # `1,5` beside `2.5` is a muddle of decimal marks, not lists of two and one.
    muddled = set(lengths) == {1, 2} and all(map(_DECORATED.fullmatch, cells.filled)) and "." in "".join(cells.words)
    return None if muddled else lists
