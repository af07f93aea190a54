"""Every built-in kind: its validation accuracy, and the processor time of training, a wiring and a feature step.

The injection links 200 fake nodes to 500 random test nodes. A wiring's time includes one answer for all targets.

    OMP_NUM_THREADS=1 python benchmarks/kinds.py [GRAPH ...]
"""

import statistics
import sys
import time
import timeit
from collections.abc import Callable

import numpy as np
import torch
from common import print_table
from torch.nn.functional import cross_entropy

import gatecrash
from gatecrash.engine import build_engine
from gatecrash.models.zoo.builtin import LAYERS

NODES, EDGES, SEED = 200, 500, 100


def processor_ms(work: Callable[[], object], repeats: int) -> str:
    return f"{1000 * statistics.median(timeit.repeat(work, timer=time.process_time, repeat=repeats, number=1)):.1f}"


def row(graph: gatecrash.Graph, kind: str) -> list[str]:
    started = time.process_time()
    model = gatecrash.train(kind, graph, seed=SEED).requires_grad_(False)
    seconds = time.process_time() - started
    accuracy = (model(graph.x, graph.edge_index).argmax(1) == graph.y)[graph.val].float().mean()

    rng = np.random.default_rng(SEED)
    edges = np.stack([graph.num_nodes + np.arange(EDGES) % NODES, rng.choice(graph.test, EDGES, replace=False)])
    features = torch.from_numpy(rng.random((NODES, graph.num_features), dtype=np.float32))
    injection, engine = gatecrash.Injection(features, torch.from_numpy(edges)), build_engine(model, graph, graph.test)
    wired = engine.wire(injection)
    labels = graph.y[graph.test][wired.reached]
    wiring = processor_ms(lambda: engine.wire(injection).scores(features), 9)
    step = processor_ms(lambda: wired.gradient(features, lambda scores: cross_entropy(scores, labels)), 41)
    return [graph.name, kind, engine.way, f"{100 * accuracy:.1f}", f"{seconds:.1f}", wiring, step]


if __name__ == "__main__":
    graphs = map(gatecrash.load, sys.argv[1:] or ["cora", "citeseer"])
    headers = ["Graph", "Kind", "Way", "Validation, %", "Training, s", "New wiring, ms", "Step, ms"]
    print_table(headers, (row(graph, kind) for graph in graphs for kind in LAYERS))
