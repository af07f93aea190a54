"""Link gradients for a model that has no trace, from a built-in model that imitates it."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.base import Engine, LinkGradient, Loss
from gatecrash.engine.batch import Batch
from gatecrash.engine.real_pass import real_scores
from gatecrash.engine.trace.program import trace
from gatecrash.engine.traced import TracedEngine
from gatecrash.models.adapter.classifier import Classifier, as_classifier
from gatecrash.models.training.imitation import imitate

TYPICAL_SPREAD = 4.0


class GuidedEngine(Engine):
    """The imitation is trained when a link gradient is first asked for, and narrowed engines share it."""

    link_proposals = 8

    def __init__(self, model: Classifier, graph: Graph, targets: Ints, clean: Tensor) -> None:
        super().__init__(model, graph, targets, clean)
        self._imitation = cache(lambda: _imitating(model, graph, targets))

    def _aim_at(self, targets: Ints, clean: Tensor) -> None:
        super()._aim_at(targets, clean)
        self._guide: Engine | None = None

    def link_gradient(self, injection: Injection, loss: Loss) -> LinkGradient:
        guide, loss = self._guiding(loss)
        return guide.link_gradient(injection, loss)

    def link_gradient_apart(self, batch: Batch, loss: Loss) -> Callable[[Ints], Tensor]:
        guide, loss = self._guiding(loss)
        return guide.link_gradient_apart(batch, loss)

    def _guiding(self, loss: Loss) -> tuple[Engine, Loss]:
        engine, unit = self._imitation()
        self._guide = self._guide or engine.narrowed(self.targets)
        return self._guide.linking(self.link), lambda scores: loss((unit * scores).to(self.clean.dtype))


def _imitating(model: Classifier, graph: Graph, targets: Ints) -> tuple[Engine, float]:
    """Its logits are the model's, centred, in the unit that is returned."""
    with torch.no_grad():
        scores = real_scores(model, graph, Injection.empty(graph), rows=graph.scored_nodes).nan_to_num()
    unit = float((scores.amax(1) - scores.amin(1)).median()) / TYPICAL_SPREAD or 1.0
    logits = ((scores - scores.mean(1, keepdim=True)) / unit).to(graph.x.dtype)
    imitation = as_classifier(imitate("gcn", graph, logits, stream(0, "link guide")), graph)
    return TracedEngine(imitation, graph, targets, trace(imitation, graph)), unit
