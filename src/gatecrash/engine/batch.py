"""Many independent injections, each against one target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.injection import Injection

NO_PARTNER = -1


@dataclass(frozen=True, eq=False)
class Batch:
    """Injection i attacks `targets[i]`, and links its fake node `fakes[i, e]` to the real node `partners[i, e]`.

    Its fake node u has the row `features[feature_rows[i, u]]`, so injections can share rows. Unused places in
    `partners` hold -1. With types, `relations[i]` is as in an `Injection`.
    """

    targets: Ints
    features: Tensor
    feature_rows: Ints
    fakes: Ints
    partners: Ints
    directed: bool = False
    relations: Ints | None = None

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def num_fakes(self) -> int:
        return self.feature_rows.shape[1]

    @property
    def num_edges(self) -> Ints:
        return (self.partners != NO_PARTNER).sum(1)

    def select(self, chosen: Ints) -> Batch:
        """The chosen injections, which may repeat. Their links are copies, and their features are shared."""
        parts = {name: getattr(self, name)[chosen] for name in ("targets", "feature_rows", "fakes", "partners")}
        return replace(self, **parts, relations=None if self.relations is None else self.relations[chosen])

    def compact(self) -> Batch:
        """Without the feature rows that no injection uses."""
        used, rows = np.unique(self.feature_rows, return_inverse=True)
        features = self.features.index_select(0, torch.from_numpy(used))
        return replace(self, features=features, feature_rows=rows.reshape(self.feature_rows.shape))

    def parts(self, costs: Ints, limit: int) -> Iterator[Batch]:
        """Compact pieces, in each of which the injections' costs add up to about the limit."""
        piece = np.cumsum(costs) // limit
        for chosen in np.split(np.arange(len(self)), np.flatnonzero(np.diff(piece)) + 1) if len(self) else ():
            yield self.select(chosen).compact()

    def injection(self, index: int, graph: Graph) -> Injection:
        used = self.partners[index] != NO_PARTNER
        edges = np.stack([self.fakes[index, used] + graph.num_nodes, self.partners[index, used]])
        relations = None if self.relations is None else torch.from_numpy(self.relations[index][:, used])
        return Injection(self.features[self.feature_rows[index]], torch.from_numpy(edges), self.directed, relations)
