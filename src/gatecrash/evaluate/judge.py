"""The judge: checks an injection against the threat, then scores it by the victim's own forward pass."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gatecrash.core.errors import InputError
from gatecrash.core.goal import Aim
from gatecrash.core.graph import Graph
from gatecrash.core.injection import Injection
from gatecrash.core.threat import Budget
from gatecrash.core.validation import validate
from gatecrash.engine.base import real_scores
from gatecrash.metrics.margins import share
from gatecrash.models.classifier import as_classifier

NOTICEABLE_CHANGE = 1e-5


@dataclass(frozen=True)
class Verdict:
    """What one valid injection did to the targets.

    Attributes:
        accuracy: The share that is classified correctly.
        success: The share for which the attacker's goal is met, whether or not it was before.
        flipped: The targets for which the goal is met now and was not before, as node numbers.
        reached: How many targets' scores changed at all.
    """

    accuracy: float
    success: float
    flipped: tuple[int, ...]
    reached: int


class Judge:
    """It takes no shortcut and trusts no attack: every reported figure comes from here."""

    def __init__(self, model: nn.Module, graph: Graph, budget: Budget, aim: Aim) -> None:
        self.model = as_classifier(model, graph)
        self.graph = graph
        self.budget = budget
        self.aim = aim
        self._labels = graph.y[aim.targets]
        self._clean_scores = self._scores(Injection.empty(graph))
        self.clean = self._verdict(self._clean_scores)

    def __call__(self, injection: Injection) -> Verdict:
        validate(injection, self.graph, self.budget)
        return self._verdict(self._scores(injection))

    def _scores(self, injection: Injection) -> Tensor:
        with torch.no_grad():
            scores = real_scores(self.model, self.graph, injection)[self.aim.targets]
        if scores.isnan().any():
            raise InputError("The model's output holds NaN under a valid injection, so it cannot be scored.")
        return scores

    def _verdict(self, scores: Tensor) -> Verdict:
        predictions, clean = scores.argmax(1), self._clean_scores
        met = self.aim.met(predictions, self._labels)
        flipped = met & ~self.aim.met(clean.argmax(1), self._labels)
        reached = (scores - clean).abs().amax(1) > NOTICEABLE_CHANGE * clean.abs().amax(1)
        return Verdict(
            accuracy=share(predictions == self._labels),
            success=share(met),
            flipped=tuple(self.aim.targets[flipped.numpy()].tolist()),
            reached=int((reached | flipped).sum()),
        )
