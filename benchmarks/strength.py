"""Accuracy on the test nodes under each attack: the mean and range over seeds 0, 1 and 2.

Each seed trains its own victims. A `transfer` injection is made once, and judged on all three of them.

    python benchmarks/strength.py [GRAPH ...]
"""

import statistics
import sys
from collections.abc import Iterator

from common import print_table

import gatecrash

SEEDS = (0, 1, 2)
ATTACKS = ("random", "pgd", "r-nia", "coverage")
CASES = (
    ("transfer", 200, 500, "box"),
    ("transfer", 60, 1200, "box"),
    ("transfer", 200, 500, "realistic"),
    ("white-box", 200, 500, "box"),
    ("white-box", 200, 500, "realistic"),
)


def cell(values: list[float]) -> str:
    return f"{100 * statistics.mean(values):.1f} ({100 * min(values):.1f}–{100 * max(values):.1f})"


def rows(name: str) -> Iterator[list[str]]:
    graph = gatecrash.load(name)
    victims = {kind: [gatecrash.train(kind, graph, seed) for seed in SEEDS] for kind in ("gcn", "sage", "gat")}
    for access, nodes, edges, features in CASES:
        threat = gatecrash.Threat(nodes, edges, features=features)
        made = [
            gatecrash.audit(model, graph, threat, access=access, attacks=ATTACKS, seed=seed)
            for seed, model in zip(SEEDS, victims["gcn"], strict=True)
        ]
        for kind in victims if access == "transfer" else ["gcn"]:
            results = [gatecrash.replay(r, model, graph) for r, model in zip(made, victims[kind], strict=True)]
            clean = f"{100 * statistics.mean(result.clean_accuracy for result in results):.1f}"
            cells = [cell([result.runs[i].accuracy for result in results]) for i in range(len(ATTACKS))]
            yield [name, access, f"{nodes} / {edges:,}, `{features}`", kind, clean, *cells]


if __name__ == "__main__":
    headers = ["Graph", "Access", "Nodes / edges", "Victim", "Clean", *(f"`{attack}`" for attack in ATTACKS)]
    print_table(headers, (row for name in sys.argv[1:] or ["cora", "citeseer"] for row in rows(name)))
