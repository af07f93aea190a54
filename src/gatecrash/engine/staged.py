"""The staged way: every real row is projected once for each layer, and an injection mixes again the rows it changes."""

from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import mirrored
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.base import Wired
from gatecrash.engine.batch import Batch
from gatecrash.engine.guided import GuidedEngine
from gatecrash.engine.levels import Scope, apart, changed_levels
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import NO_ROWS, Changes, RowSet, take
from gatecrash.engine.staged_pass import StagedModel, StagedPass
from gatecrash.models.adapter.classifier import Classifier

ROWS_PER_PIECE = 2**15


class StagedEngine(GuidedEngine):
    """For a local built-in model whose layers have no stand-ins."""

    way = "staged"

    @staticmethod
    def serves(model: Classifier) -> bool:
        return model.name == "soft-median" and model.builtin is not None

    def __init__(self, model: Classifier, graph: Graph, targets: Ints) -> None:
        assert model.builtin is not None
        self._staged = StagedModel(model.builtin, graph, targets)
        super().__init__(model, graph, targets, model.logits(self._staged.outputs))

    def _aim_at(self, targets: Ints, clean: Tensor) -> None:
        super()._aim_at(targets, clean)
        self._scope = Scope.of(self._staged.graph, self._targets)

    def scores(self, injection: Injection) -> Tensor:
        patched = PatchedGraph.of(self._staged.graph, injection)
        levels = self._levels(patched, self._scope)
        with torch.no_grad():
            scores = self.model.logits(StagedPass(self._staged, patched, levels)(injection.features))
        return self.clean.index_copy(0, self._positions(levels[-1]), scores)

    def wire(self, injection: Injection) -> Wired:
        """Rows that only the new degrees change are settled here, unless the features decide the degrees too."""
        staged, patched = self._staged, PatchedGraph.of(self._staged.graph, injection)
        live = self._levels(patched, self._scope, with_degrees=staged.model.prunes)
        known: list[Changes] = []
        if not (staged.model.prunes or staged.model.guards):
            changed = self._levels(patched, self._scope._replace(targets=NO_ROWS))
            with torch.no_grad():
                StagedPass(staged, patched, changed)(injection.features, known)
        run = StagedPass(staged, patched, live, known)
        settled = cache(partial(self.scores, injection)) if known else lambda: self.clean
        return Wired(self._positions(live[-1]), lambda features: self.model.logits(run(features)), settled)

    def scores_apart(self, batch: Batch) -> Tensor:
        scores = [self.clean[:0]]
        for part in batch.parts(self.graph, ROWS_PER_PIECE):
            patched, scope = apart(self._staged.graph, part)
            levels = [*self._levels(patched, scope)[:-1], scope.targets]
            run = StagedPass(self._staged, patched, levels, feature_rows=part.feature_rows.ravel())
            scores.append(self.model.logits(run(part.features)))
        return torch.cat(scores)

    def _levels(self, patched: PatchedGraph, scope: Scope, with_degrees: bool = True) -> list[RowSet]:
        model = self._staged.model
        return changed_levels(patched, scope, [with_degrees and not model.guards] * model.hops)

    def _positions(self, rows: RowSet) -> Tensor:
        return torch.from_numpy(self._targets.locate(rows.rows))


class NonLocalEngine(GuidedEngine):
    """For an `nlgcn`: its layers take the staged way, and its head then reads every row."""

    way = StagedEngine.way

    def __init__(self, model: Classifier, graph: Graph, targets: Ints) -> None:
        assert model.builtin is not None
        every = RowSet(np.arange(graph.num_nodes))
        self._staged, self._scope = StagedModel(model.builtin, graph, every.rows), Scope(every, every)
        self._outputs_on = mirrored(self._staged.outputs)
        super().__init__(model, graph, targets, model.logits(take(self._head(self._staged.outputs), targets)))

    def wire(self, injection: Injection) -> Wired:
        patched = PatchedGraph.of(self.graph, injection)
        *levels, changed = changed_levels(patched, self._scope, [True] * self._staged.model.hops)
        run = StagedPass(self._staged, patched, [*levels, RowSet.of(changed.rows, patched.fakes.rows)])
        constants = mirrored(torch.from_numpy(changed.rows), torch.from_numpy(self.targets))

        def forward(features: Tensor) -> Tensor:
            (outputs,), (rows, targets) = self._outputs_on(features.device), constants(features.device)
            real, fake = run(features).split([len(rows), len(features)])
            scores = self._head(torch.cat([outputs.index_copy(0, rows, real), fake]))
            return self.model.logits(scores.index_select(0, targets))

        return Wired(torch.arange(len(self.targets)), forward, lambda: self.clean)

    def _head(self, outputs: Tensor) -> Tensor:
        head = self._staged.on(outputs.device)[0].head
        assert head is not None
        return head(outputs)
