"""One range for every entry."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from gatecrash.core.domains.base import Domain
from gatecrash.core.graph import Graph


@dataclass(frozen=True, eq=False)
class Box(Domain):
    @classmethod
    def around(cls, graph: Graph) -> "Box":
        """From the smallest to the largest entry of the whole matrix."""
        lower, upper = graph.x.aminmax()
        return cls(lower.repeat(graph.num_features), upper.repeat(graph.num_features))

    @classmethod
    def zero(cls, graph: Graph) -> "Box":
        return cls(graph.x.new_zeros(graph.num_features), graph.x.new_zeros(graph.num_features))

    @property
    def has_choices(self) -> bool:
        return False

    @cached_property
    def _bounds(self) -> tuple[float, float]:
        return float(self.lower[0]), float(self.upper[0])

    def clamp_(self, rows: Tensor) -> Tensor:
        return rows.clamp_(*self._bounds)

    def project(self, rows: Tensor, gain: Tensor | None = None) -> Tensor:
        return rows
