"""Accuracy on the test nodes under GRB's own PGD and TDGIA and under ours, on the same work.

Both get the same graph, surrogate weights, budget, steps and rates, and are judged on the same victim. The exit
status is 1 if one of ours leaves over 2 points more than GRB's.

    pip install pandas && pip install --no-deps grb
    python benchmarks/peer_strength.py [GRAPH]
"""

import statistics
import sys
from dataclasses import replace

import numpy as np
from common import print_table
from grb_peer import grb_pgd, grb_tdgia

import gatecrash
from gatecrash.attacks import GradientAttack, Tdgia
from gatecrash.attacks.access.problem import Transfer
from gatecrash.core.threat.domains.box import Box
from gatecrash.evaluate.judge import Judge

SEEDS = (0, 1, 2)
NODES, EDGES = 100, 500
# Few, long steps, which cross the range: each of GRB's takes the whole graph.
PGD, TDGIA = GradientAttack(steps=50, step_size=0.02), Tdgia(steps=30, rate=0.2)
# Symmetric, for GRB's TDGIA. Narrow, since in a wide range any features win every target that the links reach.
BOUND = 0.1
TOLERANCE = 2


def accuracies(graph: gatecrash.Graph, seed: int) -> dict[tuple[str, str], float]:
    bound = graph.x.new_full((graph.num_features,), BOUND)
    budget = replace(gatecrash.Threat(NODES, EDGES, features="box").on(graph), domain=Box(-bound, bound))
    aim = gatecrash.Goal().on(graph)
    judge = Judge(gatecrash.train("gcn", graph, seed), graph, budget, aim)
    problem = Transfer(graph, budget, aim, seed)
    work = problem.surrogates.train("gcn"), graph, budget, aim.targets
    injections = {
        ("pgd", "GRB"): grb_pgd(*work, PGD.steps, PGD.step_size, seed),
        ("pgd", "ours"): PGD(problem, np.random.default_rng(seed)),
        ("tdgia", "GRB"): grb_tdgia(*work, TDGIA.steps, TDGIA.rate, seed),
        ("tdgia", "ours"): TDGIA(problem, np.random.default_rng(seed)),
    }
    judged = {key: judge(injection) for key, injection in injections.items()}
    return {key: 100 * verdict.accuracy for key, verdict in {("none", ""): judge.clean, **judged}.items()}


if __name__ == "__main__":
    graph = gatecrash.load(sys.argv[1] if len(sys.argv) > 1 else "cora")
    runs = [accuracies(graph, seed) for seed in SEEDS]
    means = {key: statistics.mean(run[key] for run in runs) for key in runs[0]}
    rows = ([*key, *(f"{run[key]:.1f}" for run in (*runs, means))] for key in means)
    print_table(["Attack", "Code", *(f"Seed {seed}" for seed in SEEDS), "Mean"], rows)
    sys.exit(any(means[name, "ours"] > means[name, "GRB"] + TOLERANCE for name in ("pgd", "tdgia")))
