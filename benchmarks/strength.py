"""Accuracy on the test nodes under each attack: the mean and range over seeds 0, 1 and 2.

Each seed trains its own victims. A `transfer` injection is made once, and judged on all three of them.

    python benchmarks/strength.py [GRAPH ...]
"""

import statistics
import sys
from collections.abc import Iterator

from common import print_table

import gatecrash
from gatecrash import attacks
from gatecrash.attacks.access.problem import Transfer, WhiteBox, public_labels
from gatecrash.attacks.access.surrogates import Surrogates
from gatecrash.core.runtime.seeds import stream
from gatecrash.evaluate.judge import Judge

SEEDS = (0, 1, 2)
ATTACKS = ("pgd", "coverage")
CASES = (
    ("transfer", 200, 500, "box"),
    ("transfer", 60, 1200, "box"),
    ("transfer", 200, 500, "realistic"),
    ("white-box", 200, 500, "box"),
    ("white-box", 200, 500, "realistic"),
)


def cell(values: list[float]) -> str:
    return f"{100 * statistics.mean(values):.1f} ({100 * min(values):.1f}–{100 * max(values):.1f})"


def injections(access: str, judge: Judge, seed: int, surrogates: Surrogates) -> dict[str, gatecrash.Injection]:
    """What `audit` finds with this seed, without training its surrogates again for each budget."""
    if access == "transfer":
        problem = Transfer(judge.graph, judge.budget, judge.aim, seed)
        problem.surrogates = surrogates
    else:
        problem = WhiteBox(judge.model, judge.graph, judge.budget, judge.aim, seed)
    return {name: attacks.ATTACKS[name](problem, stream(seed, "attack", name, access)) for name in ATTACKS}


def rows(name: str) -> Iterator[list[str]]:
    graph = gatecrash.load(name)
    victims = {kind: [gatecrash.train(kind, graph, seed) for seed in SEEDS] for kind in ("gcn", "sage", "gat")}
    public = graph.with_labels_of(public_labels(graph, graph.test))
    surrogates = [Surrogates(public, seed) for seed in SEEDS]
    for access, nodes, edges, features in CASES:
        aim = gatecrash.Goal().on(graph)
        budget = gatecrash.Threat(nodes, edges, features=features).on(graph)
        kinds = victims if access == "transfer" else ["gcn"]
        judges = {kind: [Judge(model, graph, budget, aim) for model in victims[kind]] for kind in kinds}
        made = [injections(access, judge, seed, surrogates[seed]) for seed, judge in enumerate(judges["gcn"])]
        for kind in kinds:
            clean = f"{100 * statistics.mean(judge.clean.accuracy for judge in judges[kind]):.1f}"
            pairs = list(zip(judges[kind], made, strict=True))
            cells = [cell([judge(found[attack]).accuracy for judge, found in pairs]) for attack in ATTACKS]
            yield [name, access, f"{nodes} / {edges:,}, `{features}`", kind, clean, *cells]


if __name__ == "__main__":
    headers = ["Graph", "Access", "Nodes / edges", "Victim", "Clean", *(f"`{attack}`" for attack in ATTACKS)]
    print_table(headers, (row for name in sys.argv[1:] or ["cora", "citeseer"] for row in rows(name)))
