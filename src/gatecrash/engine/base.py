"""What attacks see of the engine, whichever way it takes."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import CPU, current_device
from gatecrash.core.runtime.memory import tolerating
from gatecrash.core.runtime.progress import announce
from gatecrash.core.runtime.scratch import joined
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.accelerators.split import chain_scores
from gatecrash.engine.batch import Batch
from gatecrash.engine.rows import RowSet, take
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.models.chunks import wants_chunks

TRIAL_LINKS = 16
# A GPU may multiply with ten bits of precision.
DEVICE_TOLERANCE = 1e-2

Loss = Callable[[Tensor], Tensor]
"""From logits to one number."""

LinkGradient = Callable[[Ints, Ints], Tensor]
"""From fake nodes and partners, as node numbers that broadcast, to the loss's slope in each link's weight."""


@dataclass(frozen=True, eq=False)
class Wired:
    """The model under one wiring, as a function of the fake nodes' features.

    `reached` are the positions, among the targets, of those whose logits can depend on the features. Calling
    this gives their logits, differentiably. `settled` gives the logits of all the other targets.

    The features may be on the CPU or on the engine's `device`, and the work is done where they are.
    """

    reached: Tensor
    forward: Callable[[Tensor], Tensor]
    settled: Callable[[], Tensor]

    def __call__(self, features: Tensor) -> Tensor:
        return self.forward(features)

    def scores(self, features: Tensor) -> Tensor:
        """The logits of every target, on the CPU."""
        return self.settled().index_copy(0, self.reached, self.forward(features).cpu())

    def gradient(self, features: Tensor, loss: Loss) -> tuple[Tensor, Tensor]:
        """A loss on the reached targets' logits, and its gradient in the features."""
        features = features.detach().requires_grad_()
        with torch.enable_grad():
            value = loss(self.forward(features))
        if not value.requires_grad:
            return value, torch.zeros_like(features)
        (gradient,) = torch.autograd.grad(value, features, allow_unused=True, materialize_grads=True)
        return value.detach(), gradient


class Engine(ABC):
    """One model, one graph and one set of targets. `clean` holds the targets' logits without an injection."""

    way: ClassVar[str]

    def __init__(self, model: Classifier, graph: Graph, targets: Ints, clean: Tensor) -> None:
        self.model = model
        self.graph = graph
        self._aim_at(targets, clean)
        self._model_on = cache(model.copy_on)
        self._runs_on = {CPU: True}

    @property
    def device(self) -> torch.device:
        """Where feature steps are best taken: on the current device, if the model answers there as on the CPU."""
        device = current_device()
        if device not in self._runs_on:
            self._runs_on[device] = self._agrees_on(device)
            if not self._runs_on[device]:
                announce(f"The model does not run on {device} as it does on the CPU, so it is attacked on the CPU")
        return device if self._runs_on[device] else CPU

    def _agrees_on(self, device: torch.device) -> bool:
        if self.model.runner.draws:
            # Its fixed draws are those of the CPU's generator.
            return False
        partners = self.targets[:TRIAL_LINKS]
        edges = np.stack([self.graph.num_nodes + np.arange(len(partners)), partners])
        # Exact copies would tie in a median, where either of two gradients is right.
        rows = 0.9 * self.graph.rows(partners)
        wired = self.wire(Injection(rows, torch.from_numpy(edges)))

        def answers(place: torch.device) -> tuple[Tensor, Tensor]:
            return wired.gradient(rows.to(place, copy=True), lambda scores: scores.square().sum())

        with tolerating(Exception):
            pairs = zip(answers(device), answers(CPU), strict=True)
            return all((there.cpu() - here).norm() <= DEVICE_TOLERANCE * here.norm() for there, here in pairs)
        return False

    def narrowed(self, targets: Ints) -> Self:
        """An engine for a sorted subset of the targets, which shares this one's model and caches."""
        positions = self._targets.locate(targets)
        if (positions < 0).any():
            raise ValueError("An engine can only be narrowed to some of its own targets.")
        narrow = copy.copy(self)
        narrow._aim_at(targets, take(self.clean, positions))
        return narrow

    def _aim_at(self, targets: Ints, clean: Tensor) -> None:
        self.targets, self._targets, self.clean = targets, RowSet(targets), clean

    @abstractmethod
    def wire(self, injection: Injection) -> Wired:
        """Do, once, all the work that does not depend on the injection's features."""

    def scores(self, injection: Injection) -> Tensor:
        """The logits of every target under the injection."""
        with torch.no_grad():
            return self.wire(injection).scores(injection.features)

    def scores_apart(self, batch: Batch) -> Tensor:
        """Each injection's own target's logits, differentiable in `batch.features`."""
        scores = [self.clean[:0]]
        for index, position in enumerate(np.searchsorted(self.targets, batch.targets)):
            wired = self.wire(batch.injection(index, self.graph))
            scores.append(wired.scores(batch.features[batch.feature_rows[index]])[position][None])
        return torch.cat(scores)


def real_scores(
    model: Classifier, graph: Graph, injection: Injection, features: Tensor | None = None, rows: Ints | None = None
) -> Tensor:
    """The logits of the sorted `rows`, by default all, from the model's own forward pass over the whole graph."""
    features = injection.features if features is None else features
    if model.is_plain_chain and wants_chunks(graph.edge_index):
        rows = np.arange(graph.num_nodes + len(features)) if rows is None else rows
        return chain_scores(model, graph, injection.with_features(features), rows)
    x = joined(graph.x, features.to(graph.x.dtype))
    scores = model(x, joined(graph.edge_index, injection.edge_index, dim=1))
    return scores if rows is None else take(scores, rows)
