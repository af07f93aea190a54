"""What follows from a graph's edges alone. Each figure is worked out once, or read from a store."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from gatecrash.core.arrays import Ints, distinct, group_pointers
from gatecrash.core.errors import InputError
from gatecrash.core.graph.adjacency import Adjacency


@dataclass(frozen=True, eq=False)
class Structure:
    edge_index: Tensor
    num_nodes: int

    def __post_init__(self) -> None:
        if self.edge_index.dim() != 2 or self.edge_index.shape[0] != 2:
            raise InputError(f"edge_index must have shape (2, edges), not {tuple(self.edge_index.shape)}.")
        if self.edge_index.numel():
            ends = self.edge_index.numpy()
            for node in (ends.min(), ends.max()):
                if not 0 <= node < self.num_nodes:
                    raise InputError(f"edge_index names node {node}, but x has rows 0 to {self.num_nodes - 1}.")

    def knowing(self, **figures: Any) -> Structure:
        """Take these properties as given."""
        vars(self).update(figures)
        return self

    @cached_property
    def degrees(self) -> Ints:
        """How many distinct other nodes each node is linked to, in either direction."""
        source, target = self._links
        pairs = distinct(np.minimum(source, target) * self.num_nodes + np.maximum(source, target))
        return np.bincount(np.concatenate(np.divmod(pairs, self.num_nodes)), minlength=self.num_nodes)

    @cached_property
    def num_edges(self) -> int:
        return int(self.degrees.sum()) // 2

    @cached_property
    def is_symmetric(self) -> bool:
        source, target = self._links
        return np.array_equal(distinct(source * self.num_nodes + target), distinct(target * self.num_nodes + source))

    @cached_property
    def repeated_edges(self) -> int:
        source, target = self.edge_index.numpy()
        return len(source) - len(distinct(source * self.num_nodes + target))

    @cached_property
    def self_loops(self) -> Ints:
        source, target = self.edge_index.numpy()
        return np.bincount(source[source == target], minlength=self.num_nodes)

    @cached_property
    def outgoing(self) -> Adjacency:
        if not self._is_tidy:
            return Adjacency.from_pairs(*self._links, self.num_nodes)
        source, target = self.edge_index.numpy()
        return Adjacency(group_pointers(source, self.num_nodes), np.ascontiguousarray(target, dtype=np.int64))

    @cached_property
    def incoming(self) -> Adjacency:
        if self._is_tidy and self.is_symmetric:
            return self.outgoing
        source, target = self._links
        return Adjacency.from_pairs(target, source, self.num_nodes)

    @cached_property
    def _is_tidy(self) -> bool:
        """Sorted by source and then target, without self-loops or repeats, as the readers leave edges."""
        source, target = self.edge_index.numpy()
        keys = source * self.num_nodes + target
        return bool((keys[1:] > keys[:-1]).all()) and not self.self_loops.any()

    @property
    def _links(self) -> tuple[Ints, Ints]:
        source, target = self.edge_index.numpy()
        if not self.self_loops.any():
            return source, target
        apart = source != target
        return source[apart], target[apart]
