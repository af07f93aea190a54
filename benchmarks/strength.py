"""Accuracy on the test nodes under each attack: the mean and range over seeds 0 to 4.

Each seed trains its own victims. A `transfer` injection is made once, and judged on all of them.

    python benchmarks/strength.py [GRAPH ...]
"""

import statistics
import sys
from collections.abc import Iterator
from dataclasses import replace

from common import print_table

import gatecrash
from gatecrash import attacks
from gatecrash.attacks.access.problem import Transfer, WhiteBox, public_labels
from gatecrash.attacks.access.surrogates import Surrogates
from gatecrash.attacks.coverage.multicover import Multicover
from gatecrash.core.runtime.seeds import stream
from gatecrash.evaluate.judge import Judge

SEEDS = range(5)
KINDS = ("gcn", "sage", "gat")
ATTACKS = {"pgd": attacks.ATTACKS["pgd"], "coverage": attacks.ATTACKS["coverage"], "multicover": Multicover()}
CASES = (
    ("transfer", 200, 500, "box"),
    ("transfer", 60, 1200, "box"),
    ("transfer", 200, 500, "realistic"),
    ("white-box", 200, 500, "box"),
    ("white-box", 200, 500, "realistic"),
)


def cell(values: list[float]) -> str:
    return f"{100 * statistics.mean(values):.1f} ({100 * min(values):.1f}–{100 * max(values):.1f})"


def injections(access: str, judge: Judge, seed: int, surrogates: Surrogates) -> list[gatecrash.Injection]:
    """What `audit` finds with this seed, without training its surrogates again for each budget."""
    if access == "transfer":
        problem = Transfer(judge.graph, judge.budget, judge.aim, seed)
        problem.surrogates = surrogates
    else:
        problem = WhiteBox(judge.model, judge.graph, judge.budget, judge.aim, seed)
    return [attack(problem, stream(seed, "attack", name, access)) for name, attack in ATTACKS.items()]


def rows(name: str) -> Iterator[list[str]]:
    graph = gatecrash.load(name)
    # With no validation nodes, training keeps its last epoch.
    recipes = {"": graph, ", last epoch": replace(graph, val=graph.val[:0])}
    victims = {
        kind + recipe: [gatecrash.train(kind, trained_on, seed) for seed in SEEDS]
        for kind in KINDS
        for recipe, trained_on in recipes.items()
    }
    public = graph.with_labels_of(public_labels(graph, graph.test))
    surrogates = [Surrogates(public, seed) for seed in SEEDS]
    for access, nodes, edges, features in CASES:
        aim = gatecrash.Goal().on(graph)
        budget = gatecrash.Threat(nodes, edges, features=features).on(graph)
        judged = ["gcn"] if access == "white-box" else victims if features == "box" else KINDS
        judges = {victim: [Judge(model, graph, budget, aim) for model in victims[victim]] for victim in judged}
        made = [injections(access, judge, seed, surrogates[seed]) for seed, judge in enumerate(judges["gcn"])]
        for victim, own in judges.items():
            clean = f"{100 * statistics.mean(judge.clean.accuracy for judge in own):.1f}"
            cells = [
                cell([judge(injection).accuracy for judge, injection in zip(own, by_seed, strict=True)])
                for by_seed in zip(*made, strict=True)
            ]
            yield [name, access, f"{nodes} / {edges:,}, `{features}`", victim, clean, *cells]


if __name__ == "__main__":
    headers = ["Graph", "Access", "Nodes / edges", "Victim", "Clean", *(f"`{attack}`" for attack in ATTACKS)]
    print_table(headers, (row for name in sys.argv[1:] or ["cora", "citeseer"] for row in rows(name)))
