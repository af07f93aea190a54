"""Whether the audit's figure can be trusted: over seeds, against a reference attacker, and across nested threats.

Each cell of `trust_cells.py` gets a white-box audit of standard effort. Its budget is 8 fake nodes and an edge for
every three targets that the model gets right or, with types, a fake payment for every three. The reference attacker has
ten times the CPU time of the seed-0 audit.

Each finished job is a file in CACHE, and is not run again. Processes that are given different cells may share it. The
tables show all that CACHE holds for the cells, and leave the rest blank.

    python benchmarks/trust.py CACHE [GRAPH[:MODEL,...] ...] [--run seeds plain reference nested] [--seeds 0 1]
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from common import kept, print_table, write_whole
from plain import plain_attack
from reference import reference_attack
from trust_cells import HELD_OUT, TUNED_ON, built

import gatecrash
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.evaluate.judge import Judge

SEEDS = range(5)
NODES, TARGETS_PER_EDGE = 8, 3
REFERENCE_TIMES = 10
PARTS = ("seeds", "plain", "reference", "nested")
NESTED = [("box", "realistic"), ("realistic", "copies"), ("realistic", "fewer edges"), ("realistic", "lower degree")]
"""Pairs of a wider threat and a narrower one."""
OTHER_THREATS = ("box", "copies", "fewer edges", "lower degree")
HEADERS = [
    *("Cell", "Clean", "Edges", "Five seeds", "Spread", "Unsettled", "Plain", "Reference"),
    *("CPU s: audit, reference", ", ".join(OTHER_THREATS).capitalize(), "Breaks"),
]


@dataclass
class Cell:
    """What the cache holds for one cell. Figures are the targets that are left standing, or None if not measured."""

    folder: Path
    name: str

    def file(self, job: str) -> Path:
        return self.folder / f"{self.name.replace(':', '-')}-{job}.json"

    def read(self, job: str, key: str = "left") -> int | None:
        return json.loads(self.file(job).read_text()).get(key) if self.file(job).exists() else None

    def points(self, targets: int) -> float:
        return 100 * targets / self.read("sizes", "targets")

    def by_seed(self, key: str = "left") -> list[int | None]:
        return [self.read(f"realistic-{seed}", key) for seed in SEEDS]

    @property
    def seeds(self) -> list[int]:
        return [left for left in self.by_seed() if left is not None]

    @property
    def spread(self) -> int | None:
        return max(self.seeds) - min(self.seeds) if len(self.seeds) > 1 else None

    def behind(self, attacker: str) -> int | None:
        """How many more targets the worst seed leaves."""
        left = self.read(attacker)
        return max(self.seeds) - left if self.seeds and left is not None else None

    @property
    def rises(self) -> list[tuple[str, str, int]]:
        """For each measured pair, how many more targets the wider threat leaves."""
        pairs = ((wide, narrow, self.read(f"{wide}-0"), self.read(f"{narrow}-0")) for wide, narrow in NESTED)
        return [(wide, narrow, one - other) for wide, narrow, one, other in pairs if None not in (one, other)]


class Jobs:
    """Fills in a cell. Its model is trained only if some job is missing."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell

    def run(self, parts: list[str], seeds: list[int]) -> None:
        edges = kept(self.cell.file("sizes"), self.sizes)["edges"]
        for seed in seeds if "seeds" in parts else ():
            self.audit("realistic", self.threat, seed)
        if "plain" in parts:
            kept(self.cell.file("plain"), self.plain)
        if "reference" in parts:
            kept(self.cell.file("reference"), self.reference)
        if "nested" in parts:
            changes = {
                "realistic": {},
                "box": {"features": "box"},
                "copies": {"features": "copies"},
                "fewer edges": {"edges": 3 * edges // 4},
            }
            # A payment's degree is fixed by the schema.
            if not self.threat.per_type:
                changes["lower degree"] = {"max_degree": -(-edges // NODES)}
            for name, changed in changes.items():
                self.audit(name, replace(self.threat, **changed))

    @cached_property
    def given(self) -> tuple:
        """The data, the model and the goal."""
        return built(self.cell.name)

    @cached_property
    def threat(self) -> gatecrash.Threat:
        return gatecrash.Threat(self.cell.read("sizes", "nodes"), self.cell.read("sizes", "edges"))

    def judge(self, threat: gatecrash.Threat) -> Judge:
        data, model, goal = self.given
        graph = as_graph(data)
        return Judge(model, graph, threat.on(graph), goal.on(graph))

    def standing(self, accuracy: float) -> int:
        return round(accuracy * len(self.given[2].targets))

    def sizes(self) -> dict:
        judge = self.judge(gatecrash.Threat())
        clean = self.standing(judge.clean.accuracy)
        count = max(clean // TARGETS_PER_EDGE, NODES)
        nodes, edges = ({"payment": count}, 2 * count) if judge.graph.has_schema else (NODES, count)
        return {"targets": len(judge.aim.targets), "clean": clean, "nodes": nodes, "edges": edges}

    def audit(self, name: str, threat: gatecrash.Threat, seed: int = 0) -> dict:
        def run() -> dict:
            data, model, goal = self.given
            result, seconds = timed(
                partial(gatecrash.audit, model, data, threat, goal=goal, access="white-box", seed=seed)
            )
            return {"left": self.standing(result.robust_accuracy), "settled": result.settled, "cpu_seconds": seconds}

        return kept(self.cell.file(f"{name}-{seed}"), run)

    def plain(self) -> dict:
        judge = self.judge(self.threat)
        return {"left": self.standing(judge(plain_attack(judge, np.random.default_rng(0))).accuracy)}

    def reference(self) -> dict:
        """Its injection is kept too, to show what an audit that is behind has missed."""
        judge, allowed = self.judge(self.threat), REFERENCE_TIMES * self.audit("realistic", self.threat)["cpu_seconds"]
        (injection, edits), seconds = timed(partial(reference_attack, judge, allowed, np.random.default_rng(0)))
        write_whole(self.cell.file("reference").with_suffix(".safetensors"), injection.pack())
        return {"left": self.standing(judge(injection).accuracy), "edits": edits, "cpu_seconds": seconds}


def timed(work: Callable[[], object]) -> tuple[object, float]:
    """With its CPU seconds, which other work on the machine hardly changes."""
    started = time.process_time()
    return work(), round(time.process_time() - started, 1)


def listed(figures: list[int | None]) -> str:
    """A gap among other figures is marked, so that each keeps its place."""
    is_blank = all(figure is None for figure in figures)
    return "" if is_blank else " ".join("–" if figure is None else f"{figure:.0f}" for figure in figures)


def row(cell: Cell) -> list[object]:
    clean, targets, edges = (cell.read("sizes", key) for key in ("clean", "targets", "edges"))
    return [
        cell.name.replace(":", ", "),
        "" if clean is None else f"{clean} of {targets}",
        listed([edges]),
        listed(cell.by_seed()),
        "" if cell.spread is None else f"{cell.points(cell.spread):.1f}",
        cell.by_seed("settled").count(False) if cell.seeds else "",
        listed([cell.read("plain")]),
        listed([cell.read("reference")]),
        listed([cell.read(job, "cpu_seconds") for job in ("realistic-0", "reference")]),
        listed([cell.read(f"{name}-0") for name in OTHER_THREATS]),
        "; ".join(f"{wide} is {rise} above {narrow}" for wide, narrow, rise in cell.rises if rise > 0),
    ]


def summary(cells: list[Cell]) -> Iterator[str]:
    """Each sentence counts only the cells that have its figures."""
    if spreads := [(cell.spread, cell.points(cell.spread)) for cell in cells if cell.spread is not None]:
        close = sum(targets <= 2 or points <= 2 for targets, points in spreads)
        yield (
            f"Seeds lie within 2 points or two targets in {close} of {len(spreads)} cells, and at most "
            f"{max(points for _, points in spreads):.1f} points apart."
        )
    if gaps := [(gap, cell.points(gap)) for cell in cells if (gap := cell.behind("reference")) is not None]:
        close = sum(targets <= 1 or points <= 0.5 for targets, points in gaps)
        yield (
            f"The worst seed is within half a point or one target of the reference attacker, or ahead, in {close} of "
            f"{len(gaps)} cells, and leaves at most {max(gaps)[0]:+d} targets ({max(gaps)[1]:+.1f} points) against it."
        )
    if gaps := [gap for cell in cells if (gap := cell.behind("plain")) is not None]:
        yield f"The worst seed leaves at most {max(gaps):+d} targets against the plain attacker."
    if rises := [cell.points(rise) for cell in cells for _, _, rise in cell.rises]:
        yield f"A wider threat is at most {max(*rises, 0):.1f} points above a narrower one."


def report(title: str, cells: list[Cell], parts: list[str], seeds: list[int]) -> None:
    def rows() -> Iterator[list[object]]:
        for cell in cells:
            if parts:
                Jobs(cell).run(parts, seeds)
            yield row(cell)

    print(f"\n## {title}\n")
    print_table(HEADERS, rows())
    print("\n" + " ".join(summary(cells)))


def cells_named(word: str) -> list[str]:
    graph, _, models = word.partition(":")
    own = [cell for cell in (*HELD_OUT, *TUNED_ON) if cell.startswith(f"{graph}:")]
    named = [f"{graph}:{model}" for model in models.split(",")] if models else own
    if not own or not set(named) <= set(own):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(own or (*HELD_OUT, *TUNED_ON))}")
    return named


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cache", type=Path)
    parser.add_argument("cells", nargs="*", type=cells_named, help="by default all")
    parser.add_argument(
        "--run",
        nargs="*",
        choices=PARTS,
        default=PARTS,
        help="by default all; with none, it only prints. `reference` and `nested` need the seed-0 audit, and run it",
    )
    parser.add_argument("--seeds", nargs="+", type=int, choices=SEEDS, default=SEEDS)
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    asked = [name for names in options.cells or (HELD_OUT, TUNED_ON) for name in names]
    for title, names in (("Held out", HELD_OUT), ("Tuned on", TUNED_ON)):
        if chosen := [Cell(options.cache, name) for name in asked if name in names]:
            report(title, chosen, options.run, options.seeds)
