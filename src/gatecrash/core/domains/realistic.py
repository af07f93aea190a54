"""Reads, from the real rows, which rules a row keeps to."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from gatecrash.core.domains.base import Domain
from gatecrash.core.domains.columns import Columns
from gatecrash.core.domains.shares import EqualShares, Shares, sums_to_one, uneven
from gatecrash.core.graph import Graph

VALUES_PER_BLOCK = 2**22


def realistic(graph: Graph) -> Domain:
    x = graph.x
    lower, upper = x.amin(0), x.amax(0)
    sizes = torch.cat([block.count_nonzero(1) for block in _blocks(x)])
    densest = int(sizes.max())

    if densest and lower.min() >= 0 and (sums_to_one(x) | (sizes == 0)).all():
        if any(uneven(block).any() for block in _blocks(x)):
            return Shares(lower, upper, densest)
        return EqualShares(lower, upper, tuple(sizes[sizes > 0].unique().tolist()))

    whole = _in_every_row(x, lambda block: block == block.round())
    two_valued = _in_every_row(x, lambda block: (block == lower) | (block == upper))
    groups = _one_hot_groups(x, two_valued & (lower == 0) & (upper == 1))
    return Columns(lower, upper, densest, whole, two_valued, groups)


def _blocks(x: Tensor) -> Iterator[Tensor]:
    yield from x.split(max(VALUES_PER_BLOCK // x.shape[1], 1))


def _in_every_row(x: Tensor, holds: Callable[[Tensor], Tensor]) -> Tensor:
    return torch.stack([holds(block).all(0) for block in _blocks(x)]).all(0)


def _one_hot_groups(x: Tensor, binary: Tensor) -> tuple[slice, ...]:
    """Runs of neighbouring binary columns in which every row has exactly one 1.

    Columns that are all zero may lie within a run: an encoder often knows a category that never occurs.
    """
    ones = torch.stack([block.count_nonzero(0) for block in _blocks(x)]).sum(0)
    # A run can be a group only if it holds as many ones as there are rows, which is cheap to test first.
    ones = torch.where(binary | (ones == 0), ones, len(x) + 1)
    before = torch.cat([ones.new_zeros(1), ones.cumsum(0)])
    stops = torch.searchsorted(before, before[:-1] + len(x)).clamp(max=len(ones))
    groups: list[slice] = []
    for start in (before[stops] - before[:-1] == len(x)).nonzero()[:, 0].tolist():
        run = slice(start, int(stops[start]))
        if (not groups or start >= groups[-1].stop) and (x[:, run].sum(1) == 1).all():
            groups.append(run)
    return tuple(groups)
