"""The default audit against the best other attack in the library, for every built-in model.

The rivals are all attacks under white-box and transfer access, `query`, and `hao` and `tdgia` at several λ. Each is
first screened with a twentieth of its steps, five times as long. The strongest two then run in full, unless they are
over 15 points behind the audit. Rivals are skipped where the audit leaves at most 1%. Finished cells are kept in CACHE,
and several processes may share it.

    python benchmarks/adaptive.py CACHE [--no-rivals] [GRAPH[:MODEL,...] ...]
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from common import kept, print_table

import gatecrash
from gatecrash.attacks import (
    ATTACKS,
    QUERY_ATTACKS,
    Coverage,
    GNia,
    GradientAttack,
    MetaAttack,
    QueryAttack,
    Speit,
    Tdgia,
)
from gatecrash.evaluate.audit.plan import AuditPlan
from gatecrash.evaluate.audit.runner import AttackRunner, TransferWork
from gatecrash.evaluate.audit.scopes import Scope
from gatecrash.evaluate.audit.subjects import Subject
from gatecrash.evaluate.judge import Judge
from gatecrash.models.zoo.builtin import LAYERS

BUDGETS = {"cora": [(200, 500), (60, 1200)], "citeseer": [(200, 500)]}
DOMAINS = ("box", "realistic")
SEED = 0
WITHOUT_RIVALS = "--no-rivals"
FINALISTS = 2
OUT_OF_REACH = 0.15
NO_ROOM = 0.01
RIVALS = {
    **{name: attack for name, attack in ATTACKS.items() if name not in ("coverage", "r-nia", "pgd", "hao")},
    **{f"hao λ={weight:g}": replace(ATTACKS["hao"], homophily=weight) for weight in (0.25, 1, 4, 16, 64)},
    **{f"tdgia λ={weight:g}": replace(ATTACKS["tdgia"], homophily=weight) for weight in (1, 8, 64)},
}
ENTRIES = {
    **{(name, access): attack for name, attack in RIVALS.items() for access in ("white-box", "transfer")},
    ("query", "query"): QUERY_ATTACKS["query"],
}


def screening(attack: object) -> object:
    match attack:
        case GradientAttack():
            return replace(attack, steps=attack.steps // 20, step_size=5 * attack.step_size)
        case Speit() | Tdgia() | GNia():
            return replace(attack, steps=attack.steps // 20, rate=5 * attack.rate)
        case MetaAttack():
            return replace(attack, epochs=attack.epochs // 20, batches=min(attack.batches, 2), rounds=2)
        case QueryAttack():
            return replace(attack, queries=attack.queries // 20, opening=Coverage(rounds=1, steps=8))
    return attack


@cache
def shared(name: str, nodes: int, edges: int, features: str) -> tuple[AuditPlan, dict[int, TransferWork]]:
    """What a setting's models have in common: the audit's transferred injections, and the rivals'."""
    return AuditPlan.of(load(name), gatecrash.Threat(nodes, edges, features=features), None, None, None, SEED), {}


load = cache(gatecrash.load)


@cache
def victim(name: str, kind: str) -> object:
    return gatecrash.train(kind, load(name), SEED)


def race(runner: AttackRunner, audited: float) -> dict[str, float]:
    """Each rival's accuracy, when screened and, for the finalists, in full."""
    whole = Subject(runner.judge.aim), Scope(runner.judge.graph, runner.judge.budget)
    screened = {
        (name, access): runner.run(f"{name} (screened)", screening(attack), access, *whole).accuracy
        for (name, access), attack in ENTRIES.items()
    }
    for name, access in sorted(screened, key=screened.get)[:FINALISTS]:
        if screened[name, access] < audited + OUT_OF_REACH:
            runner.run(name, ENTRIES[name, access], access, *whole)
    return {run.title: run.accuracy for run in runner.pool.runs}


def cell(folder: Path, name: str, kind: str, *threat: object) -> list[str]:
    (plan, transferred), title = shared(name, *threat), "-".join(map(str, (name, *threat, kind)))

    def audit() -> dict[str, float]:
        result = plan.run(victim(name, kind))
        return {"clean": result.clean_accuracy} | {run.title: run.accuracy for run in result.runs}

    def rivals() -> dict[str, float]:
        return race(
            AttackRunner(Judge(victim(name, kind), plan.graph, plan.budget, plan.aim), SEED, transferred), lowest
        )

    audited = kept(folder / f"{title}-audit.json", audit)
    clean, lowest = audited.pop("clean"), min(audited.values())
    others = (
        kept(folder / f"{title}-rivals.json", rivals) if lowest > NO_ROOM and WITHOUT_RIVALS not in sys.argv else {}
    )
    return [f"{100 * clean:.1f}", best(audited), best(others)]


def best(accuracies: dict[str, float]) -> str:
    title = min(accuracies, key=accuracies.get, default=None)
    return "" if title is None else f"{100 * accuracies[title]:.1f} {title.replace(', white-box', '')}"


def rows(folder: Path, name: str, kinds: list[str]) -> Iterator[list[str]]:
    for nodes, edges in BUDGETS[name]:
        for features in DOMAINS:
            for kind in kinds:
                setting = f"{name}, {nodes} / {edges:,}, `{features}`"
                yield [setting, kind, *cell(folder, name, kind, nodes, edges, features)]


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    work = [word.partition(":")[::2] for word in [w for w in sys.argv[2:] if w != WITHOUT_RIVALS] or BUDGETS]
    print_table(
        ["Setting", "Model", "Clean", "Default audit", "Best rival"],
        (
            row
            for name, kinds in work
            for row in rows(Path(sys.argv[1]), name, kinds.split(",") if kinds else [*LAYERS])
        ),
    )
