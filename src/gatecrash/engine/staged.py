"""The staged way, for the built-in `soft-median`. A median sorts each node's messages, which the trace cannot follow.

Every real row is projected once for each layer, and an injection mixes again the rows that it changes.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.in_edges import pieces
from gatecrash.core.runtime.devices import CPU, mirrored
from gatecrash.core.runtime.scratch import filled, release_pages
from gatecrash.core.sparse import Pattern
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.base import Wired
from gatecrash.engine.batch import Batch
from gatecrash.engine.guided import GuidedEngine
from gatecrash.engine.levels import Scope, apart, changed_levels
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import NO_ROWS, Changes, RowSet, take
from gatecrash.engine.split import feature_blocks
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.models.zoo.blocks import Added, Block
from gatecrash.models.zoo.builtin import BuiltinModel
from gatecrash.models.zoo.defended import in_stages

EDGES_PER_PIECE = 2**16
ROWS_PER_PIECE = 2**15


class StagedEngine(GuidedEngine):
    way = "staged"

    @staticmethod
    def serves(model: Classifier) -> bool:
        return model.builtin is not None and model.name == "soft-median"

    def __init__(self, model: Classifier, graph: Graph, targets: Ints) -> None:
        self.graph, self._model_on, self._like = graph, cache(model.copy_on), next(model.parameters())
        every = np.arange(graph.num_nodes)
        self._tables = [
            filled(feature_blocks(graph, len(every)), lambda rows: self._projected(graph.rows(every[rows]), 0))
        ]
        for _ in range(self._hops - 1):
            self._tables.append(self._after_last_table(every))
        super().__init__(model, graph, targets, model.logits(self._after_last_table(targets)))
        release_pages()

    def _aim_at(self, targets: Ints, clean: Tensor) -> None:
        super()._aim_at(targets, clean)
        self._scope = Scope.of(self.graph, self._targets)

    def scores(self, injection: Injection) -> Tensor:
        patched = PatchedGraph.of(self.graph, injection)
        levels = self._levels(patched, self._scope)
        with torch.no_grad():
            return self.clean.index_copy(
                0, self._positions(levels[-1]), self._pass(patched, levels)(injection.features)
            )

    def wire(self, injection: Injection) -> Wired:
        """Rows that only the new degrees change are settled here."""
        patched = PatchedGraph.of(self.graph, injection)
        live, known = self._levels(patched, self._scope, with_degrees=False), list[Changes]()
        with torch.no_grad():
            self._pass(patched, self._levels(patched, self._scope._replace(targets=NO_ROWS)))(injection.features, known)
        return Wired(
            self._positions(live[-1]), self._pass(patched, live, known), cache(partial(self.scores, injection))
        )

    def scores_apart(self, batch: Batch) -> Tensor:
        scores = [self.clean[:0]]
        for part in batch.parts(self.graph, ROWS_PER_PIECE):
            patched, scope = apart(self.graph, part)
            levels = [*self._levels(patched, scope)[:-1], scope.targets]
            scores.append(self._pass(patched, levels, feature_rows=part.feature_rows.ravel())(part.features))
        return torch.cat(scores)

    def _pass(
        self,
        patched: PatchedGraph,
        levels: Sequence[RowSet],
        known: Sequence[Changes] = (),
        feature_rows: Ints | None = None,
    ) -> Callable[..., Tensor]:
        """From the fake features to the logits of `levels[-1]`. Given a list too, it adds each level's projections.

        `levels[n]` are the rows to compute after the n-th layer. Every other row has its clean projections, unless they
        are `known` to differ.
        """
        stages = []
        for depth, table in enumerate(self._tables):
            block, inputs = self._block(patched, levels[depth + 1])
            fixed = patched.cached(partial(take, table), inputs)
            fixed = known[depth].over(fixed, inputs) if known else fixed
            sources = levels[depth].locate(inputs)
            live = np.flatnonzero(sources >= 0)
            sources = sources[live] if depth or feature_rows is None else feature_rows[sources[live]]
            stages.append((block, mirrored(fixed, torch.from_numpy(live), torch.from_numpy(sources))))

        def forward(x: Tensor, seen: list[Changes] | None = None) -> Tensor:
            for depth, (block, constants) in enumerate(stages):
                (fixed, live, sources), projected = constants(x.device), self._projected(x, depth)
                if seen is not None:
                    seen.append(Changes(levels[depth], projected))
                x = self._mixed(fixed.index_copy(0, live, projected.index_select(0, sources)), block, depth)
            return self.model.logits(x)

        return forward

    def _after_last_table(self, rows: Ints) -> Tensor:
        """The next layer's projections or, after the last layer, its outputs."""
        clean, depth = PatchedGraph.of(self.graph, Injection.empty(self.graph)), len(self._tables) - 1

        def compute(piece: slice) -> Tensor:
            block, inputs = self._block(clean, RowSet(rows[piece]))
            output = self._mixed(take(self._tables[-1], inputs), block, depth)
            return self._projected(output, depth + 1) if depth + 1 < self._hops else output

        return filled(pieces(self.graph.incoming.degree(rows) + 1, EDGES_PER_PIECE), compute)

    def _block(self, patched: PatchedGraph, outputs: RowSet) -> tuple[Block, Ints]:
        """The block of all edges into the outputs, and its input rows."""
        owner, senders, _ = patched.incoming.edges(outputs.rows)
        places = outputs.locate(senders)
        others = RowSet.of(senders[places < 0])
        inputs = np.concatenate([outputs.rows, others.rows])
        columns = np.where(places < 0, len(outputs) + others.locate(senders), places)
        degree, loops = patched.incoming.degree(inputs), patched.self_loops(outputs.rows)
        links, unread = Pattern(owner, columns, (len(outputs), len(inputs))), Added(owner[:0], owner[:0])
        return Block(links, np.ones(len(owner)), degree, loops, self._like, inputs, unread), inputs

    def _projected(self, x: Tensor, depth: int) -> Tensor:
        model = self._builtin_on(x.device)
        layer = in_stages(model.convs)[depth]
        return layer.project(x, None) if depth else layer.project_input(model.standardise(x.to(self._like.dtype)), None)

    def _mixed(self, table: Tensor, block: Block, depth: int) -> Tensor:
        return in_stages(self._builtin_on(table.device).convs)[depth].mix(table, block, None)

    def _builtin_on(self, device: torch.device) -> BuiltinModel:
        model = self._model_on(device).builtin
        assert model is not None
        return model

    @property
    def _hops(self) -> int:
        return self._builtin_on(CPU).hops

    def _levels(self, patched: PatchedGraph, scope: Scope, with_degrees: bool = True) -> list[RowSet]:
        return changed_levels(patched, scope, [with_degrees] * len(self._tables))

    def _positions(self, rows: RowSet) -> Tensor:
        return torch.from_numpy(self._targets.locate(rows.rows))
