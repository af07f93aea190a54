"""The model's own forward pass on the receptive field of the targets that an injection can reach."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints, distinct
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import mirrored
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.base import Wired
from gatecrash.engine.batch import NO_PARTNER, Batch
from gatecrash.engine.guided import GuidedEngine
from gatecrash.engine.levels import apart
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.products import KeptProducts, Product
from gatecrash.engine.rows import RowSet, take
from gatecrash.models.adapter.classifier import Classifier

VALUES_PER_PIECE = 2**23
VALUES_PER_EDGE = 64


class SubgraphEngine(GuidedEngine):
    """For a model whose outputs depend on the rows within `hops`, and on those rows' degrees."""

    way = "subgraph"

    def __init__(self, model: Classifier, graph: Graph, targets: Ints, clean: Tensor, hops: int) -> None:
        super().__init__(model, graph, targets, clean)
        self.hops = hops
        self._field_sizes = cache(lambda: _field_sizes(graph, hops))

    def wire(self, injection: Injection) -> Wired:
        """New degrees reach a hop further than the features do. Those targets wait until someone asks for them."""
        patched = self._patched(injection)
        live = self._downstream(patched, patched.fakes)
        settled = cache(lambda: self.scores(injection))
        if not len(live):
            return Wired.unmoved(settled())
        return Wired(torch.from_numpy(self._targets.locate(live)), self._pass(patched, live, {}), settled)

    @torch.no_grad()
    def scores(self, injection: Injection) -> Tensor:
        patched = self._patched(injection)
        reached = self.reached(patched)
        scores = self._pass(patched, reached)(injection.features)
        return self.clean.index_copy(0, torch.from_numpy(self._targets.locate(reached)), scores)

    def reached(self, patched: PatchedGraph) -> Ints:
        """The targets that can change."""
        return self._downstream(patched, patched.touched)

    def _downstream(self, patched: PatchedGraph, rows: RowSet) -> Ints:
        for left in range(self.hops - 1, -1, -1):
            rows = patched.downstream(rows, None if left else self._targets)
        return self._targets.among(rows.rows)

    def scores_apart(self, batch: Batch) -> Tensor:
        """Many injections' fields lie side by side in one graph, with no edge between them."""
        scores, sizes = [self.clean[:0]], self._field_sizes()
        # A partner lies two hops from the target, by way of its fake node.
        further = (sizes[max(self.hops - 2, 0)][batch.partners] * (batch.partners != NO_PARTNER)).sum(1)
        for part in batch.parts(sizes[-1][batch.targets] + further, VALUES_PER_PIECE):
            patched, scope = apart(self.graph, part, self.choice)
            scores.append(self._pass(patched, scope.targets.rows)(take(part.features, part.feature_rows.ravel())))
        return torch.cat(scores)

    def field(self, patched: PatchedGraph, rows: Ints) -> RowSet:
        """The rows that the sorted ones need, and the fake ones."""
        field = RowSet(rows)
        for _ in range(self.hops):
            field = patched.upstream(field)
        return RowSet.of(field.rows, patched.fakes.rows)

    def on_field(self, injection: Injection, nodes: Ints) -> Callable[[Tensor], Tensor]:
        """From the fake features to the logits of any sorted real nodes. It reads nothing but the graph."""
        return self._pass(self._patched(injection), nodes)

    def _patched(self, injection: Injection) -> PatchedGraph:
        return PatchedGraph.of(self.graph, self._in_full(injection))

    def _pass(
        self, patched: PatchedGraph, rows: Ints, products: dict[int, Product] | None = None
    ) -> Callable[[Tensor], Tensor]:
        """The model is given the field's real rows, then the fake ones, then each copy's rows for the outside."""
        field = self.field(patched, rows).rows
        real, values = RowSet(field[patched.fakes.locate(field) < 0]), patched.values
        edges = (part for part in self._edges_of(patched, real) if part is not None)
        x = self.graph.rows(patched.nodes(real.rows))
        outside = self.graph.rows(np.tile(self._one_of_each_type, patched.copies or 1))
        constants = mirrored(x, outside, torch.from_numpy(real.locate(rows)), *edges)

        def forward(features: Tensor) -> Tensor:
            x, outside, positions, *edges = constants(features.device)
            model = self.model if features.is_cpu else self._model_on(features.device)
            others = torch.cat([features.to(x.dtype), outside])
            x = torch.cat([x, others])
            with KeptProducts(x, others, products) if products is not None and x.is_cpu else nullcontext():
                scores = model(x, *edges, new_values=values)
            return scores.index_select(0, positions)

        return forward

    def _edges_of(self, patched: PatchedGraph, real: RowSet) -> tuple[Tensor, Tensor | None]:
        """The edges with an end in the field and, for a model that reads edge values, their numbers in the graph.

        Those that leave the field end at an outside row of their type instead, which keeps every degree right.
        """
        graph, nodes, numbers = self.graph, patched.nodes(real.rows), None
        starts = real.rows - nodes
        if self.model.reads_edge_values:
            size, sides = max(graph.num_listed, 1), (side.expand(nodes) for side in self._edge_numbers)
            keys = [starts[owner] // patched.stride * size + listed for owner, listed in sides]
            copies, chosen = np.divmod(distinct(np.concatenate(keys)), size)
            parts = [graph.edge_index.numpy()[:, chosen] + copies * patched.stride]
            numbers = torch.from_numpy(np.append(chosen, graph.num_listed + patched.relations))
        else:
            receiver, senders, _ = patched.incoming.real_edges(real.rows)
            sender, receivers, _ = patched.outgoing.real_edges(real.rows)
            leaves, loops = real.locate(receivers) < 0, np.repeat(real.rows, graph.self_loops[nodes])
            pairs = (senders, real.rows[receiver]), (loops, loops), (real.rows[sender[leaves]], receivers[leaves])
            parts = [np.stack(pair) for pair in pairs]
        rows = np.concatenate([*parts, patched.added], axis=1)
        ends, fake = real.locate(rows), patched.fakes.locate(rows)
        ends[fake >= 0] = len(real) + fake[fake >= 0]
        copies, beyond = np.divmod(rows[ends < 0], patched.stride)
        first = len(real) + len(patched.fakes) + copies * len(self._one_of_each_type)
        ends[ends < 0] = first + (0 if graph.types is None else graph.node_type[beyond])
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


def _field_sizes(graph: Graph, hops: int) -> list[Ints]:
    """For each number of hops, a bound on the values in each node's field, up to those of a whole piece."""
    pointers, senders = graph.incoming.pointers, graph.incoming.neighbours
    sizes = [own := graph.num_features + VALUES_PER_EDGE * (1 + np.diff(pointers) + np.diff(graph.outgoing.pointers))]
    for _ in range(hops):
        sent = np.diff(np.append(0, sizes[-1][senders].cumsum())[pointers])
        sizes.append(np.minimum(own + sent, min(own.sum(), VALUES_PER_PIECE)))
    return sizes
