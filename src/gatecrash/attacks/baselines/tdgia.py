"""TDGIA: Zou et al. 2021, "TDGIA: Effective Injection Attacks on Graph Neural Networks"."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.baselines.adam import Adam
from gatecrash.attacks.baselines.objective import wired_loss
from gatecrash.attacks.links import among
from gatecrash.attacks.losses import cross_entropy
from gatecrash.attacks.settings import check_settings
from gatecrash.attacks.starts import completed
from gatecrash.attacks.steps import descend
from gatecrash.attacks.wiring import in_batches, nearest_partners
from gatecrash.core.arrays import Floats, Ints, rank_in_group
from gatecrash.core.runtime.progress import track
from gatecrash.core.threat.injection import Injection
from gatecrash.engine import Engine

ENOUGH_CROSS_ENTROPY = 4


@dataclass(frozen=True)
class Tdgia:
    """Fake nodes come in batches. Each is wired to the weakest targets on the graph so far, and then all are tuned.

    Args:
        batches: How many equal parts the fake nodes come in.
        rate: Adam's, on z in centre + half-range · sin(z).
        steps: Feature steps after each batch.
        homophily: HAO's λ.
        surrogate: The kind of model that is attacked under `transfer`.
    """

    batches: int = 5
    rate: float = 0.05
    steps: int = 400
    homophily: float = 0.0
    surrogate: str = "gcn"

    def __post_init__(self) -> None:
        check_settings(self, counts=["batches", "steps"], sizes=["rate"], weights=["homophily"])

    def __call__(self, problem: Problem, rng: np.random.Generator, start: Injection | None = None) -> Injection:
        return completed(problem, start, lambda rest: self._afresh(rest, rng))

    def _afresh(self, problem: Problem, rng: np.random.Generator) -> Injection:
        (engine,) = problem.engines([self.surrogate])
        budget, pool, labels = problem.budget, nearest_partners(problem), problem.labels(engine)
        degrees = budget.even_degrees(len(pool))
        fakes = np.repeat(np.arange(budget.nodes), degrees)
        # A partner that is no target counts as a certain one, of a class of its own.
        is_target = among(pool, problem.aim.targets)
        positions = np.searchsorted(problem.aim.targets, pool[is_target])
        chances, classes = np.ones(len(pool)), np.full(len(pool), engine.clean.shape[1])
        classes[is_target] = labels[positions].cpu().numpy()

        angles = torch.from_numpy(rng.standard_normal((budget.nodes, problem.graph.num_features))).to(
            engine.device, budget.domain.lower.dtype
        )
        rows = budget.domain.sample(budget.nodes, rng)
        chosen, scores = pool[:0], engine.clean
        for batch in in_batches(degrees, self.batches):
            chances[is_target] = log_failure(scores, labels, problem.aim.to)[positions].exp().cpu().numpy()
            now = problem.graph.incoming.degree(pool) + 1 + np.bincount(chosen, minlength=len(pool))
            weakest = np.argsort(-weakness(chances, now, degrees[batch].mean()), kind="stable")[: degrees[batch].sum()]
            chosen = np.concatenate([chosen, np.resize(mixed(weakest, classes, rng), degrees[batch].sum())])

            count = batch[-1] + 1
            injection = problem.injection(rows[:count], fakes[: len(chosen)], pool[chosen])
            rows[:count], scores = self._tuned(problem, engine, injection, angles[:count])
        return injection.with_features(rows)

    def _tuned(self, problem: Problem, engine: Engine, injection: Injection, angles: Tensor) -> tuple[Tensor, Tensor]:
        """The new features, and the targets' logits under them."""
        wired = engine.wire(injection)
        labels = problem.labels(engine)[wired.reached].to(engine.device)
        loss = wired_loss(
            problem, injection, wired, lambda _, z: smooth_loss(z, labels, problem.aim.to), self.homophily
        )
        domain = problem.constrained(problem.budget.domain, injection)
        rates = track([self.rate] * self.steps, "Tuning features")
        rows = descend(domain, angles, loss, Adam(smooth=True), rates)
        with torch.no_grad():
            return rows.cpu(), wired.scores(rows.clone())


def log_failure(scores: Tensor, labels: Tensor, to: int | None) -> Tensor:
    """ln p_y, or ln(1 − p_to)."""
    if to is None:
        return cross_entropy(scores, labels, None)
    return torch.cat([scores[:, :to], scores[:, to + 1 :]], dim=1).logsumexp(1) - scores.logsumexp(1)


def smooth_loss(scores: Tensor, labels: Tensor, to: int | None) -> Tensor:
    """max(0, 4 − cross-entropy)²."""
    return (ENOUGH_CROSS_ENTROPY + log_failure(scores, labels, to)).relu().square()


def weakness(chances: Floats, degrees: Ints, links: float) -> Floats:
    """(p + 2)(0.9/d + 0.1/√(d·b)): highest for a target of low degree that is still classified correctly."""
    return (chances + 2) * (0.9 / degrees + 0.1 / np.sqrt(degrees * links))


def mixed(items: Ints, classes: Ints, rng: np.random.Generator) -> Ints:
    """The items in a random order in which every stretch holds the classes in their overall proportions."""
    items = rng.permutation(items)
    own = classes[items]
    return items[np.lexsort([own, rank_in_group(own) / np.bincount(own)[own]])]
