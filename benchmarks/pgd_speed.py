"""A 1,000-step PGD attack on a GCN, set-up included, against GRB's and against a tuned whole-graph step.

GRB's time is its set-up plus 1,000 of its steps, from runs of 1 and 20 steps. The tuned step has its normalised CSR
adjacency built once and its weights frozen; its time is 1,000 median steps, and its set-up is not counted.

    python benchmarks/pgd_speed.py CACHE [cora | 170k | aminer ...]
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import graphs
import numpy as np
import torch
from common import median_ms, print_table
from grb_peer import grb_pgd

import gatecrash
from gatecrash.attacks import ATTACKS, Random
from gatecrash.attacks.access.problem import WhiteBox
from gatecrash.attacks.losses import cross_entropy
from gatecrash.core.sparse import Pattern, SparseMatrix
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.zoo.builtin import BuiltinModel

STEPS = 1000
PEER_STEPS = 20
REPEATS = 3
BUDGETS = {"cora": (200, 500), "170k": (500, 12_500), "aminer": (500, 12_500)}
SMALLER_SCALES = {"170k": 1, "aminer": 0.1}


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def white_box(model: BuiltinModel, graph: gatecrash.Graph, nodes: int, edges: int) -> WhiteBox:
    budget = gatecrash.Threat(nodes, edges, features="box").on(graph)
    return WhiteBox(as_classifier(model, graph), graph, budget, gatecrash.Goal().on(graph), seed=0)


def tuned_step(model: BuiltinModel, problem: WhiteBox) -> Callable[[], None]:
    graph, injection = problem.graph, Random()(problem, np.random.default_rng(0))
    nodes = np.arange(graph.num_nodes + injection.num_nodes)
    ends = np.concatenate([graph.edge_index.numpy(), injection.edge_index.numpy(), [nodes, nodes]], axis=1)
    scales = np.bincount(ends[1]) ** -0.5
    adjacency = SparseMatrix(Pattern(ends[1], ends[0], (len(nodes),) * 2), torch.tensor(scales[ends].prod(0)).float())
    real, features = model.standardise(graph.x), injection.features.clone()
    targets = torch.from_numpy(problem.aim.targets)
    labels = graph.y[targets]

    def step() -> None:
        fake = features.clone().requires_grad_()
        x = torch.cat([real, model.standardise(fake)])
        for depth, layer in enumerate(model.convs):
            x = adjacency @ layer.lin(x.relu() if depth else x) + layer.bias
        (gradient,) = torch.autograd.grad(cross_entropy(x.index_select(0, targets), labels, None).sum(), fake)
        problem.budget.domain.clamp_(features.sub_(gradient.sign_(), alpha=0.01))

    return step


def against_peers(graph: gatecrash.Graph, nodes: int, edges: int) -> list[str]:
    model = gatecrash.train("gcn", graph, epochs=20).requires_grad_(False)

    def attack() -> None:
        ATTACKS["pgd"](white_box(model, graph, nodes, edges), np.random.default_rng(0))

    ours = float(np.median([seconds(attack) for _ in range(REPEATS)]))
    problem = white_box(model, graph, nodes, edges)
    tuned = STEPS * median_ms(tuned_step(model, problem))[0] / 1000
    one, many = (
        seconds(lambda steps=steps: grb_pgd(model, graph, problem.budget, problem.aim.targets, steps, 0.01, seed=0))
        for steps in (1, PEER_STEPS)
    )
    peer = one + (many - one) * (STEPS - 1) / (PEER_STEPS - 1)
    times = [f"{ours:,.1f}", f"{peer:,.0f}", f"{peer / ours:.0f}", f"{tuned:,.0f}", f"{tuned / ours:.1f}"]
    return [graph.name, f"{nodes:,} / {edges:,}", *times]


def engine_step(graph: gatecrash.Graph) -> tuple[Callable[[], object], int]:
    problem = white_box(gatecrash.train("gcn", graph, epochs=3), graph, 500, 12_500)
    injection = ATTACKS["random"](problem, np.random.default_rng(0))
    (engine,) = problem.engines([])
    wired = engine.wire(injection)
    labels = problem.labels(engine)[wired.reached]
    return lambda: wired.gradient(injection.features, lambda z: cross_entropy(z, labels, None).sum()), len(labels)


def tenfold(cache: Path, name: str, scale: float) -> list[str]:
    pair = [gatecrash.load(graphs.store(cache, name, size)) for size in (scale, 10 * scale)]
    steps, reached = zip(*map(engine_step, pair), strict=True)
    small, large = median_ms(*steps)
    sizes = [" → ".join(f"{value:,}" for value in values) for values in ([g.num_nodes for g in pair], reached)]
    return [name, *sizes, f"{small:.1f} → {large:.1f}", f"{large / small:.2f}"]


if __name__ == "__main__":
    cache = Path(sys.argv[1])
    chosen = sys.argv[2:] or list(BUDGETS)
    sources = {name: name if name == "cora" else graphs.store(cache, name) for name in chosen}
    print_table(
        ["Graph", "Nodes / edges", "gatecrash, s", "GRB, s", "Times faster", "Tuned whole graph, s", "Times faster"],
        (against_peers(gatecrash.load(source), *BUDGETS[name]) for name, source in sources.items()),
    )
    print_table(
        ["Size", "Nodes", "Targets reached", "One step, ms", "Times slower"],
        (tenfold(cache, name, scale) for name, scale in SMALLER_SCALES.items() if name in chosen),
    )
