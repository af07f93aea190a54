"""One feature step (forward, loss, backward) on the engine, against the same step on the whole graph.

The whole-graph step is the model's own PyG forward pass, with its weights frozen.

    python benchmarks/feature_step.py [MODEL ...]
"""

import sys
import time
from collections.abc import Iterator

import numpy as np
import torch
from common import median_ms, print_table

import gatecrash
from gatecrash.attacks import Random
from gatecrash.attacks.access.problem import WhiteBox
from gatecrash.attacks.losses import cross_entropy
from gatecrash.core.threat.roles import roles_of
from gatecrash.models.adapter.classifier import as_classifier

FIGURES = ["Whole graph, ms", "Engine, ms", "Times faster", "New wiring, ms", "Gradient error"]
HEADERS = ["Graph", "Fake nodes / edges", "Model", "Way", *FIGURES]


def box(nodes: int, edges: int) -> gatecrash.Threat:
    return gatecrash.Threat(nodes, edges, features="box")


def compare(
    graph: gatecrash.Graph, name: str, model: torch.nn.Module, threat: gatecrash.Threat, targets: np.ndarray
) -> list[str]:
    model = as_classifier(model, graph)
    (budget,), aim = roles_of(threat.on(graph), targets), gatecrash.Goal(targets).on(graph)
    problem = WhiteBox(model, graph, budget, aim, seed=0)
    injection = Random()(problem, np.random.default_rng(0))
    (engine,) = problem.engines([])
    started = time.perf_counter()
    wired = engine.wire(injection)
    wiring_ms = 1000 * (time.perf_counter() - started)
    whole_injection, labels = injection if budget.role is None else budget.role.completed(injection), graph.y[targets]
    edges = whole_injection.apply(graph).edge_index, whole_injection.edge_numbers(graph)
    reached_labels = labels[wired.reached]

    def whole() -> torch.Tensor:
        features = injection.features.clone().requires_grad_()
        scores = model(torch.cat([graph.x, features]), *edges)[targets]
        return torch.autograd.grad(cross_entropy(scores, labels, None).sum(), features)[0]

    def local() -> torch.Tensor:
        return wired.gradient(injection.features, lambda z: cross_entropy(z, reached_labels, None).sum())[1]

    expected = whole()
    error = float((expected - local()).norm() / expected.norm())
    slow, fast = median_ms(whole, local, turns=3)
    work = f"{graph.name}, {graph.num_nodes:,} nodes, {graph.num_edges:,} edges"
    figures = [f"{slow:,.1f}", f"{fast:,.2f}", f"{slow / fast:.0f}", f"{wiring_ms:,.0f}", f"{error:.0e}"]
    return [work, f"{budget.nodes:,} / {budget.edges:,}", name, engine.way, *figures]


def rows(kinds: list[str]) -> Iterator[list[str]]:
    cora = gatecrash.load("cora")
    for kind in kinds:
        yield compare(cora, kind, gatecrash.train(kind, cora, epochs=3), box(200, 500), cora.test)
    large = gatecrash.generate(170_000, 1_205_000, features=128, classes=40, binary=False)
    targets = np.sort(np.random.default_rng(0).choice(large.test, 48_000, replace=False))
    for kind in kinds:
        yield compare(large, kind, gatecrash.train(kind, large, epochs=3), box(500, 12_500), targets)


if __name__ == "__main__":
    print_table(HEADERS, rows(sys.argv[1:] or ["gcn", "sage", "gat"]))
