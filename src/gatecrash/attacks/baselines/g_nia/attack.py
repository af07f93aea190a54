"""Trains the generator, and applies it in one pass."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import softmax

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.baselines.g_nia.generator import Generator
from gatecrash.attacks.baselines.g_nia.tasks import Tasks, TaskSampler
from gatecrash.attacks.baselines.linear import ClassPairs, at_most, linearised
from gatecrash.attacks.links import link_slopes
from gatecrash.attacks.losses import margin
from gatecrash.attacks.settings import check_settings
from gatecrash.attacks.starts import completed
from gatecrash.attacks.wiring import nearest_partners
from gatecrash.core.arrays import Ints
from gatecrash.core.runtime.progress import track
from gatecrash.core.threat.injection import Injection
from gatecrash.engine import Engine
from gatecrash.models.adapter.interception import globally_seeded

TRAINING_TARGETS = 512
TARGETS_PER_STEP = 32


@dataclass(frozen=True, eq=False)
class TrainingBatch:
    """Tasks to learn from, with the engine and the labels of the targets whose loss counts."""

    tasks: Tasks
    engine: Engine
    labels: Tensor


@dataclass(frozen=True)
class GNia:
    """A generator learns to lower max(0, z_y − z_rival), and then makes the injection in one pass.

    Against one target it learns on other nodes, as in the paper. Against more, each fake node is given some of
    them, and it learns on the whole injection's loss over all of them, as in the R-NIA paper.

    Args:
        steps: Training steps.
        rate: Adam's.
        surrogate: The kind of model that is attacked under `transfer`.
    """

    steps: int = 120
    rate: float = 0.003
    surrogate: str = "gcn"

    def __post_init__(self) -> None:
        check_settings(self, counts=["steps"], sizes=["rate"])

    def __call__(self, problem: Problem, rng: np.random.Generator, start: Injection | None = None) -> Injection:
        return completed(problem, start, lambda rest: self._afresh(rest, rng))

    def _afresh(self, problem: Problem, rng: np.random.Generator) -> Injection:
        (engine,) = problem.engines([self.surrogate])
        budget, labels, spares = problem.budget, problem.labels(engine), nearest_partners(problem)
        class_pairs = ClassPairs.of(engine.clean, labels, problem.aim.to)
        sampler = TaskSampler(engine, class_pairs, linearised(engine, rng, problem), budget.linkable, spares)
        tasks = sampler.shared(budget.even_degrees(len(spares)), rng)
        if len(engine.targets) == 1:
            draw = _batches_elsewhere(problem, sampler, int(tasks.degrees[0]), rng)
            batches = (draw() for _ in range(self.steps))
        else:
            batch = TrainingBatch(tasks, engine, labels)
            batches = (batch for _ in range(self.steps))

        with globally_seeded(int(rng.integers(2**31))):
            generator = Generator(sampler.surrogate, budget.domain)
        optimiser = torch.optim.Adam(generator.parameters(), lr=self.rate, fused=True)
        for step, batch in zip(track(range(self.steps), "Training the generator"), batches, strict=True):
            optimiser.zero_grad()
            with torch.enable_grad():
                relaxed_loss(problem, batch, *generator(batch.tasks, 1 - step / self.steps, rng)).backward()
            optimiser.step()
        with torch.no_grad():
            return _injection(problem, tasks, *generator(tasks, 0, rng))


def relaxed_loss(problem: Problem, batch: TrainingBatch, rows: Tensor, scores: Tensor) -> Tensor:
    """The loss under the top-scored links, plus its first-order change with each candidate's softmax weight."""
    tasks, injection = batch.tasks, _injection(problem, batch.tasks, rows, scores)

    def hinge(logits: Tensor, positions: Ints | Tensor) -> Tensor:
        return margin(logits, batch.labels[positions], problem.aim.to).relu().sum()

    # With no link in place, a chosen candidate and an unchosen one are measured alike.
    unlinked = replace(injection, edges=injection.edges[:, :0])
    slopes = link_slopes(batch.engine, unlinked, hinge, tasks.owners, tasks.candidates)
    weights = softmax(scores, torch.from_numpy(tasks.owners)) * torch.from_numpy(tasks.degrees[tasks.owners])
    wired = batch.engine.wire(injection)
    return hinge(wired(rows.clone()), wired.reached) + (weights * slopes).sum()


def _injection(problem: Problem, tasks: Tasks, rows: Tensor, scores: Tensor) -> Injection:
    chosen = tasks.best(scores.detach())
    return problem.injection(rows, tasks.owners[chosen], tasks.candidates[chosen])


def _batches_elsewhere(
    problem: Problem, sampler: TaskSampler, degree: int, rng: np.random.Generator
) -> Callable[[], TrainingBatch]:
    """Each batch gives a few other nodes one fake node each, to move them away from the model's own prediction."""
    graph, attacked = problem.graph, sampler.engine
    others = np.setdiff1d(graph.scored_nodes, attacked.targets) if len(graph.scored_nodes) > 1 else attacked.targets
    engine = problem.engine_for(attacked.model, at_most(TRAINING_TARGETS, others, rng))
    labels = engine.clean.argmax(1)
    elsewhere = replace(sampler, engine=engine, class_pairs=ClassPairs.of(engine.clean, labels, problem.aim.to))

    def draw() -> TrainingBatch:
        positions = at_most(TARGETS_PER_STEP, np.arange(len(labels)), rng)
        tasks = elsewhere.tasks(np.arange(len(positions)), positions, np.full(len(positions), degree), rng)
        targets = engine.targets[positions]
        return TrainingBatch(tasks, engine.narrowed(targets), labels[positions])

    return draw
