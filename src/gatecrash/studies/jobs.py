"""A study's cells, checked, and gathered into batches that share their costly part."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gatecrash.core.runtime.progress import announce
from gatecrash.studies import audit_cell, flip_cell, spectrum_cell
from gatecrash.studies.artifacts import ArtifactCache, Part, check_model
from gatecrash.studies.graphs import load_graph, located
from gatecrash.studies.keys import cell_key, digest, graph_key
from gatecrash.studies.spec import Cell, GraphSpec, Study
from gatecrash.studies.tables import Findings

TASKS = {"audit": audit_cell, "flip": flip_cell, "spectrum": spectrum_cell}


@dataclass(frozen=True)
class Job:
    """A cell, with where its graph was found and all that its result depends on."""

    grid: str
    cell: Cell
    source: GraphSpec
    settings: dict[str, Any]

    def path(self, folder: Path) -> Path:
        return folder / "cells" / f"{digest(self.settings)}.json"

    @property
    def parts(self) -> list[Part]:
        return TASKS[self.cell.task].parts(self.cell, self.settings["graph"])


def plan(study: Study) -> list[Job]:
    """Checks every cell, so that a mistake in the last does not show after hours. It holds one graph at a time."""
    cells = [(grid.name, cell) for grid in study.grid for cell in grid.cells()]
    jobs: dict[int, Job] = {}
    for spec in dict.fromkeys(cell.graph for _, cell in cells):
        mine = {place: entry for place, entry in enumerate(cells) if entry[1].graph == spec}
        if source := located(spec):
            jobs.update(zip(mine, _jobs_on(source, list(mine.values())), strict=True))
        else:
            announce(f"Not run: {spec.source} is not at hand")
    return [jobs[place] for place in sorted(jobs)]


def _jobs_on(source: GraphSpec, cells: list[tuple[str, Cell]]) -> list[Job]:
    graph = load_graph(source)
    for model in {model for _, cell in cells for model in (cell.model, cell.judged_on, cell.surrogate) if model}:
        check_model(model, graph)
    # A check may read every feature, and neither seeds nor victims bear on it.
    for cell in {cell.model_dump_json(exclude={"seed", "model", "judged_on"}): cell for _, cell in cells}.values():
        TASKS[cell.task].check(cell, graph)
    key = graph_key(graph)
    return [Job(grid, cell, source, cell_key(cell, key)) for grid, cell in cells]


def batches(jobs: Sequence[Job]) -> list[list[Job]]:
    """Each distinct cell once. Those of one injection are together, so it is judged on all and need not be stored."""
    found: defaultdict[str, dict[str, Job]] = defaultdict(dict)
    for job in jobs:
        own = TASKS[job.cell.task].own_keys(job.cell)
        shared = {key: value for key, value in job.settings.items() if key not in own}
        found[digest(shared)].setdefault(digest(job.settings), job)
    return [list(batch.values()) for batch in found.values()]


def run_batch(batch: Sequence[Job], artifacts: ArtifactCache) -> Iterator[Findings]:
    return TASKS[batch[0].cell.task].run([job.cell for job in batch], artifacts)
