"""CSV that a spreadsheet opens without running anything."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain

FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def csv_bytes(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """UTF-8 with the byte-order mark that Excel needs. Text is quoted, and None is an empty cell.

    Text that a spreadsheet would take for a formula gets a leading apostrophe. Numbers are left as they are.
    """
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_defused, row) for row in chain([headers], rows))
    return text.getvalue().encode("utf-8-sig", errors="backslashreplace")


def _defused(cell: object) -> object:
    if isinstance(cell, str) and FORMULA.match(cell) and not NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
