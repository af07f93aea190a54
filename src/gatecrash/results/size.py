"""What an injection takes, and what that costs."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Budget


class Size(NamedTuple):
    """`accounts` are the controlled real nodes that add an edge."""

    nodes: int
    edges: int
    accounts: int = 0

    @classmethod
    def of(cls, injection: Injection, graph: Graph) -> Size:
        owners = np.unique(injection.edges.numpy()[0, injection.joins_real_nodes(graph)])
        return cls(injection.num_nodes, injection.num_edges, len(owners))

    @classmethod
    def allowed_by(cls, budget: Budget) -> Size:
        return cls(budget.nodes, budget.edges, min(len(budget.controlled), budget.edges))

    def fits(self, other: Size) -> bool:
        return all(own <= most for own, most in zip(self, other, strict=True))

    def scaled(self, share: float) -> Size:
        """Whatever there is any of stays at least 1."""
        return Size(*(count and max(round(share * count), 1) for count in self))


class Costs(NamedTuple):
    """Of one fake node, one edge and one controlled account, in any one unit."""

    node: float = 1.0
    edge: float = 1.0
    account: float = 1.0

    @classmethod
    def checked(cls, node: float, edge: float, account: float) -> Costs:
        for name, cost in zip(cls._fields, (node, edge, account), strict=True):
            if not (isinstance(cost, Real) and 0 <= float(cost) < math.inf):
                raise InputError(f"{name}_cost must be a number of at least 0, not {cost!r}.")
        return cls(float(node), float(edge), float(account))

    def of(self, size: Size) -> float:
        return round(sum(cost * count for cost, count in zip(self, size, strict=True)), 9)
