"""The incremental way: the clean graph is computed once, and an injection recomputes only what it changes."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.accelerators.cached_model import CachedModel
from gatecrash.engine.accelerators.local_pass import LocalPass, Trace
from gatecrash.engine.base import EdgeSlope, Engine, LinkGradient, Loss, Wired, both_ways
from gatecrash.engine.batch import Batch
from gatecrash.engine.levels import Scope, apart, changed_levels, slope_tables
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import NO_ROWS, RowSet
from gatecrash.models.adapter.classifier import Classifier

VALUES_PER_PIECE = 2**24
LEAST_ROW_WIDTH = 64


class IncrementalEngine(Engine):
    way = "incremental"

    def __init__(
        self, model: Classifier, graph: Graph, targets: Ints, clean: Tensor, cached: CachedModel, same_rows: bool
    ) -> None:
        super().__init__(model, graph, targets, clean)
        self._cached = cached
        self._same_rows = same_rows

    def _aim_at(self, targets: Ints, clean: Tensor) -> None:
        super()._aim_at(targets, clean)
        self._scope = Scope.of(self.graph, self._targets)

    def scores(self, injection: Injection) -> Tensor:
        if not self._cached.aggregations:
            return self.clean.clone()
        patched = PatchedGraph.of(self.graph, injection)
        levels = self._levels(patched, self._scope, with_degrees=True)
        with torch.no_grad():
            return self._all_scores(levels[-1], self._pass(patched, levels)(injection.features.clone()))

    def wire(self, injection: Injection) -> Wired:
        """New edges change degrees, which reach a hop further than the features do. That is settled here."""
        if not self._cached.aggregations:
            return Wired.unmoved(self.clean)
        patched = PatchedGraph.of(self.graph, injection)
        live = self._levels(patched, self._scope, with_degrees=False)
        if not any(aggregation.reads_sender_degree for aggregation in self._cached.aggregations):
            return Wired(self._positions(live[-1]), self._pass(patched, live), lambda: self.clean)

        # The targets that only degrees reach are by far the most, and wait until someone asks for them.
        changed = self._levels(patched, self._scope._replace(targets=NO_ROWS), with_degrees=True)
        traces: list[Trace] = []
        with torch.no_grad():
            self._pass(patched, changed)(injection.features.clone(), traces)
        knowing = partial(
            LocalPass, self._cached, patched, same_rows=self._same_rows, known=[t.hop.known for t in traces]
        )

        def settled() -> Tensor:
            rows = patched.downstream(RowSet.of(changed[-2].rows, patched.touched.rows), self._targets)
            with torch.no_grad():
                scores = knowing([patched.fakes, *[NO_ROWS] * (len(live) - 2), rows])(injection.features.clone())
            return self._all_scores(rows, scores)

        return Wired(self._positions(live[-1]), knowing(live), cache(settled))

    def link_gradient(self, injection: Injection, loss: Loss) -> LinkGradient:
        patched = PatchedGraph.of(self.graph, injection)
        levels = self._receptive_levels(patched, self._scope)
        slope = self._edge_slope(self._pass(patched, levels), injection.features, loss)
        return both_ways(slope, injection)

    def scores_apart(self, batch: Batch) -> Tensor:
        if not self._cached.aggregations:
            return self.clean[self._scope.targets.locate(batch.targets)]
        scores = [self.clean[:0]]
        for part in self._parts(batch):
            patched, scope = apart(self.graph, part)
            levels = self._levels(patched, scope, with_degrees=True)
            levels[-1] = scope.targets
            scores.append(self._pass(patched, levels, part)(part.features))
        return torch.cat(scores)

    def link_gradient_apart(self, batch: Batch, loss: Loss) -> Callable[[Ints], Tensor]:
        if not self._cached.aggregations:
            return lambda nodes: self.clean.new_zeros(len(batch), batch.num_fakes, len(nodes))
        batch = batch.compact()
        patched, scope = apart(self.graph, batch)
        levels = self._receptive_levels(patched, scope)
        slope = self._edge_slope(self._pass(patched, levels, batch), batch.features, loss)
        near = RowSet.of(patched.touched.rows, patched.upstream(levels[1]).rows, *(rows.rows for rows in levels))
        return slope_tables(batch, patched, both_ways(slope, batch), near)

    def _edge_slope(self, forward: LocalPass, features: Tensor, loss: Loss) -> EdgeSlope:
        traces: list[Trace] = []
        with torch.enable_grad():
            value = loss(forward(features.clone(), traces)) if self._cached.aggregations else self.clean
        taps = [trace.tap for trace in traces if trace.tap is not None]
        gradients = torch.autograd.grad(value, taps, allow_unused=True, materialize_grads=True) if taps else ()
        slopes = [
            aggregation.edge_slope(trace.hop, trace.aggregate, gradient)
            for aggregation, trace, gradient in zip(self._cached.aggregations, traces, gradients, strict=True)
        ]

        def total(senders: Ints, receivers: Ints) -> Tensor:
            zero = self.clean.new_zeros(np.broadcast_shapes(senders.shape, receivers.shape))
            return sum((slope(senders, receivers) for slope in slopes), zero)

        return total

    def _levels(self, patched: PatchedGraph, scope: Scope, with_degrees: bool) -> list[RowSet]:
        return changed_levels(
            patched, scope, [with_degrees and s.reads_sender_degree for s in self._cached.aggregations]
        )

    def _receptive_levels(self, patched: PatchedGraph, scope: Scope) -> list[RowSet]:
        """The rows that change, and all that lead to a target: a link that is not there yet could change those."""
        levels, needed = self._levels(patched, scope, with_degrees=True), scope.targets
        for depth in range(len(levels) - 1, 0, -1):
            levels[depth] = RowSet.of(levels[depth].rows, needed.rows)
            needed = patched.upstream(needed) if depth > 1 else needed
        return levels

    def _parts(self, batch: Batch) -> Iterator[Batch]:
        """Pieces that each fit in a modest amount of memory."""
        width = max(self.graph.num_features if self._same_rows else 0, LEAST_ROW_WIDTH)
        return batch.parts(self.graph, VALUES_PER_PIECE // width)

    def _pass(self, patched: PatchedGraph, levels: list[RowSet], batch: Batch | None = None) -> LocalPass:
        feature_rows = None if batch is None else batch.feature_rows.ravel()
        return LocalPass(self._cached, patched, levels, self._same_rows, feature_rows=feature_rows)

    def _positions(self, rows: RowSet) -> Tensor:
        return torch.from_numpy(self._scope.targets.locate(rows.rows))

    def _all_scores(self, rows: RowSet, scores: Tensor) -> Tensor:
        return self.clean.index_copy(0, self._positions(rows), scores)
