"""A plain attacker, as a floor for the audit. It uses forward passes only, and none of the library's attacks.

It ranks real rows by the harm that they do when every fake node holds that row. For the best few it finds how many
direct links each target needs, and buys the cheapest targets. Then it moves one link or changes one row at a time.
"""

import numpy as np
import torch

from gatecrash import Injection
from gatecrash.attacks.losses import margin
from gatecrash.engine import build_engine
from gatecrash.evaluate.judge import Judge

ROWS_RANKED, ROWS_PRICED, CLIMBING_STEPS = 300, 4, 1000
TEMPERATURE = 0.1


def plain_attack(judge: Judge, rng: np.random.Generator) -> Injection:
    graph, budget, targets = judge.graph, judge.budget, judge.aim.targets
    engine = build_engine(judge.model, graph, targets)
    clean = margin(engine.clean, judge.labels, judge.aim.to).numpy()
    standing, unit = np.flatnonzero(clean > 0), np.median(np.abs(clean))

    def injection(rows: torch.Tensor, linked: np.ndarray) -> Injection:
        """The links, as positions among the targets, go to the fake nodes in turn."""
        fakes = graph.num_nodes + np.arange(len(linked)) % budget.nodes
        return Injection(rows, torch.from_numpy(np.stack([fakes, targets[linked]])))

    def margins(rows: torch.Tensor, linked: np.ndarray) -> np.ndarray:
        return margin(engine.scores(injection(rows, linked)), judge.labels, judge.aim.to).double().numpy()

    def loss(rows: torch.Tensor, linked: np.ndarray) -> tuple[int, float]:
        left = margins(rows, linked)
        return int((left > 0).sum()), float(np.tanh(left / (TEMPERATURE * unit)).sum())

    def bought(rows: torch.Tensor) -> np.ndarray:
        prices = np.full(len(targets), budget.nodes + 1)
        for links in range(budget.nodes, 0, -1):
            for part in np.array_split(standing, -(-len(standing) // (budget.edges // links))):
                prices[part[margins(rows, np.repeat(part, links))[part] < 0]] = links
        order = standing[np.argsort(prices[standing], kind="stable")]
        return np.repeat(order, prices[order].clip(max=budget.nodes))[: budget.edges]

    real = graph.rows(rng.permutation(graph.num_nodes)[:ROWS_RANKED])
    shared = [row.repeat(budget.nodes, 1) for row in real]
    trial = standing[np.argsort(clean[standing])][: budget.edges]
    order = np.argsort([margins(rows, trial)[trial].sum() for rows in shared])
    rows, linked = min(((shared[i], bought(shared[i])) for i in order[:ROWS_PRICED]), key=lambda pair: loss(*pair))

    best = loss(rows, linked)
    for _ in range(CLIMBING_STEPS):
        new_rows, new_linked = rows.clone(), linked.copy()
        if rng.random() < 0.5:
            link = rng.integers(len(linked))
            new_linked[link] = rng.choice(standing)
            if new_linked[link] in linked[link % budget.nodes :: budget.nodes]:
                continue
        else:
            new_rows[rng.integers(budget.nodes)] = real[order[min(rng.geometric(0.05), len(order)) - 1]]
        if (tried := loss(new_rows, new_linked)) <= best:
            best, rows, linked = tried, new_rows, new_linked
    return injection(rows, linked)
