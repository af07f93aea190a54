"""The user's names for features."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gatecrash.core.arrays import Bools, Ints
from gatecrash.core.errors import InputError

MOST_PACKED_BYTES = 2**28


@dataclass(frozen=True)
class Column:
    """One of the user's own columns, which fills `x[:, start:stop]`: one-hot if it has categories.

    `gaps` records the rows whose cell was empty, and which the reader filled in.
    """

    name: str
    start: int
    stop: int
    categories: tuple[str, ...] = ()
    gaps: str = field(default="", compare=False)

    @property
    def empty_rows(self) -> Ints:
        try:
            bits = zlib.decompressobj().decompress(b64decode(self.gaps), MOST_PACKED_BYTES)
        except (ValueError, zlib.error) as error:
            raise InputError(f"The record of the empty cells in column {self.name!r} is damaged.") from error
        return np.flatnonzero(np.unpackbits(np.frombuffer(bits, dtype=np.uint8)))


def packed_gaps(is_empty: Bools) -> str:
    """As text, since columns are stored in JSON."""
    return b64encode(zlib.compress(np.packbits(is_empty).tobytes())).decode() if is_empty.any() else ""


def named_or_numbered(columns: Sequence[Column], width: int, prefix: str) -> list[Column]:
    """The user's columns, and one for each feature that they leave unnamed."""
    named = {feature for column in columns for feature in range(column.start, column.stop)}
    unnamed = [Column(f"{prefix}{feature}", feature, feature + 1) for feature in range(width) if feature not in named]
    return sorted([*columns, *unnamed], key=lambda column: column.start)
