"""Pieces of notes and messages. The user's words are quoted, which also escapes control characters."""

import re
from collections.abc import Iterable, Sequence

LONGEST_QUOTE = 60
_LOSS = re.compile(r"^(Dropped|Merged|Skipped|Not read)\b| (was|were) left out\b")


def losses(notes: Iterable[str]) -> list[str]:
    """The notes on what the files hold and the graph does not."""
    return list(filter(_LOSS.search, notes))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quote(word: str) -> str:
    return repr(word if len(word) <= LONGEST_QUOTE else word[:LONGEST_QUOTE] + "...")


def listing(words: Iterable[str], most: int = 12) -> str:
    words = words if isinstance(words, Sequence) else list(words)
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(map(quote, words[:most])) + rest
