"""A new attack: link to the targets that are nearest to falling, then lower their margins."""

from dataclasses import dataclass

import numpy as np
import torch

import gatecrash
from gatecrash.attacks import Problem
from gatecrash.attacks.losses import margin
from gatecrash.attacks.steps import descend, noisy_start


@dataclass(frozen=True)
class WeakestFirst:
    steps: int = 50

    def __call__(self, problem: Problem, rng: np.random.Generator) -> gatecrash.Injection:
        (engine,) = problem.engines(["gcn"])  # the victim or, under transfer access, a surrogate
        budget, aim, labels = problem.budget, problem.aim, problem.labels(engine)

        leads = margin(engine.clean, labels, aim.to)
        weakest = aim.targets[leads.where(leads > 0, torch.inf).argsort().numpy()]
        weakest = weakest[np.isin(weakest, budget.linkable)]
        fakes = np.repeat(np.arange(budget.nodes), budget.even_degrees(len(weakest)))
        start = noisy_start(budget.domain, budget.nodes, rng)
        injection = problem.injection(start, fakes, np.resize(weakest, len(fakes)))

        wired = engine.wire(injection)

        def objective(step: int, rows: torch.Tensor) -> tuple[float, torch.Tensor]:
            return wired.gradient(rows, lambda scores: margin(scores, labels[wired.reached], aim.to).sigmoid().sum())

        return injection.with_features(descend(budget.domain, start, objective, torch.sign, [0.1] * self.steps))


graph = gatecrash.generate(nodes=500, edges=1500, features=40, classes=3)
model = gatecrash.train("gcn", graph, epochs=60)
result = gatecrash.audit(model, graph, gatecrash.Threat(10, 60), access="white-box", attacks=[WeakestFirst(), "random"])
for run in result.runs:
    print(f"{run.attack}: {result.clean_accuracy:.1%} -> {run.accuracy:.1%}")
