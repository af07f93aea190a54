"""A plain attacker, as a floor for the audit and as the start of `reference.py`.

It uses forward passes only, and none of the library's attacks. It ranks real rows by the harm that they do when every
fake node holds that row. For the best few it finds how many direct links each target needs, and buys the cheapest
targets. Then it moves one link or changes one row at a time.
"""

import numpy as np
import torch

from gatecrash import Injection
from gatecrash.core.threat.roles import roles_of
from gatecrash.core.threat.threat import Budget
from gatecrash.engine import Engine, build_engine
from gatecrash.engine.in_role import in_role
from gatecrash.evaluate.judge import Judge
from gatecrash.metrics.margins import margins as class_margins

ROWS_RANKED, ROWS_PRICED, CLIMBING_STEPS, MOST_LINKS = 300, 4, 1000, 8
TEMPERATURE = 0.1


def goal_margins(judge: Judge, scores: torch.Tensor) -> np.ndarray:
    """For each target. Below zero, the goal is met."""
    if judge.aim.to is None:
        return class_margins(scores, judge.labels).double().numpy()
    return -class_margins(scores, torch.full_like(judge.labels, judge.aim.to)).double().numpy()


def plain_attack(judge: Judge, rng: np.random.Generator) -> Injection:
    """On a graph with types it tries each role whose links may lead to a target, and the judge picks the best."""
    engine, found = build_engine(judge.model, judge.graph, judge.aim.targets), []
    for budget in roles_of(judge.budget, judge.aim.targets):
        if np.isin(judge.aim.targets, budget.linkable).all():
            made = (_with_fakes if budget.nodes else _with_own_links)(judge, budget, in_role(engine, budget.role), rng)
            found.append(made if budget.role is None else budget.role.realised(made))
    return max(found, key=lambda injection: judge(injection).success, default=Injection.empty(judge.graph))


def _with_own_links(judge: Judge, budget: Budget, engine: Engine, rng: np.random.Generator) -> Injection:
    """Every target tries each of some partners in turn, and keeps the best few. The cheapest targets are bought."""
    graph, targets = judge.graph, judge.aim.targets
    taken = set(map(tuple, graph.edge_index.T.tolist()))

    def injection(links: list[tuple[int, int]]) -> Injection:
        return Injection(graph.x[:0], torch.tensor(links, dtype=torch.long).reshape(-1, 2).T, budget.directed)

    def margins(links: list[tuple[int, int]]) -> np.ndarray:
        return goal_margins(judge, engine.scores(injection(links)))

    partners = rng.permutation(np.setdiff1d(budget.linkable, targets))[:ROWS_RANKED].tolist()
    table = np.stack([margins([(t, partner) for t in targets.tolist()]) for partner in partners], axis=1)
    ranked = [
        [(t, partners[i]) for i in order if (t, partners[i]) not in taken][:MOST_LINKS]
        for t, order in zip(targets.tolist(), table.argsort(1), strict=True)
    ]
    prices = np.full(len(targets), MOST_LINKS + 1)
    for count in range(MOST_LINKS, -1, -1):
        prices[margins([link for links in ranked for link in links[:count]]) < 0] = count
    return injection([link for i in prices.argsort(kind="stable") for link in ranked[i][: prices[i]]][: budget.edges])


def _with_fakes(judge: Judge, budget: Budget, engine: Engine, rng: np.random.Generator) -> Injection:
    graph, targets, most = judge.graph, judge.aim.targets, min(budget.nodes, MOST_LINKS)
    clean = goal_margins(judge, engine.clean)
    standing, unit = np.flatnonzero(clean > 0), np.median(np.abs(clean))

    def injection(rows: torch.Tensor, linked: np.ndarray) -> Injection:
        """The links, as positions among the targets, go to the fake nodes in turn."""
        fakes = graph.num_nodes + np.arange(len(linked)) % budget.nodes
        return Injection(rows, torch.from_numpy(np.stack([fakes, targets[linked]])), budget.directed)

    def margins(rows: torch.Tensor, linked: np.ndarray) -> np.ndarray:
        return goal_margins(judge, engine.scores(injection(rows, linked)))

    def loss(rows: torch.Tensor, linked: np.ndarray) -> tuple[int, float]:
        left = margins(rows, linked)
        return int((left > 0).sum()), float(np.tanh(left / (TEMPERATURE * unit)).sum())

    def bought(rows: torch.Tensor) -> np.ndarray:
        prices = np.full(len(targets), most + 1)
        for links in range(most, 0, -1):
            for part in np.array_split(standing, -(-len(standing) // (budget.edges // links))):
                prices[part[margins(rows, np.repeat(part, links))[part] < 0]] = links
        order = standing[np.argsort(prices[standing], kind="stable")]
        return np.repeat(order, prices[order].clip(max=most))[: budget.edges]

    real = graph.rows(rng.permutation(graph.nodes_of(budget.rows.node_type))[:ROWS_RANKED])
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
