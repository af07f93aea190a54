"""The model's own forward pass on the receptive field of the targets that an injection can reach."""

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph import Graph
from gatecrash.core.injection import Injection
from gatecrash.engine.base import Engine, Wired
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import RowSet, take
from gatecrash.models.classifier import Classifier


class SubgraphEngine(Engine):
    """For a model whose outputs depend on the rows within `hops`, and on those rows' degrees."""

    way = "subgraph"

    def __init__(self, model: Classifier, graph: Graph, targets: Ints, clean: Tensor, hops: int) -> None:
        super().__init__(model, graph, targets, clean)
        self.hops = hops
        self._targets = RowSet(targets)

    def wire(self, injection: Injection) -> Wired:
        patched = PatchedGraph.of(self.graph, injection)
        reached, field = self.field(patched)
        edge_index = _edges_of(field, patched)
        real = field.rows[: len(field) - injection.num_nodes]
        x, outside = self.graph.rows(real), self.graph.rows(np.zeros(1, dtype=np.int64))
        positions = field.locate(reached)

        def forward(features: Tensor) -> Tensor:
            return take(self.model(torch.cat([x, features.to(x.dtype), outside]), edge_index), positions)

        return Wired(torch.from_numpy(self._targets.locate(reached)), forward, lambda: self.clean)

    def field(self, patched: PatchedGraph) -> tuple[Ints, RowSet]:
        """The targets that can change, and the rows that they and the fake nodes need."""
        changed = patched.touched
        for _ in range(self.hops):
            changed = patched.downstream(changed)
        field = reached = RowSet(self._targets.among(changed.rows))
        for _ in range(self.hops):
            field = patched.upstream(field)
        return reached.rows, RowSet.of(field.rows, patched.fakes.rows)


def _edges_of(field: RowSet, patched: PatchedGraph) -> Tensor:
    """Edges that leave the field end at one extra row instead, which keeps every degree right."""
    outside = len(field)
    receiver, senders, _ = patched.predecessors(field.rows)
    sender = field.locate(senders)
    sender[sender < 0] = outside
    leaver, receivers, _ = patched.successors(field.rows)
    leaver = leaver[field.locate(receivers) < 0]
    loops = np.repeat(np.arange(len(field)), patched.self_loops(field.rows))
    source = np.concatenate([sender, leaver, loops])
    return torch.from_numpy(np.stack([source, np.concatenate([receiver, np.full_like(leaver, outside), loops])]))
