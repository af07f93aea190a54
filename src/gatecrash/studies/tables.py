"""A study's outcomes as tidy tables."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.table import Table
from scipy.special import stdtrit

from gatecrash.core.runtime.files import relative, write_atomically
from gatecrash.core.runtime.spreadsheet import csv_bytes
from gatecrash.report.terminal import table
from gatecrash.studies.spec import Cell, Spec

TABLE_FILES = ("cells.csv", "summary.csv")
CONFIDENCE = 0.95
HEADLINE_METRICS = ("accuracy", "success_rate", "cosine")

Findings = tuple[dict[str, float], dict[str, Any]]
"""What a task makes of a cell: an outcome's figures and details."""


@dataclass(frozen=True)
class Outcome:
    """A finished cell: its figures by name, and whatever else its task keeps, such as each pair's result."""

    grid: str
    cell: Cell
    figures: dict[str, float]
    details: dict[str, Any]


def describe(grid: str, cell: Cell) -> dict[str, Any]:
    """The columns that name a cell. Settings that differ from the default show in brackets."""
    budget, perturbation = cell.budget, "" if cell.rho is None else f", rho={cell.rho:g}"
    source = relative(cell.graph.source, Path.cwd()).removeprefix("./")
    return {
        "grid": grid,
        "graph": named(cell.graph.model_copy(update={"optional": False, "source": source}), "source"),
        "model": named(cell.model, "kind"),
        "surrogate": (named(cell.surrogate, "kind") if cell.surrogate else "") + perturbation,
        "attack": cell.attack.name or named(cell.attack, "attack") if cell.attack else "",
        "access": "transfer with true labels" if cell.true_labels else cell.access or "",
        "nodes": budget.nodes or "",
        "edges": budget.edges or "",
        "features": named(budget.model_copy(update={"nodes": None, "edges": None}), "features"),
        "judged_on": named(cell.judged_on, "kind") if cell.judged_on else "",
        "poison": "poison" if cell.poison else "",
        "seed": cell.seed,
    }


def interval(values: Sequence[float]) -> tuple[float, float | None, float | None]:
    """The mean and its 95% Student interval, which needs two values or more."""
    mean = statistics.fmean(values)
    if len(values) < 2:
        return mean, None, None
    half = float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2)) * statistics.stdev(values) / len(values) ** 0.5
    return mean, mean - half, mean + half


def cell_rows(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    return [
        describe(outcome.grid, outcome.cell) | {"metric": metric, "value": value}
        for outcome in outcomes
        for metric, value in outcome.figures.items()
    ]


def summary_rows(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    """One row for each metric of each cell, over its seeds."""
    groups: defaultdict[tuple[str, str, str], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        for metric in outcome.figures:
            groups[outcome.grid, outcome.cell.model_dump_json(exclude={"seed"}), metric].append(outcome)
    rows = []
    for (grid, _, metric), group in groups.items():
        names = describe(grid, group[0].cell)
        del names["seed"]
        values = list({outcome.cell.seed: outcome.figures[metric] for outcome in group}.values())
        mean, low, high = interval(values)
        rows.append(names | {"metric": metric, "seeds": len(values), "mean": mean, "low": low, "high": high})
    return rows


def write_tables(outcomes: Sequence[Outcome], folder: Path) -> None:
    for name, rows in zip(TABLE_FILES, (cell_rows(outcomes), summary_rows(outcomes)), strict=True):
        values = [list(row.values()) for row in rows]
        write_atomically(folder / name, csv_bytes(list(rows[0]), values))


def named(spec: Spec, key: str) -> str:
    changed = [f"{name}={value}" for name, value in spec.model_dump(exclude_defaults=True).items() if name != key]
    return getattr(spec, key) + (f" ({', '.join(changed)})" if changed else "")


def summary_table(rows: Sequence[dict[str, Any]]) -> Table:
    """The headline metric of each cell, under the columns that tell the cells apart."""
    rows = [row for row in rows if row["metric"] in HEADLINE_METRICS]
    names = list(rows[0])[: list(rows[0]).index("seeds")]
    names = [name for name in names if name in ("attack", "metric") or len({row[name] for row in rows}) > 1]
    body = [[*(str(row[name]) for name in names), *_mean_and_interval(row)] for row in rows]
    return table([*names, "mean", "95%"], body, left=len(names))


def _mean_and_interval(row: dict[str, Any]) -> tuple[str, str]:
    scale, digits, unit = (1, 3, "") if row["metric"] == "cosine" else (100, 1, "%")
    half = "" if row["low"] is None else f"± {scale * (row['mean'] - row['low']):.{digits}f}"
    return f"{scale * row['mean']:.{digits}f}{unit}", half
