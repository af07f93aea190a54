"""Millions of ids without a Python string for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gatecrash.core.arrays import Ints, row_blocks

TYPICAL_ID_BYTES = 64


@dataclass(frozen=True, eq=False)
class PackedIds(Sequence[str]):
    """Reads like a tuple of strings. Id i is the UTF-8 text `letters[pointers[i]:pointers[i + 1]]`."""

    letters: np.ndarray
    pointers: Ints

    @classmethod
    def of(cls, ids: Sequence[str]) -> PackedIds:
        if isinstance(ids, PackedIds):
            return ids
        letters, pointers = bytearray(), np.zeros(len(ids) + 1, dtype=np.int64)
        for stop, name in enumerate(ids, 1):
            letters += name.encode(errors="backslashreplace")
            pointers[stop] = len(letters)
        return cls(np.frombuffer(letters, dtype=np.uint8), pointers)

    def __len__(self) -> int:
        return len(self.pointers) - 1

    def __getitem__(self, index: Any) -> Any:
        node = range(len(self))[index]
        if isinstance(node, range) and node and node.step == 1:
            return tuple(PackedIds(self.letters, self.pointers[node.start : node.stop + 1]))
        if isinstance(node, range):
            return tuple(map(self.__getitem__, node))
        return self.letters[self.pointers[node] : self.pointers[node + 1]].tobytes().decode(errors="replace")

    def __iter__(self) -> Iterator[str]:
        for nodes in row_blocks(len(self), TYPICAL_ID_BYTES):
            pointers = self.pointers[nodes.start : nodes.stop + 1]
            text = self.letters[pointers[0] : pointers[-1]].tobytes()
            for start, stop in pairwise((pointers - pointers[0]).tolist()):
                yield text[start:stop].decode(errors="replace")

    def __add__(self, more: tuple[str, ...]) -> tuple[str, ...]:
        return (*self, *more)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple | PackedIds) and tuple(self) == tuple(other)
