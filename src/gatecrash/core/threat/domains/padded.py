"""One node type's rows, within the wider rows of a graph that has several types."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.graph.types import Types
from gatecrash.core.threat.domains.base import Domain, Violations


@dataclass(frozen=True, eq=False)
class Padded(Domain):
    """The first columns are those of `own`. The others are fixed, and say which type the row has."""

    own: Domain

    @classmethod
    def of(cls, own: Domain, types: Types, node_type: int) -> Domain:
        if len(own.lower) == types.type_columns.stop:
            return own
        lower, upper = types.padded(node_type, torch.stack([own.lower, own.upper]))
        return cls(lower, upper, own)

    @property
    def has_choices(self) -> bool:
        return self.own.has_choices

    def on(self, device: torch.device) -> Self:
        return self if self.lower.device == device else replace(super().on(device), own=self.own.on(device))

    def project(self, rows: Tensor, gain: Tensor | None = None) -> Tensor:
        return self._padded(self.own.project(self._cut(rows), None if gain is None else self._cut(gain)))

    def nearest(self, points: Tensor) -> Tensor:
        return self._padded(self.own.nearest(self._cut(points)))

    def changed(self, rows: Tensor, wanted: Tensor, rng: np.random.Generator) -> Tensor:
        return self._padded(self.own.changed(self._cut(rows), self._cut(wanted), rng))

    def sample(self, count: int, rng: np.random.Generator) -> Tensor:
        return self._padded(self.own.sample(count, rng))

    def violations(self, rows: Tensor) -> Violations:
        yield from self.own.violations(self._cut(rows))
        width = len(self.own.lower)
        yield (rows[:, width:] != self.lower[width:]).any(1), "it has a value outside its type's columns"

    def _cut(self, rows: Tensor) -> Tensor:
        return rows[:, : len(self.own.lower)].contiguous()

    def _padded(self, own: Tensor) -> Tensor:
        return torch.cat([own, self.lower[own.shape[1] :].to(own).expand(len(own), -1)], dim=1)
