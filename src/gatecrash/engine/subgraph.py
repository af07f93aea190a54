"""The model's own forward pass on the receptive field of the targets that an injection can reach."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints, distinct
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import mirrored
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.base import Wired
from gatecrash.engine.guided import GuidedEngine
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import RowSet
from gatecrash.models.adapter.classifier import Classifier


class SubgraphEngine(GuidedEngine):
    """For a model whose outputs depend on the rows within `hops`, and on those rows' degrees."""

    way = "subgraph"

    def __init__(self, model: Classifier, graph: Graph, targets: Ints, clean: Tensor, hops: int) -> None:
        super().__init__(model, graph, targets, clean)
        self.hops = hops

    def wire(self, injection: Injection) -> Wired:
        reached = self.reached(injection)
        return Wired(
            torch.from_numpy(self._targets.locate(reached)), self.on_field(injection, reached), lambda: self.clean
        )

    def reached(self, injection: Injection) -> Ints:
        """The targets that can change."""
        patched = PatchedGraph.of(self.graph, injection)
        changed = patched.touched
        for left in range(self.hops - 1, -1, -1):
            changed = patched.downstream(changed, None if left else self._targets)
        return self._targets.among(changed.rows)

    def field(self, injection: Injection, nodes: Ints) -> RowSet:
        """The rows that the sorted nodes need, and the fake ones."""
        patched, field = PatchedGraph.of(self.graph, injection), RowSet(nodes)
        for _ in range(self.hops):
            field = patched.upstream(field)
        return RowSet.of(field.rows, patched.fakes.rows)

    def on_field(self, injection: Injection, nodes: Ints) -> Callable[[Tensor], Tensor]:
        """From the fake features to the logits of any sorted real nodes. It reads nothing but the graph."""
        injection = self._in_full(injection)
        field, values = self.field(injection, nodes), injection.listed_values
        edge_index, *numbers = (part for part in self._edges_of(field, injection) if part is not None)
        real = field.rows[: len(field) - injection.num_nodes]
        x, outside = self.graph.rows(real), self.graph.rows(self._one_of_each_type)
        constants = mirrored(x, outside, torch.from_numpy(field.locate(nodes)), edge_index, *numbers)

        def forward(features: Tensor) -> Tensor:
            x, outside, positions, *edges = constants(features.device)
            model = self.model if features.is_cpu else self._model_on(features.device)
            x = torch.cat([x, features.to(x.dtype), outside])
            return model(x, *edges, new_values=values).index_select(0, positions)

        return forward

    def _edges_of(self, field: RowSet, injection: Injection) -> tuple[Tensor, Tensor | None]:
        """The edges with an end in the field and, for a model that reads edge values, their numbers in the graph.

        Those that leave the field end at an extra row of their type instead, which keeps every degree right.
        """
        graph, added, numbers = self.graph, injection.edge_index.numpy(), None
        real = field.rows[field.rows < graph.num_nodes]
        if self.model.reads_edge_values:
            chosen = distinct(np.concatenate([side.expand(real)[1] for side in self._edge_numbers]))
            parts = [graph.edge_index.numpy()[:, chosen]]
            relations = np.zeros_like(added[0]) if injection.edge_type is None else injection.edge_type.numpy()
            numbers = torch.from_numpy(np.append(chosen, graph.num_listed + relations))
        else:
            (receiver, senders), (sender, receivers) = graph.incoming.expand(real), graph.outgoing.expand(real)
            leaves, loops = field.locate(receivers) < 0, np.repeat(real, graph.self_loops[real])
            pairs = (senders, real[receiver]), (loops, loops), (real[sender[leaves]], receivers[leaves])
            parts = [np.stack(pair) for pair in pairs]
        ends = field.locate(nodes := np.concatenate([*parts, added], axis=1))
        ends[ends < 0] = len(field) + (0 if graph.types is None else graph.node_type[nodes[ends < 0]])
        return torch.from_numpy(ends), numbers

    @cached_property
    def _one_of_each_type(self) -> Ints:
        is_plain = self.graph.types is None
        return np.zeros(1, dtype=np.int64) if is_plain else np.unique(self.graph.node_type, return_index=True)[1]

    @cached_property
    def _edge_numbers(self) -> list[Adjacency]:
        """The edges out of each node, and those into it."""
        ends = self.graph.edge_index.numpy()
        return [Adjacency.from_pairs(nodes, np.arange(len(nodes)), self.graph.num_nodes) for nodes in ends]
