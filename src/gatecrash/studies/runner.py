"""Runs a study's cells, saving each at once, so that a study that was killed resumes."""

import fnmatch
import json
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import groupby
from os import PathLike
from pathlib import Path

from gatecrash.core.errors import InputError, require_choice, require_count
from gatecrash.core.runtime.files import check_format, check_writable, write_atomically
from gatecrash.core.runtime.progress import announce, track
from gatecrash.core.threads import using_threads
from gatecrash.results.setting import package_versions
from gatecrash.studies.artifacts import ArtifactCache
from gatecrash.studies.cluster import check_cluster, run_on_cluster
from gatecrash.studies.graphs import load_graph
from gatecrash.studies.jobs import Job, batches, plan, run_batch
from gatecrash.studies.spec import Study, read_study
from gatecrash.studies.tables import TABLE_FILES, Findings, Outcome, describe, write_tables

CELL_FORMAT = 1


def run_study(
    study: Study | str | PathLike[str],
    out: str | PathLike[str],
    *,
    only: Sequence[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    threads: int = 1,
) -> list[Outcome]:
    """Run the cells that `out` does not hold yet, then write `cells.csv` and `summary.csv` there.

    Args:
        study: A study, or its TOML file.
        out: The folder for the results.
        only: Names of the grids to run, in which `*` stands for any text. The others give what is stored of them.
        workers: Run the cells in so many processes on this machine.
        scheduler: Run them on the Dask cluster at this address.
        threads: The threads of each cell. Sums round differently with their number, so it is the same everywhere.
    """
    folder = Path(out)
    study = study if isinstance(study, Study) else read_study(Path(study))
    chosen = _chosen([grid.name for grid in study.grid], [only] if isinstance(only, str) else only)
    require_count("threads", threads)
    on_cluster = check_cluster(workers, scheduler)
    for name in TABLE_FILES:
        check_writable(folder / name, overwrite=(folder / "cells").is_dir())
    jobs = plan(study)
    wanted = [job for job in jobs if job.grid in chosen]
    missing = [job for job in wanted if not job.path(folder).exists()]
    announce(f"{len(wanted):,} cells, of which {len(wanted) - len(missing):,} are done")

    if work := batches(missing):
        finished = (
            run_on_cluster(work, folder, threads, workers, scheduler) if on_cluster else _run(work, folder, threads)
        )
        with closing(finished):
            for job, findings in finished:
                _save(job, findings, folder)
    outcomes = [_read(job, folder) for job in jobs if job.path(folder).exists()]
    if not outcomes:
        raise InputError("No cell could run, because none of the graphs is at hand.")
    write_tables(outcomes, folder)
    return outcomes


def _chosen(names: list[str], patterns: Sequence[str]) -> set[str]:
    chosen = {name for name in names if not patterns or name in patterns}
    for pattern in patterns:
        matches = fnmatch.filter(names, pattern)
        if not matches:
            require_choice("grid", pattern, names)
        chosen.update(matches)
    return chosen


def _run(work: list[list[Job]], folder: Path, threads: int) -> Generator[tuple[Job, Findings]]:
    with using_threads(threads):
        for spec, group in groupby(track(work, "Attacks"), lambda batch: batch[0].source):
            artifacts = ArtifactCache(load_graph(spec), folder)
            for batch in group:
                # Another process may be filling the same folder.
                if left := [job for job in batch if not job.path(folder).exists()]:
                    yield from zip(left, run_batch(left, artifacts), strict=True)


def _save(job: Job, findings: Findings, folder: Path) -> None:
    header = {"format": "gatecrash-cell", "version": CELL_FORMAT, "versions": package_versions()}
    content = header | {"settings": job.settings, "figures": findings[0], "details": findings[1]}
    write_atomically(job.path(folder), json.dumps(content).encode())
    announce(" · ".join(f"{value}" for value in describe(job.grid, job.cell).values() if value != ""))


def _read(job: Job, folder: Path) -> Outcome:
    path = job.path(folder)
    try:
        content = json.loads(path.read_bytes())
        check_format(path, content, "cell", CELL_FORMAT)
        return Outcome(job.grid, job.cell, content["figures"], content["details"])
    except (json.JSONDecodeError, UnicodeError, KeyError) as error:
        raise InputError(f"{path} is damaged. Delete it, and that cell will run again.") from error
