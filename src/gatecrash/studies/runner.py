"""Runs a study's cells, saving each at once, so that a study that was killed resumes."""

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from gatecrash.core.errors import InputError
from gatecrash.core.files import check_format, check_writable, write_atomically
from gatecrash.core.progress import announce, track
from gatecrash.evaluate.audit import settings_of
from gatecrash.evaluate.record import package_versions
from gatecrash.studies import audit_cell, flip_cell
from gatecrash.studies.spec import Cell, Study, read_study
from gatecrash.studies.tables import TABLE_FILES, Outcome, describe, write_tables
from gatecrash.studies.workshop import Workshop, check_model, digest, graph_key

CELL_FORMAT = 1
TASKS = {"audit": audit_cell, "flip": flip_cell}


@dataclass(frozen=True)
class Job:
    """A cell, with all that its result depends on: the attack's defaults and the graph's content too."""

    grid: str
    cell: Cell
    settings: dict[str, Any]

    def path(self, folder: Path) -> Path:
        return folder / "cells" / f"{digest(self.settings)}.json"


def run_study(study: Study | str | PathLike[str], out: str | PathLike[str]) -> list[Outcome]:
    """Run the cells that `out` does not hold yet, then write `cells.csv` and `summary.csv` there."""
    folder = Path(out)
    study = study if isinstance(study, Study) else read_study(Path(study))
    for name in TABLE_FILES:
        check_writable(folder / name, overwrite=(folder / "cells").is_dir())
    workshop = Workshop(folder)
    jobs = plan(study, workshop)
    announce(f"{len(jobs):,} cells, of which {sum(job.path(folder).exists() for job in jobs):,} are done")
    outcomes = [run_job(job, workshop) for job in track(jobs, "Cells")]
    write_tables(outcomes, folder)
    return outcomes


def plan(study: Study, workshop: Workshop) -> list[Job]:
    """Checks every cell, so that a mistake in the last does not show after hours."""
    jobs = []
    for grid in study.grid:
        for cell in grid.cells():
            graph = workshop.graph(cell.graph)
            for model in filter(None, (cell.model, cell.judged_on)):
                check_model(model, graph)
            TASKS[cell.task].check(cell, graph)
            settings = cell.model_dump(mode="json") | {
                "graph": graph_key(graph),
                "attack": [cell.attack.attack, settings_of(cell.attack.build(cell.task))],
            }
            jobs.append(Job(grid.name, cell, settings))
    return jobs


def run_job(job: Job, workshop: Workshop) -> Outcome:
    path = job.path(workshop.folder)
    if not path.exists():
        announce(" · ".join(f"{value}" for value in describe(job.grid, job.cell).values() if value != ""))
        figures, details = TASKS[job.cell.task].run(job.cell, workshop)
        header = {"format": "gatecrash-cell", "version": CELL_FORMAT, "versions": package_versions()}
        content = header | {"settings": job.settings, "figures": figures, "details": details}
        write_atomically(path, json.dumps(content).encode())
    try:
        content = json.loads(path.read_bytes())
        check_format(path, content, "cell", CELL_FORMAT)
        return Outcome(job.grid, job.cell, content["figures"], content["details"])
    except (json.JSONDecodeError, UnicodeError, KeyError) as error:
        raise InputError(f"{path} is damaged. Delete it, and that cell will run again.") from error
