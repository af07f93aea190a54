"""A range for each entry, and no other rule."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.domains.base import Domain


@dataclass(frozen=True, eq=False)
class Box(Domain):
    @classmethod
    def around(cls, graph: Graph) -> Box:
        """From the smallest to the largest entry of the whole matrix."""
        lower, upper = graph.x.new_tensor(graph.feature_range)
        return cls(lower.repeat(graph.num_features), upper.repeat(graph.num_features))

    @classmethod
    def zero(cls, graph: Graph) -> Box:
        return cls(graph.x.new_zeros(graph.num_features), graph.x.new_zeros(graph.num_features))

    @property
    def has_choices(self) -> bool:
        return False

    @cached_property
    def _shared_range(self) -> tuple[float, float] | None:
        """Clamping between two numbers is faster than between two rows."""
        is_shared = (self.lower == self.lower[0]).all() and (self.upper == self.upper[0]).all()
        return (float(self.lower[0]), float(self.upper[0])) if is_shared else None

    def clamp_(self, rows: Tensor) -> Tensor:
        return super().clamp_(rows) if self._shared_range is None else rows.clamp_(*self._shared_range)

    def project(self, rows: Tensor, gain: Tensor | None = None) -> Tensor:
        return rows
