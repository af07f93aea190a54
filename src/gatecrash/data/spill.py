"""Arrays that are built piece by piece. They stay in memory, unless `convert` has named a folder to spill them to."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO

import numpy as np

from gatecrash.core.arrays import row_blocks

MOST_BYTES_HELD = 2**24

_folder: ContextVar[Path | None] = ContextVar("spill folder", default=None)


@contextmanager
def spilling(folder: Path) -> Iterator[None]:
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def spill_folder() -> Path | None:
    return _folder.get()


def should_spill(size: int) -> bool:
    """Whether so many bytes belong on the disk."""
    return size > MOST_BYTES_HELD and spill_folder() is not None


class Spool:
    """Takes pieces of one type and one shape of row. Its file has no name, so it goes when the array does."""

    def __init__(self) -> None:
        self._held: list[np.ndarray] = []
        self._file: IO[bytes] | None = None
        self._rows = 0

    def append(self, piece: np.ndarray) -> None:
        self._held.append(piece)
        self._rows += len(piece)
        if should_spill(sum(held.nbytes for held in self._held)):
            self._spill()

    def finish(self) -> np.ndarray:
        """All the pieces as one array, which is read-only if it was spilt."""
        if self._file is None:
            held, self._held = self._held, []
            return held[0] if len(held) == 1 else np.concatenate(held)
        self._spill()
        with self._file as file:
            file.flush()
            empty = self._held[0]
            return np.asarray(np.memmap(file, empty.dtype, mode="r", shape=(self._rows, *empty.shape[1:])))

    def _spill(self) -> None:
        self._file = self._file or tempfile.TemporaryFile(dir=spill_folder())  # noqa: SIM115
        for piece in self._held:
            self._file.write(np.ascontiguousarray(piece).reshape(-1).data)
        self._held = [self._held[0][:0].copy()]


def collect(pieces: Iterable[np.ndarray]) -> np.ndarray:
    """What `np.concatenate` gives."""
    spool = Spool()
    for piece in pieces:
        spool.append(piece)
    return spool.finish()


def look_up(table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """What `table[places]` gives."""
    return collect(table[places[rows]] for rows in row_blocks(len(places), table[:1].size))


def select(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """What `values[mask]` gives."""
    return collect(values[rows][mask[rows]] for rows in row_blocks(len(values), values[:1].size))
