"""The degree test of Zügner et al. 2018: could two degree sequences come from one power law?"""

import math

import numpy as np

from gatecrash.core.arrays import Ints, distinct
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.injection import Injection

LEAST_DEGREE = 2
PASSES_BELOW = 0.004


class DegreeTest:
    """Gives Λ = 2(ℓ_clean + ℓ_attacked − ℓ_pooled) for an injection. Under 0.004, it goes unnoticed.

    A node's degree counts the distinct other nodes that it is linked to, in either direction.
    """

    def __init__(self, graph: Graph) -> None:
        self._degrees = graph.degrees
        self._clean = _tally(self._degrees)

    def __call__(self, injection: Injection) -> float:
        nodes, local = np.unique(injection.edges.numpy(), return_inverse=True)
        before = np.where(nodes < len(self._degrees), self._degrees.take(nodes, mode="clip"), 0)
        attacked = self._clean - _tally(before) + _tally(before + _degrees(local.reshape(2, -1), len(nodes)))
        return 2 * (_likelihood(*self._clean) + _likelihood(*attacked) - _likelihood(*(self._clean + attacked)))


def _degrees(edges: Ints, num_nodes: int) -> Ints:
    low, high = np.sort(edges[:, edges[0] != edges[1]], axis=0)
    return np.bincount(np.concatenate(np.divmod(distinct(low * num_nodes + high), num_nodes)), minlength=num_nodes)


def _tally(degrees: Ints) -> np.ndarray:
    """How many degrees are in the tail, and the sum of their logarithms."""
    tail = degrees[degrees >= LEAST_DEGREE]
    return np.array([len(tail), np.log(tail).sum()])


def _likelihood(count: float, log_sum: float) -> float:
    if not count:
        return 0.0
    alpha = 1 + count / (log_sum - count * math.log(LEAST_DEGREE - 0.5))
    return float(count * math.log(alpha) + count * alpha * math.log(LEAST_DEGREE) - (alpha + 1) * log_sum)
