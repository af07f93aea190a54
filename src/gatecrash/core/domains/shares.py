"""Rows that sum to 1."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.domains.base import Domain, Violations
from gatecrash.core.errors import InputError
from gatecrash.core.feature_profile import SHARE_TOLERANCE, SUM_TOLERANCE, sums_to_one, uneven

SIZES_TRIED = 8


def _share_violations(rows: Tensor, densest: int) -> Violations:
    yield ~sums_to_one(rows), "it does not sum to 1, as real rows do"
    yield rows.count_nonzero(1) > densest, f"it has more non-zeros than any real row ({densest})"


@dataclass(frozen=True, eq=False)
class Shares(Domain):
    """Proportions, such as normalised word counts."""

    densest: int

    def project(self, rows: Tensor, gain: Tensor | None = None) -> Tensor:
        gain = rows if gain is None else gain
        valid = self._fill(gain)
        # The best few columns may be too narrow to hold the whole sum. The widest ones never are.
        for order in ((gain - gain.amin(1, keepdim=True)) * self.upper, self.upper.expand_as(rows)):
            short = valid.sum(1) < 1 - SUM_TOLERANCE / 2
            if not rows.is_cpu:
                # Picking out the short rows would wait for the device.
                valid = torch.where(short[:, None], self._fill(order), valid)
            elif short.any():
                valid[short] = self._fill(order[short])
        return valid

    def _fill(self, order: Tensor) -> Tensor:
        """Pour the sum into the columns, best first, each up to its bound."""
        ranked = order.masked_fill(self.lower > 0, torch.inf).masked_fill_(self.upper == 0, -torch.inf)
        support = ranked.topk(self.densest, dim=1).indices
        support = support.gather(1, order.gather(1, support).argsort(dim=1, descending=True, stable=True))
        room = self.width[support]
        poured = (1 - self.lower.sum() - (room.cumsum(1) - room)).clamp(min=0).minimum(room)
        return self.clamp_(self.lower.repeat(len(order), 1).scatter_add_(1, support, poured))

    def violations(self, rows: Tensor) -> Violations:
        yield from super().violations(rows)
        yield from _share_violations(rows, self.densest)


@dataclass(frozen=True, eq=False)
class EqualShares(Domain):
    """Binary rows divided by their sums: k entries of 1/k. `sizes` are the real rows' values of k."""

    sizes: tuple[int, ...]

    def within(self, lowest: Tensor, highest: Tensor) -> Self:
        narrower = super().within(lowest, highest)
        sizes = tuple(filter(narrower._has_row_of, self.sizes))
        if not sizes:
            raise InputError("real rows are normalised binary rows, and none of their sizes fits")
        return replace(narrower, sizes=sizes)

    def _has_row_of(self, size: int) -> bool:
        forced = self.lower > 0
        fits = (self.lower * size <= 1 + SHARE_TOLERANCE) & (self.upper * size >= 1 - SHARE_TOLERANCE)
        return bool(fits[forced].all() and forced.sum() <= size <= fits.sum())

    @cached_property
    def _options(self) -> list[tuple[int, Tensor]]:
        """A spread of sizes k, each with a bias that bars or forces columns according to their range."""
        options = []
        spread = np.geomspace(1, len(self.sizes), SIZES_TRIED).round().astype(int) - 1
        for size in (self.sizes[position] for position in np.unique(spread)):
            bias = torch.zeros_like(self.upper).masked_fill_(self.lower > 0, torch.inf)
            options.append((size, bias.masked_fill_(self.upper * size < 1 - SHARE_TOLERANCE, -torch.inf)))
        return options

    def project(self, rows: Tensor, gain: Tensor | None = None) -> Tensor:
        gain = rows if gain is None else gain
        chosen = [(gain + bias).topk(size, dim=1, sorted=False).indices for size, bias in self._options]
        best = torch.stack([gain.gather(1, columns).mean(1) for columns in chosen]).argmax(0)
        valid = torch.zeros_like(rows)
        for option, columns in enumerate(chosen):
            shares = (best == option).to(rows.dtype) * (1 / columns.shape[1])
            valid.scatter_add_(1, columns, shares[:, None].expand_as(columns))
        return self.clamp_(valid)

    def violations(self, rows: Tensor) -> Violations:
        yield from super().violations(rows)
        yield from _share_violations(rows, self.sizes[-1])
        yield uneven(rows), "its non-zero entries differ, but real rows are normalised binary rows"
