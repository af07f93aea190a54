"""Which rules the real rows keep to, read block by block so that the features may lie on disk."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from gatecrash.core.arrays import row_blocks

SUM_TOLERANCE = 1e-4
SHARE_TOLERANCE = 1e-5


def sums_to_one(rows: Tensor) -> Tensor:
    return (rows.sum(1) - 1).abs() <= SUM_TOLERANCE


def uneven(rows: Tensor) -> Tensor:
    """Which rows have non-zero entries that differ."""
    return ((rows != 0) & (rows < rows.amax(1, keepdim=True) * (1 - SHARE_TOLERANCE))).any(1)


@dataclass(frozen=True)
class FeatureProfile:
    """The first five hold one entry for each column.

    Attributes:
        whole: Whether the column holds whole numbers only.
        two_valued: Whether it holds only its lowest and its highest value.
        row_sizes: The numbers of non-zeros that rows have, in order.
        shares: Whether no entry is negative and every non-zero row sums to 1.
        equal_shares: Whether, besides, each row's non-zeros are equal.
        one_hot_groups: Runs of columns, as (start, stop), in which every row has exactly one 1.
    """

    lower: list[float]
    upper: list[float]
    non_zeros: list[int]
    whole: list[bool]
    two_valued: list[bool]
    row_sizes: list[int]
    shares: bool
    equal_shares: bool
    one_hot_groups: list[tuple[int, int]]

    @classmethod
    def of(cls, x: Tensor) -> FeatureProfile:
        blocks = [x[rows] for rows in row_blocks(*x.shape)]
        lower, upper = x[0], x[0]
        non_zeros, sizes = torch.zeros(x.shape[1], dtype=torch.long), set[int]()
        for block in blocks:
            lower, upper = lower.minimum(block.amin(0)), upper.maximum(block.amax(0))
            is_set = (block != 0).int()
            non_zeros += is_set.sum(0, dtype=torch.int32)
            sizes.update(is_set.sum(1, dtype=torch.int32).unique().tolist())

        shares = bool(lower.min() >= 0 < max(sizes)) and all((sums_to_one(b) | ~b.any(1)).all() for b in blocks)
        two_valued = _in_every_row(blocks, lambda block: (block == lower) | (block == upper))
        return cls(
            lower.tolist(),
            upper.tolist(),
            non_zeros.tolist(),
            _in_every_row(blocks, lambda block: block == block.round()).tolist(),
            two_valued.tolist(),
            sorted(sizes),
            shares,
            shares and not any(uneven(block).any() for block in blocks),
            _one_hot_groups(blocks, non_zeros, two_valued & (lower == 0) & (upper == 1)),
        )


def _in_every_row(blocks: list[Tensor], holds: Callable[[Tensor], Tensor]) -> Tensor:
    columns = holds(blocks[0]).all(0)
    for block in blocks[1:]:
        if not columns.any():
            break
        columns &= holds(block).all(0)
    return columns


def _one_hot_groups(blocks: list[Tensor], non_zeros: Tensor, binary: Tensor) -> list[tuple[int, int]]:
    """Columns that are all zero may lie within a run: an encoder often knows a category that never occurs."""
    rows = sum(map(len, blocks))
    # A run can be a group only if it holds as many ones as there are rows, which is cheap to test first.
    ones = torch.where(binary | (non_zeros == 0), non_zeros, rows + 1)
    before = torch.cat([ones.new_zeros(1), ones.cumsum(0)])
    stops = torch.searchsorted(before, before[:-1] + rows).clamp(max=len(ones))
    groups: list[tuple[int, int]] = []
    for start in (before[stops] - before[:-1] == rows).nonzero()[:, 0].tolist():
        stop = int(stops[start])
        if (not groups or start >= groups[-1][1]) and all((block[:, start:stop].sum(1) == 1).all() for block in blocks):
            groups.append((start, stop))
    return groups
