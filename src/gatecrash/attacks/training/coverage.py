"""The quick coverage attack that adversarial training runs before every step."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.constraints.likeness import HomophilyConstraint, homophily_levels
from gatecrash.attacks.losses import soft_failures
from gatecrash.attacks.steps import noisy_start
from gatecrash.attacks.training.wiring import VACANT, Cover
from gatecrash.core.arrays import Ints, distinct
from gatecrash.core.runtime.devices import current_device
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Budget
from gatecrash.metrics.margins import typical_margin
from gatecrash.models.training.batches import Examples, Wire

LINKS_PER_EXAMPLE = (0.25, 4.0)
SHARE_RESTARTED = 0.1
SHARE_ALIKE = 0.6
STEPS = 3
LEAST_STEP, MOST_STEP = 0.05, 0.5
ALIKE_STEP_FACTOR = 0.3
MOMENTUM = 0.6
TEMPERATURE = 0.12
AIMING = 1.0


class TrainingCoverageAttack:
    """An `Adversary` for one training run. Each call goes on from the last one's links and rows.

    So a few steps a call keep up with the model. Some fake nodes start afresh each time, with a step size of their
    own: from faint noise, a real row of the class that they push, their partners' rows, or any allowed row. Otherwise
    the model could learn to answer only one sort of row, or to hide its gradient from it. Most fake nodes are also kept
    alike to their partners, which is what gets past a model that has learnt to ignore odd rows.

    Args:
        budget: The threat, on the graph that the model learns on.
        targets: How many nodes the threat is aimed at. The examples get as many links each as those would.
    """

    def __init__(self, budget: Budget, targets: int) -> None:
        self._budget = budget
        self._domain = budget.domain.on(current_device())
        self._links_per_example = float(np.clip(budget.edges / targets, *LINKS_PER_EXAMPLE))
        self._cover: Cover | None = None

    def __call__(self, wire: Wire, examples: Examples, rng: np.random.Generator) -> Injection:
        graph, nodes = examples
        nothing = Injection.empty(graph)
        with torch.no_grad():
            clean = wire(nothing)(nothing.features.to(current_device())).float().cpu()
        truth, unit = torch.zeros_like(clean).scatter_(1, graph.y[nodes, None], 1), typical_margin(clean)
        is_first = self._cover is None
        if is_first:
            self._allot(len(nodes), clean.shape[1])
            self._levels = homophily_levels(graph)
        if self._cover is None or self._cover.examples.nodes is not nodes:
            self._cover = Cover(examples, self._budget, self._classes[self._owners])
        cover = self._cover
        cover.rewire((_leads(clean, truth) / unit).masked_fill(truth > 0, torch.inf), rng)

        linked = cover.anchors != VACANT
        pairs = distinct(self._owners[linked] * graph.num_nodes + cover.partners[cover.anchors[linked]])
        fakes, partners = np.divmod(pairs, graph.num_nodes)
        restarted = np.flatnonzero(is_first | (rng.random(len(self._classes)) < SHARE_RESTARTED))
        self._restart(restarted, examples, fakes, partners, rng)
        edges = torch.from_numpy(np.stack([graph.num_nodes + fakes, partners]))
        injection = Injection(self._position, edges, self._budget.directed)
        load = cover.load(clean.shape[1]) * (1 - truth)
        domain, alike, level = self._budget.domain, self._is_alike[fakes], max(rng.choice(self._levels, 2))
        domain = (
            domain if domain.is_fixed else HomophilyConstraint.of(domain, graph, fakes[alike], partners[alike], level)
        )
        rows = self._tune(
            domain.on(current_device()), wire(injection), truth.to(current_device()), load.to(current_device()), unit
        )
        return injection.with_features(rows.clone())

    def _allot(self, examples: int, classes: int) -> None:
        """Fake nodes of the threat's mean degree, and at least one for each class."""
        budget = self._budget
        links = math.ceil(self._links_per_example * examples)
        fakes = max(math.ceil(links / min(math.ceil(budget.edges / budget.nodes), budget.links_per_fake)), classes)
        self._classes, self._owners = np.arange(fakes) % classes, np.arange(max(links, fakes)) % fakes
        self._position = self._domain.lower.repeat(fakes, 1)
        self._is_alike = np.zeros(fakes, dtype=bool)
        self._gain, self._sizes = torch.zeros_like(self._position), self._position.new_zeros(fakes, 1)

    def _restart(self, chosen: Ints, examples: Examples, fakes: Ints, partners: Ints, rng: np.random.Generator) -> None:
        graph, nodes = examples
        rows, labels = noisy_start(self._budget.domain, len(chosen), rng), graph.y[nodes].numpy()
        is_alike = self._is_alike[chosen] = rng.random(len(chosen)) < SHARE_ALIKE
        ways = np.where(is_alike, 1, rng.integers(4, size=len(chosen)))
        for row, fake, way in zip(rows, chosen, ways, strict=True):
            own, of_class = partners[fakes == fake], nodes[labels == self._classes[fake]]
            if way == 1 and len(of_class):
                row.copy_(graph.rows(rng.choice(of_class, 1))[0])
            elif way == 2 and len(own):
                # Of each column, the value furthest from zero: for words, every one that a partner has.
                theirs = graph.rows(own)
                row.copy_(theirs.gather(0, theirs.abs().argmax(0, keepdim=True))[0])
            elif way == 3:
                row.copy_(self._budget.domain.sample(1, rng)[0])
        sizes = np.exp(rng.uniform(math.log(LEAST_STEP), math.log(MOST_STEP), size=(len(chosen), 1)))
        sizes[is_alike] *= ALIKE_STEP_FACTOR
        self._position[chosen] = self._domain.clamp_(rows.to(self._position))
        self._gain[chosen], self._sizes[chosen] = 0, torch.from_numpy(sizes).to(self._sizes)

    def _tune(
        self, domain: Domain, scores: Callable[[Tensor], Tensor], truth: Tensor, load: Tensor, unit: float
    ) -> Tensor:
        """Sign steps with momentum."""
        rows = domain.project(self._position, self._gain if self._gain.any() else None)
        for _ in range(1 if domain.is_fixed else STEPS):
            rows = rows.detach().clone().requires_grad_()
            with torch.enable_grad():
                logits = scores(rows)
                # The saturating loss alone is flat where the model is sure, so each link also pushes its own class.
                aim = (load * (_leads(logits, truth) / unit).relu()).sum()
                loss = soft_failures(logits, truth, TEMPERATURE * unit).sum() + AIMING * aim
            (gradient,) = torch.autograd.grad(loss, rows, materialize_grads=True)
            self._gain.mul_(MOMENTUM).sub_(gradient.nan_to_num_())
            domain.clamp_(self._position.addcmul_(self._gain.sign(), self._sizes * domain.width))
            rows = domain.project(self._position, self._gain)
        return rows


def _leads(scores: Tensor, truth: Tensor) -> Tensor:
    return (scores * truth).sum(1, keepdim=True) - scores
