"""What attacks see of the engine, whichever way it takes."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.agreement import OperatorError, agree
from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.types import LinkType
from gatecrash.core.runtime.devices import CPU, current_device
from gatecrash.core.runtime.memory import tolerating
from gatecrash.core.runtime.progress import announce
from gatecrash.core.threat.edge_choice import EdgeChoice
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.batch import Batch
from gatecrash.engine.rows import RowSet, take
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.models.adapter.trial import trial_injection

TRIAL_LINKS = 16
# A GPU may multiply with ten bits of precision.
DEVICE_TOLERANCE = 1e-2

Loss = Callable[[Tensor], Tensor]
"""From logits to one number."""

LinkGradient = Callable[[Ints, Ints], Tensor]
"""From fake nodes and partners, as node numbers that broadcast, to the loss's slope in each link's weight."""

EdgeSlope = Callable[[Ints, Ints], Tensor]
"""From senders and receivers, as rows that broadcast, to the loss's slope in each one-way edge's weight."""


def both_ways(slope: EdgeSlope, links: Injection | Batch, back: EdgeSlope | None = None) -> LinkGradient:
    """A link is two edges, unless it is directed. The one that leads `back` may be of another relation."""
    back = back or slope
    return slope if links.directed else lambda fakes, partners: slope(fakes, partners).add_(back(partners, fakes))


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

    @classmethod
    def unmoved(cls, scores: Tensor) -> Wired:
        """The features reach no target."""
        return cls(
            torch.arange(0), lambda rows: rows[:0, :1].expand(0, scores.shape[1]).to(scores.dtype), lambda: scores
        )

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

    link_proposals: ClassVar[int] = 1
    """How many of the steepest links are worth scoring exactly, to find the steepest under the model itself."""

    refusals: tuple[str, ...] = ()
    """Why each faster way was not taken."""

    link = LinkType(0, 0)
    """The type of the links whose gradients it gives."""

    choice: EdgeChoice | None = None
    """The values of links that have none of their own, and of those whose gradients it gives. None is typical ones."""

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
        trial = Injection(0.9 * self.graph.rows(partners), torch.from_numpy(edges))
        if self.graph.has_schema:
            trial = trial_injection(self.graph, self.model.open_types, self.targets)
        wired, rows = self.wire(trial), trial.features

        def answers(place: torch.device) -> tuple[Tensor, Tensor]:
            return wired.gradient(rows.to(place, copy=True), lambda scores: scores.square().sum())

        # What the model's operators do on a device is beyond gatecrash, wherever they are called from.
        with tolerating(RuntimeError, TypeError, OperatorError):
            pairs = zip(answers(device), answers(CPU), strict=True)
            return all(agree(there.cpu().view(1, -1), here.view(1, -1), DEVICE_TOLERANCE) for there, here in pairs)
        return False

    @property
    def notes(self) -> tuple[str, ...]:
        return (" ".join([f"The engine took the {self.way} way.", *self.refusals]),) if self.refusals else ()

    def narrowed(self, targets: Ints) -> Self:
        """An engine for a sorted subset of the targets, which shares this one's model and caches."""
        positions = self._targets.locate(targets)
        if (positions < 0).any():
            raise ValueError("An engine can only be narrowed to some of its own targets.")
        narrow = copy.copy(self)
        narrow._aim_at(targets, take(self.clean, positions))
        return narrow

    def linking(self, link: LinkType) -> Self:
        other = copy.copy(self)
        other.link = link
        return other

    def choosing(self, choice: EdgeChoice | None) -> Self:
        if choice is self.choice or not self.model.edge_fields:
            return self
        other = copy.copy(self)
        other.choice = choice
        return other

    def _in_full(self, injection: Injection) -> Injection:
        """With its relations and edge values."""
        return injection.on(self.graph).with_values(self.choice, self.graph)

    def _aim_at(self, targets: Ints, clean: Tensor) -> None:
        self.targets, self._targets, self.clean = targets, RowSet(targets), clean

    @abstractmethod
    def wire(self, injection: Injection) -> Wired:
        """Do, once, all the work that does not depend on the injection's features."""

    def scores(self, injection: Injection) -> Tensor:
        """The logits of every target under the injection."""
        with torch.no_grad():
            return self.wire(injection).scores(injection.features)

    @abstractmethod
    def link_gradient(self, injection: Injection, loss: Loss) -> LinkGradient:
        """The slope of a loss on all targets' logits, in the weight of any link that a fake node could have.

        An absent link is differentiated at weight 0, and a present one at weight 1.
        """

    def link_gradient_apart(self, batch: Batch, loss: Loss) -> Callable[[Ints], Tensor]:
        """From sorted real nodes to the slope of a loss on `scores_apart`, as (injection, fake node, real node)."""
        with torch.no_grad():
            scores = self.scores_apart(batch)
        pulls = torch.func.grad(loss)(scores)
        slopes = [
            self.narrowed(batch.targets[[index]]).link_gradient(
                batch.injection(index, self.graph), partial(_weighted_sum, pull)
            )
            for index, pull in enumerate(pulls)
        ]
        fakes = self.graph.num_nodes + np.arange(batch.num_fakes)
        return lambda nodes: torch.stack([slope(fakes[:, None], nodes[None]) for slope in slopes])

    def scores_apart(self, batch: Batch) -> Tensor:
        """Each injection's own target's logits, differentiable in `batch.features`."""
        scores = [self.clean[:0]]
        for index, position in enumerate(np.searchsorted(self.targets, batch.targets)):
            wired = self.wire(batch.injection(index, self.graph))
            scores.append(wired.scores(batch.features[batch.feature_rows[index]])[position][None])
        return torch.cat(scores)


def _weighted_sum(weights: Tensor, scores: Tensor) -> Tensor:
    return (scores * weights).sum()
