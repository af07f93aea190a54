"""Accuracy on the test nodes under two named attacks and under the default audit: the mean and range over seeds.

Each seed trains its own victims. Those of a `transfer` case are audited under one plan, which makes each injection once
and judges it on all of them. Victims and finished audits are kept in CACHE. Processes that are given different seeds
may share it.

    python benchmarks/strength.py CACHE [GRAPH ...] [--cases ...] [--seeds 0 1] [--columns pgd coverage audit]
"""

import argparse
import statistics
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import pyg_victims
from common import kept, print_table
from torch import nn

import gatecrash
from gatecrash.evaluate.audit.plan import AuditPlan

SEEDS = range(5)
KINDS = ("gcn", "sage", "gat")
LAST_EPOCH = ", last epoch"
COLUMNS = {"pgd": "`pgd`", "coverage": "`coverage`", "audit": "Audit"}


class Case(NamedTuple):
    access: str
    nodes: int
    edges: int
    features: str

    @property
    def name(self) -> str:
        return "-".join(map(str, self))

    @property
    def victims(self) -> list[str]:
        if self.access == "white-box":
            return ["gcn"]
        recipes = ("", LAST_EPOCH) if self.features == "box" else ("",)
        return [*(kind + recipe for kind in KINDS for recipe in recipes), *pyg_victims.RECIPES]


CASES = {
    case.name: case
    for case in (
        Case("transfer", 200, 500, "box"),
        Case("transfer", 60, 1200, "box"),
        Case("transfer", 200, 500, "realistic"),
        Case("white-box", 200, 500, "box"),
        Case("white-box", 200, 500, "realistic"),
    )
}
load = cache(gatecrash.load)


def file_name(*parts: object) -> str:
    return "-".join(" ".join(map(str, parts)).lower().replace(",", "").split())


def trained(folder: Path, graph_name: str, victim: str, seed: int) -> nn.Module:
    graph, path = load(graph_name), folder / f"{file_name(graph_name, victim, seed)}.safetensors"
    if victim in pyg_victims.RECIPES:
        return pyg_victims.trained(victim, graph, seed, path)
    if not path.exists():
        # With no validation nodes, training keeps its last epoch.
        trained_on = replace(graph, val=graph.val[:0]) if victim.endswith(LAST_EPOCH) else graph
        gatecrash.save_model(gatecrash.train(victim.removesuffix(LAST_EPOCH), trained_on, seed), path, overwrite=True)
    return gatecrash.load_model(path)


def measured(folder: Path, graph_name: str, case: Case, column: str, seed: int) -> dict[str, dict]:
    """For each victim, what `gatecrash.audit` reports."""
    threat = gatecrash.Threat(case.nodes, case.edges, features=case.features)
    plan = AuditPlan.of(load(graph_name), threat, None, case.access, None if column == "audit" else column, seed)

    def audit(victim: str) -> dict:
        result = plan.run(trained(folder, graph_name, victim, seed))
        return {"clean": result.clean_accuracy, "left": result.robust_accuracy, "by": result.strongest.attack}

    return {
        victim: kept(folder / f"{file_name(graph_name, case.name, victim, column, seed)}.json", partial(audit, victim))
        for victim in case.victims
    }


def cell(values: list[float]) -> str:
    return f"{100 * statistics.mean(values):.1f} ({100 * min(values):.1f}–{100 * max(values):.1f})"


def rows(folder: Path, graph_name: str, case: Case, columns: list[str], seeds: list[int]) -> Iterator[list[str]]:
    found = [[measured(folder, graph_name, case, column, seed) for seed in seeds] for column in columns]
    for victim in case.victims:
        clean = f"{100 * statistics.mean(figures[victim]['clean'] for figures in found[0]):.1f}"
        cells = [cell([figures[victim]["left"] for figures in by_seed]) for by_seed in found]
        yield [graph_name, case.access, f"{case.nodes} / {case.edges:,}, `{case.features}`", victim, clean, *cells]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cache", type=Path)
    parser.add_argument("graphs", nargs="*", default=["cora", "citeseer"])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    work = ((graph, CASES[name]) for graph in options.graphs for name in options.cases)
    print_table(
        ["Graph", "Access", "Nodes / edges", "Victim", "Clean", *map(COLUMNS.get, options.columns)],
        (row for graph, case in work for row in rows(options.cache, graph, case, options.columns, options.seeds)),
    )
