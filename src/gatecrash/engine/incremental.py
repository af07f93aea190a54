"""The incremental way: the clean graph is computed once, and an injection recomputes only what it changes."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph import Graph
from gatecrash.core.injection import Injection
from gatecrash.engine.base import Engine, LinkGradient, Loss, Wired
from gatecrash.engine.local_pass import LocalPass, Trace
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import RowSet
from gatecrash.engine.surgery import OpenedModel
from gatecrash.models.classifier import Classifier


class IncrementalEngine(Engine):
    way = "incremental"

    def __init__(
        self, model: Classifier, graph: Graph, targets: Ints, clean: Tensor, opened: OpenedModel, same_rows: bool
    ) -> None:
        super().__init__(model, graph, targets, clean)
        self._opened = opened
        self._same_rows = same_rows
        self._targets = RowSet(targets)
        self._feeders = RowSet.of(targets, graph.incoming.expand(targets)[1])

    def scores(self, injection: Injection) -> Tensor:
        patched = PatchedGraph.of(self.graph, injection)
        levels = self._levels(patched, with_degrees=True)
        with torch.no_grad():
            return self._all_scores(levels[-1], self._pass(patched, levels)(injection.features.clone()))

    def wire(self, injection: Injection) -> Wired:
        """New edges change degrees, which reach a hop further than the features do. That is settled here."""
        patched = PatchedGraph.of(self.graph, injection)
        changed = self._levels(patched, with_degrees=True)
        forward = self._pass(patched, changed)
        if not any(stand_in.reads_sender_degree for stand_in in self._opened.stand_ins):
            return Wired(self._positions(changed[-1]), forward, lambda: self.clean)

        traces: list[Trace] = []
        with torch.no_grad():
            scores = forward(injection.features.clone(), traces)
        live = self._levels(patched, with_degrees=False)
        forward = LocalPass(self._opened, patched, live, self._same_rows, [trace.hop.known for trace in traces])
        return Wired(self._positions(live[-1]), forward, cache(lambda: self._all_scores(changed[-1], scores)))

    def link_gradient(self, injection: Injection, loss: Loss) -> LinkGradient:
        """The slope of a loss on all targets' logits, in the weight of any link that a fake node could have.

        An absent link is differentiated at weight 0, and a present one at weight 1.
        """
        patched = PatchedGraph.of(self.graph, injection)
        levels = self._levels(patched, with_degrees=True)
        needed = self._targets
        for depth in range(len(levels) - 1, 0, -1):
            levels[depth] = RowSet.of(levels[depth].rows, needed.rows)
            needed = patched.upstream(needed) if depth > 1 else needed

        traces: list[Trace] = []
        with torch.enable_grad():
            scores = self._pass(patched, levels)(injection.features.clone(), traces)
            value = loss(self._all_scores(levels[-1], scores))
        taps = [trace.tap for trace in traces if trace.tap is not None]
        gradients = torch.autograd.grad(value, taps, allow_unused=True, materialize_grads=True) if taps else ()
        slopes = [
            stand_in.edge_slope(trace.hop, trace.aggregate, gradient)
            for stand_in, trace, gradient in zip(self._opened.stand_ins, traces, gradients, strict=True)
        ]

        def link_slope(fakes: Ints, partners: Ints) -> Tensor:
            total = self.clean.new_zeros(np.broadcast_shapes(fakes.shape, partners.shape))
            for slope in slopes:
                total += slope(fakes, partners) + (0 if injection.directed else slope(partners, fakes))
            return total

        return link_slope

    def _levels(self, patched: PatchedGraph, with_degrees: bool) -> list[RowSet]:
        """The rows that change after each layer. In the last two, only those that lead to a target."""
        stand_ins = self._opened.stand_ins
        levels = [patched.fakes if stand_ins else RowSet(self.targets[:0])]
        for left, stand_in in zip(range(len(stand_ins) - 1, -1, -1), stand_ins, strict=True):
            senders = levels[-1]
            if with_degrees and stand_in.reads_sender_degree:
                senders = RowSet.of(senders.rows, patched.touched.rows)
            reached = patched.downstream(senders, {0: self._targets, 1: self._feeders}.get(left))
            levels.append(RowSet.of(reached.rows, patched.fakes.rows) if left else reached)
        return levels

    def _pass(self, patched: PatchedGraph, levels: list[RowSet]) -> LocalPass:
        return LocalPass(self._opened, patched, levels, self._same_rows)

    def _positions(self, rows: RowSet) -> Tensor:
        return torch.from_numpy(self._targets.locate(rows.rows))

    def _all_scores(self, rows: RowSet, scores: Tensor) -> Tensor:
        return self.clean.index_copy(0, self._positions(rows), scores)
