"""Which node or edge each row of a tensor stands for, while the model runs on the example graph."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from gatecrash.core.agreement import UnsupportedError
from gatecrash.core.arrays import Ints
from gatecrash.engine.trace.values import Kind, Value


class Space(NamedTuple):
    """The nodes or edges of a kind that pass the masks. In the example, all of them pass."""

    kind: Kind
    masks: frozenset[Value] = frozenset()

    @property
    def ordered_masks(self) -> list[Value]:
        return sorted(self.masks, key=lambda mask: mask.serial)


@dataclass(frozen=True, eq=False)
class Rows:
    """A tensor whose rows come in parts. Each part covers a space once, in any order, and has one formula.

    Row r belongs to the part `part[r]` and stands for the node or edge `item[r]`. The rows lie along `axis`, where
    each takes `fold` places.
    """

    spaces: tuple[Space, ...]
    values: tuple[Value, ...]
    part: Ints
    item: Ints
    axis: int = 0
    fold: int = 1

    @classmethod
    def single(cls, kind: Kind, value: Value, count: int, axis: int = 0) -> Rows:
        return cls((Space(kind),), (value,), np.zeros(count, dtype=np.int64), np.arange(count), axis)

    @classmethod
    def joined(cls, pieces: Sequence[Rows]) -> Rows:
        starts = np.cumsum([0, *(len(piece.spaces) for piece in pieces)])
        return replace(
            pieces[0],
            spaces=tuple(space for piece in pieces for space in piece.spaces),
            values=tuple(value for piece in pieces for value in piece.values),
            part=np.concatenate([piece.part + start for piece, start in zip(pieces, starts, strict=False)]),
            item=np.concatenate([piece.item for piece in pieces]),
        )

    def __len__(self) -> int:
        return len(self.part)

    def holding(self, values: Iterable[Value], axis: int | None = None, fold: int = 1) -> Rows:
        return replace(self, values=tuple(values), axis=self.axis if axis is None else axis, fold=fold)

    def lie_along(self, axis: int) -> bool:
        return (self.axis, self.fold) == (axis, 1)

    def matches(self, other: Rows) -> bool:
        return (
            self.spaces == other.spaces
            and np.array_equal(self.part, other.part)
            and np.array_equal(self.item, other.item)
        )

    @property
    def are_the_nodes(self) -> bool:
        """All of them, once and in order."""
        return self.spaces == (Space("nodes"),) and bool((np.diff(self.item) > 0).all())

    def taken(self, positions: Ints) -> Rows:
        """Whole parts, in any order. Parts are numbered as they first appear, so that equal layouts look equal."""
        part, (kept, first) = self.part[positions], np.unique(self.part[positions], return_index=True)
        for number in kept:
            is_whole = np.array_equal(np.sort(positions[part == number]), np.flatnonzero(self.part == number))
            if not is_whole and self.spaces[number].kind != "other":
                raise UnsupportedError("picks rows by their place")
        kept = kept[first.argsort()]
        numbers = np.zeros(len(self.spaces), dtype=np.int64)
        numbers[kept] = np.arange(len(kept))
        spaces, values = (tuple(self.spaces[number] for number in kept), tuple(self.values[number] for number in kept))
        return replace(self, spaces=spaces, values=values, part=numbers[part], item=self.item[positions])


def rows_first(tensor: Tensor, axis: int, fold: int = 1) -> Tensor:
    """As a value holds it: one row after another."""
    tensor = tensor.movedim(axis, 0) if axis else tensor
    return tensor.unflatten(0, (-1, fold)) if fold > 1 else tensor


def as_given(rows: Tensor, axis: int, fold: int = 1) -> Tensor:
    """As the model holds it."""
    rows = rows.flatten(0, 1) if fold > 1 else rows
    return rows.movedim(0, axis) if axis else rows
