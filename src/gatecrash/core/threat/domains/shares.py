"""Rows that sum to 1."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from gatecrash.core.errors import InputError
from gatecrash.core.graph.feature_profile import SHARE_TOLERANCE, SUM_TOLERANCE, sums_to_one, uneven
from gatecrash.core.threat.domains.base import Domain, Violations

SIZES_TRIED = 8


def _share_violations(rows: Tensor, densest: int) -> Violations:
    yield ~sums_to_one(rows), "it does not sum to 1, as real rows do"
    yield rows.count_nonzero(1) > densest, f"it has more non-zeros than any real row ({densest})"


def _best_columns(domain: Domain, order: Tensor, count: int) -> Tensor:
    """For each row: the columns that must not be zero, and then the highest of those that need not."""
    ranked = order.masked_fill(domain.lower > 0, torch.inf).masked_fill_(domain.upper == 0, -torch.inf)
    return ranked.topk(count, dim=1).indices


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

    def nearest(self, points: Tensor) -> Tensor:
        support = _best_columns(self, points, self.densest)
        kept, lower, upper = (v.double() for v in (points.gather(1, support), self.lower[support], self.upper[support]))
        # All kept entries shift alike. Their sum is linear in the shift, between the knots where one meets a bound.
        knots, order = torch.cat([lower - kept, upper - kept], dim=1).sort(dim=1)
        slopes = torch.where(order < self.densest, 1, -1).cumsum(1)
        sums = lower.sum(1, keepdim=True) + pad((slopes[:, :-1] * knots.diff(dim=1)).cumsum(1), (1, 0))
        last = ((sums <= 1).sum(1, keepdim=True) - 1).clamp(min=0)
        shift = knots.gather(1, last) + (1 - sums.gather(1, last)) / slopes.gather(1, last).clamp(min=1)
        valid = torch.zeros_like(points).scatter_(1, support, (kept + shift).clamp(lower, upper).to(points.dtype))
        if (short := ~sums_to_one(valid)).any():
            valid[short] = self.project(points[short])
        return valid

    def changed(self, rows: Tensor, wanted: Tensor, rng: np.random.Generator) -> Tensor:
        return self.nearest(wanted)

    def _fill(self, order: Tensor) -> Tensor:
        """Pour the sum into the columns, best first, each up to its bound."""
        support = _best_columns(self, order, self.densest)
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

    def nearest(self, points: Tensor) -> Tensor:
        sizes = torch.tensor(self.sizes, device=points.device)
        totals = points.gather(1, _best_columns(self, points, self.sizes[-1])).cumsum(1)[:, sizes - 1]
        size = sizes[((1 - 2 * totals) / sizes).argmin(1, keepdim=True)]
        fitting = points.masked_fill(self.upper * size < 1 - SHARE_TOLERANCE, -torch.inf)
        shares = (torch.arange(self.sizes[-1], device=points.device) < size).to(points.dtype) / size
        return self.clamp_(torch.zeros_like(points).scatter_(1, _best_columns(self, fitting, self.sizes[-1]), shares))

    def violations(self, rows: Tensor) -> Violations:
        yield from super().violations(rows)
        yield from _share_violations(rows, self.sizes[-1])
        yield uneven(rows), "its non-zero entries differ, but real rows are normalised binary rows"
