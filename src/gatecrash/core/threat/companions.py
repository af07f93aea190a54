"""Partners for the links that a fake node must have to look like a real one, beside those that an attack chose."""

import numpy as np

from gatecrash.core.arrays import Bools, Ints
from gatecrash.core.graph.graph import Graph

MOST_QUIET, MOST_TARGETS_FOLLOWED = 1024, 4


class Companions:
    """Nodes next to the same targets as the fake node's first partner, or else those with the fewest edges.

    They follow from that partner alone, so they stay when an attack renumbers its fake nodes.
    """

    def __init__(self, graph: Graph, pool: Ints, is_target: Bools, count: int) -> None:
        self._graph, self._is_target, self._count = graph, is_target, count
        self._is_allowed = np.zeros(graph.num_nodes, dtype=bool)
        self._is_allowed[pool] = True
        order = pool[np.argsort(graph.incoming.degree(pool), kind="stable")]
        self._others = order[: max(min(len(pool) // 8, MOST_QUIET), count)]
        self._known: dict[int, Ints] = {}

    def __call__(self, anchors: Ints) -> Ints:
        """A row of distinct nodes for each anchor."""
        for anchor in set(anchors.tolist()) - self._known.keys():
            self._known[anchor] = self._of(anchor)
        return np.array([self._known[anchor] for anchor in anchors.tolist()], dtype=np.int64).reshape(-1, self._count)

    def _of(self, anchor: int) -> Ints:
        graph, own = self._graph, np.array([anchor])
        around = np.concatenate([own, graph.outgoing.expand(own)[1]])
        targets = around[self._is_target[around]][:MOST_TARGETS_FOLLOWED]
        near = np.concatenate([targets, graph.incoming.expand(targets)[1]])
        others = self._others.take(anchor + np.arange(self._count), mode="wrap")
        found = np.concatenate([near[self._is_allowed[near]][: MOST_TARGETS_FOLLOWED * self._count], others])
        return found[np.sort(np.unique(found, return_index=True)[1])[: self._count]]
