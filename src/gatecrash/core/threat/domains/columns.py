"""Rows whose columns each keep their kind and range, with a limit on non-zeros."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.domains.base import Domain, Violations


@dataclass(frozen=True, eq=False)
class Columns(Domain):
    densest: int
    whole: Tensor
    two_valued: Tensor
    groups: tuple[slice, ...]

    @classmethod
    def of(cls, graph: Graph) -> Columns:
        profile = graph.feature_profile
        lower, upper = graph.x.new_tensor(profile.lower), graph.x.new_tensor(profile.upper)
        whole, two_valued = torch.tensor(profile.whole), torch.tensor(profile.two_valued)
        groups = tuple(slice(*group) for group in profile.one_hot_groups)
        return cls(lower, upper, profile.row_sizes[-1], whole, two_valued, groups)

    @classmethod
    def integer_box(cls, graph: Graph) -> Columns:
        """Any whole numbers within each column's own range. Each may be a code into a table of its own."""
        return replace(cls.of(graph), densest=graph.num_features, groups=())

    @cached_property
    def _optional(self) -> Tensor:
        """Columns that can be set to zero without breaking another rule."""
        spans_zero = (self.lower <= 0) & (self.upper >= 0)
        optional = torch.where(self.two_valued, (self.lower == 0) | (self.upper == 0), spans_zero)
        for group in self.groups:
            optional[group] = False
        return optional

    @cached_property
    def _num_optional(self) -> int:
        return int(self._optional.sum())

    @cached_property
    def _spare(self) -> int:
        """How many of the optional columns may be non-zero."""
        grouped = sum(group.stop - group.start for group in self.groups)
        return self.densest - len(self.groups) - (len(self.lower) - self._num_optional - grouped)

    @cached_property
    def _is_all_binary(self) -> bool:
        return bool(((self.lower >= 0) & (self.upper <= 1) & self.whole).all())

    def within(self, lowest: Tensor, highest: Tensor) -> Self:
        lower, upper = self.lower.clamp(lowest, highest), self.upper.clamp(lowest, highest)
        # Where a bound cuts off one of a column's two values, only the other is left.
        is_choice = self.two_valued & (lower < upper)
        lower, upper = (
            torch.where(is_choice & (lower != self.lower), self.upper, lower),
            torch.where(is_choice & (upper != self.upper), self.lower, upper),
        )
        lower, upper = torch.where(self.whole, lower.ceil(), lower), torch.where(self.whole, upper.floor(), upper)
        if (lower > upper).any():
            raise InputError("a binary or integer column has no value within them")
        for group in self.groups:
            if lower[group].sum() > 1 or not upper[group].any():
                raise InputError(f"columns {group.start} to {group.stop - 1} would not be one-hot")
            if lower[group].any():
                upper[group] = lower[group]
        narrower = replace(self, lower=lower, upper=upper)
        # Entries that the limits force to be non-zero always have a place.
        return replace(narrower, densest=self.densest - min(narrower._spare, 0))

    def project(self, rows: Tensor, gain: Tensor | None = None) -> Tensor:
        if self._is_all_binary:
            valid = rows.round()
        else:
            nearer_end = torch.where(rows - self.lower > self.upper - rows, self.upper, self.lower)
            valid = torch.where(self.two_valued, nearer_end, torch.where(self.whole, rows.round(), rows))
        gain = rows if gain is None else gain

        for group in self.groups:
            chosen = gain[:, group].masked_fill(self.upper[group] == 0, -torch.inf).argmax(1, keepdim=True)
            valid[:, group] = torch.zeros_like(valid[:, group]).scatter_(1, chosen, 1)

        if self._spare >= self._num_optional:
            return valid
        worth = gain * valid
        if self._num_optional < len(self.lower):
            worth.masked_fill_(~self._optional, -torch.inf)
        kept = worth.topk(self._spare, dim=1, sorted=False).indices
        return (valid * ~self._optional).scatter_(1, kept, valid.gather(1, kept))

    def violations(self, rows: Tensor) -> Violations:
        yield from super().violations(rows)
        between = (rows != self.lower) & (rows != self.upper)
        yield (between & self.two_valued).any(1), "a binary column holds a third value"
        yield ((rows != rows.round()) & self.whole).any(1), "an integer column holds a fraction"
        for group in self.groups:
            yield rows[:, group].sum(1) != 1, f"columns {group.start} to {group.stop - 1} are not one-hot"
        yield (rows.count_nonzero(1) > self.densest, f"it has more non-zeros than any real row ({self.densest})")
