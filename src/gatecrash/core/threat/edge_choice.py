"""A rule that gives values to new links, for attacks that only choose their ends."""

from dataclasses import dataclass

import numpy as np
import torch

from gatecrash.core.arrays import Ints
from gatecrash.core.threat.edge_values import EdgeEntries


@dataclass(frozen=True, eq=False)
class EdgeChoice:
    """Each of `tables` has an entry for each (whether both ends are real, relation, group).

    A link is in the group of the end that is fewer `hops` from a target, or else of its first. `groups` and `hops` are
    for each real node, and their last entry for all fake ones.
    """

    tables: EdgeEntries
    groups: Ints
    hops: Ints

    def __call__(self, first: Ints, second: Ints, relations: Ints | int) -> EdgeEntries:
        """For ends and relations that broadcast."""
        is_own = np.maximum(first, second) < len(self.groups) - 1
        places = np.broadcast_arrays(is_own.astype(np.int64), relations, self.group_of(first, second))
        return {name: table[*map(torch.tensor, places)] for name, table in self.tables.items()}

    def group_of(self, first: Ints, second: Ints) -> Ints:
        is_first = self.hops.take(first, mode="clip") <= self.hops.take(second, mode="clip")
        return self.groups.take(np.where(is_first, first, second), mode="clip")
