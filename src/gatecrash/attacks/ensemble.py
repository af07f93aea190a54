"""The models under attack, their shared loss, and feature tuning against all of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.losses import failure_chances, soft_failures
from gatecrash.attacks.manner import PLAIN, Manner
from gatecrash.attacks.steps import descend
from gatecrash.core.arrays import Ints, distinct
from gatecrash.core.runtime.devices import CPU, current_device, mirrored
from gatecrash.core.runtime.scratch import release_pages
from gatecrash.core.threat.injection import Injection
from gatecrash.engine import Engine
from gatecrash.metrics.margins import typical_margin

RowLoss = Callable[..., Tensor]
"""From a model's logits for some targets, with `model` and `rows` saying which, to one number."""

# A surrogate's decision boundary is not the victim's, so a transferred attack has to overshoot it.
TEMPERATURES = {"white-box": (0.3, 0.06), "transfer": (0.5, 0.3), "query": (0.3, 0.08)}
LEAST_RELATIVE_FIT = 0.4
MOMENTUM = 0.8
LAST_STEP_SIZE = 0.02
MOST_FIELD_EDGES = 2**21


@dataclass(frozen=True, eq=False)
class Tuned:
    """An injection, and the logits under it as (model, target, class)."""

    injection: Injection
    scores: Tensor


@dataclass(eq=False)
class Ensemble:
    """Temperatures are in each model's `units`, so that the scale of its logits does not matter."""

    problem: Problem
    engines: Sequence[Engine]
    beliefs: Tensor
    units: Tensor
    manner: Manner = PLAIN

    @classmethod
    def of(cls, problem: Problem, engines: Sequence[Engine]) -> Ensemble:
        """Without any model that has hardly learnt the labels, since it stands for no victim worth auditing."""
        beliefs = problem.beliefs().to(engines[0].clean.dtype)
        fits = [float(beliefs.gather(1, engine.clean.argmax(1, keepdim=True)).mean()) for engine in engines]
        engines = [engine for engine, fit in zip(engines, fits, strict=True) if fit >= LEAST_RELATIVE_FIT * max(fits)]
        return cls(problem, engines, beliefs, beliefs.new_tensor([typical_margin(e.clean) for e in engines]))

    def narrowed(self, positions: Ints) -> Ensemble:
        """The same models against only the targets at these sorted positions."""
        engines = [engine.narrowed(self.targets[positions]) for engine in self.engines]
        return Ensemble(self.problem, engines, self.beliefs[positions], self.units, self.manner)

    @property
    def targets(self) -> Ints:
        return self.engines[0].targets

    @property
    def first_temperature(self) -> float:
        return TEMPERATURES[self.problem.access][0]

    @property
    def last_temperature(self) -> float:
        return TEMPERATURES[self.problem.access][1]

    @cached_property
    def clean(self) -> Tensor:
        return torch.stack([engine.clean for engine in self.engines])

    @cached_property
    def chances(self) -> Tensor:
        return failure_chances(self.beliefs, self.problem.aim)

    @cached_property
    def affords_link_gradient(self) -> bool:
        """A link gradient passes over every edge within two hops of the targets."""
        incoming = self.problem.graph.incoming
        return bool(incoming.degree(distinct(incoming.expand(self.targets)[1])).sum() <= MOST_FIELD_EDGES)

    def loss(self, temperature: float) -> RowLoss:
        """A smooth count of the targets for which the attack is expected to fail."""
        temperatures, chances = (self.units * temperature).tolist(), mirrored(self.chances)

        def loss(scores: Tensor, model: int, rows: Tensor | slice) -> Tensor:
            return soft_failures(scores, chances(scores.device)[0][rows], temperatures[model]).sum()

        return loss

    def total(self, tuned: Tuned, temperature: float) -> float:
        loss = self.loss(temperature)
        return sum(float(loss(scores, model, slice(None))) for model, scores in enumerate(tuned.scores))

    def is_beaten(self, tuned: Tuned) -> bool:
        """Whether the attack is certain to succeed on every target."""
        return not self.chances.T.gather(0, tuned.scores.argmax(2)).any()

    def tune(self, injection: Injection, loss: RowLoss, steps: int, first_size: float) -> Tuned:
        """Sign steps with momentum, which shrink from `first_size`. The best features are kept."""
        if self.problem.budget.domain.is_fixed:
            return Tuned(injection, torch.stack(_in_turn(engine.scores(injection) for engine in self.engines)))
        domain = self.manner.domain(self.problem, injection)
        wirings = _in_turn(engine.wire(injection) for engine in self.engines)
        device = current_device() if all(engine.device != CPU for engine in self.engines) else CPU
        losses = [partial(loss, model=model, rows=wired.reached.to(device)) for model, wired in enumerate(wirings)]

        def objective(_: int, features: Tensor) -> tuple[Tensor, Tensor]:
            parts = [wired.gradient(features, own) for wired, own in zip(wirings, losses, strict=True)]
            values, gradients = zip(*parts, strict=True)
            return torch.stack(values).sum(dtype=torch.float64), sum(gradients[1:], gradients[0])

        sizes = (self.manner.pace * np.linspace(first_size, LAST_STEP_SIZE, steps)).tolist()
        start = domain.clamp_(injection.features.clone()).to(device)
        features = descend(domain, start, objective, Tensor.sign_, sizes, momentum=MOMENTUM, keep_best=True)
        with torch.no_grad():
            return Tuned(injection.with_features(features), torch.stack(_in_turn(w.scores(features) for w in wirings)))

    def push(self, injection: Injection, contrast: Tensor, steps: int) -> Tuned:
        """Raise Σ contrast · logits as far as the domain allows, from a new start."""
        on, injection = mirrored(contrast), self.manner.start(self.problem, injection)
        return self.tune(injection, lambda scores, model, rows: -(scores * on(rows.device)[0][rows]).sum(), steps, 1.0)


def _in_turn[T](results: Iterable[T]) -> list[T]:
    """One for each model. Only one model's caches are in resident memory at a time."""
    done = []
    for result in results:
        done.append(result)
        release_pages()
    return done
