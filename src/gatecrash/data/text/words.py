"""Sequences of words, which are packed where `convert` meets too many to hold as Python strings."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

import numpy as np

from gatecrash.core.arrays import Ints, row_blocks, spans
from gatecrash.core.graph.packed_ids import TYPICAL_ID_BYTES, PackedIds
from gatecrash.data.spill import Spool, collect, spill_folder

MOST_WORDS_HELD = 100_000


def should_pack(num_words: int) -> bool:
    return num_words > MOST_WORDS_HELD and spill_folder() is not None


def packed(parts: Iterable[Iterable[str]]) -> PackedIds:
    letters, pointers, total = Spool(), Spool(), 0
    pointers.append(np.zeros(1, dtype=np.int64))
    for part in parts:
        texts = [word.encode() for word in part]
        letters.append(np.frombuffer(text := b"".join(texts), dtype=np.uint8))
        pointers.append(total + np.fromiter(map(len, texts), dtype=np.int64).cumsum())
        total += len(text)
    return PackedIds(letters.finish(), pointers.finish())


def words_at(words: Sequence[str], places: Ints) -> tuple[str, ...] | PackedIds:
    if not isinstance(words, PackedIds):
        return tuple(map(words.__getitem__, places.tolist()))
    starts, stops = words.pointers[places], words.pointers[places + 1]
    pointers = np.concatenate([[0], np.cumsum(stops - starts)])
    blocks = row_blocks(len(places), int(pointers[-1]) // max(len(places), 1))
    return PackedIds(collect(words.letters[spans(starts[rows], stops[rows])[1]] for rows in blocks), pointers)


def places_among(words: Sequence[str], among: Sequence[str]) -> Ints:
    """Where each word lies among the others, or -1. Both are sorted, so only a few are strings at a time."""
    places = np.full(len(words), -1)
    for block in row_blocks(len(among), TYPICAL_ID_BYTES) if among else ():
        some = among[block]
        place = dict(zip(some, range(block.start, block.stop), strict=True))
        start, stop = bisect_left(words, some[0]), bisect_right(words, some[-1])
        for rows in row_blocks(stop - start, TYPICAL_ID_BYTES):
            span = slice(start + rows.start, start + rows.stop)
            places[span] = [place.get(word, -1) for word in words[span]]
    return places
