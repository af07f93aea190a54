"""An audit's result, and its folder: `result.json`, the files that it names, and views of it for people."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gatecrash.core.errors import InputError
from gatecrash.core.threat.injection import Injection
from gatecrash.evaluate.audit.record import RESULT_FORMAT, ResultRecord, RunRecord
from gatecrash.evaluate.folder import DigestNamed, FolderKind, index_json, read_record
from gatecrash.models.zoo.storage import load_model, pack_model
from gatecrash.report.views import VIEW_FILES, views
from gatecrash.results.audit import AuditFigures
from gatecrash.results.details import Details
from gatecrash.results.run import Run

RESULT_FILE = "result.json"
RESULT_FOLDER = FolderKind(RESULT_FILE, VIEW_FILES)


@dataclass(frozen=True, eq=False, repr=False)
class Result(AuditFigures):
    """What an audit found: every attack's injection and verdict in `runs`, and the strongest run's figures."""

    def __repr__(self) -> str:
        figures = f"clean_accuracy={self.clean_accuracy:.4f}, robust_accuracy={self.robust_accuracy:.4f}"
        return f"Result({f'doubts={self.doubts!r}, ' if self.doubts else ''}{figures})"

    def to_dict(self) -> dict[str, Any]:
        """The content of `result.json`."""
        return describe(self, Path())[0].model_dump(mode="json")

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False, hide_ids: bool = False) -> None:
        """Write `result.json`, `report.html`, the CSV exports, every injection and a built-in model.

        With `hide_ids` the page names no node and no file of yours. The other files still do.
        """
        folder = Path(folder)
        record, data = describe(self, folder)
        files = data | {RESULT_FILE: index_json(record)} | views(replace(self, setting=record.setting), hide_ids)
        RESULT_FOLDER.write(folder, files, self.setting.graph, overwrite, lambda: _read_record(folder).files)


def describe(result: Result, folder: Path) -> tuple[ResultRecord, dict[str, bytes]]:
    """The record of a result, and the content of each file that the record names."""
    files = DigestNamed()
    runs = tuple(
        RunRecord(
            **{key: value for key, value in vars(run).items() if key != "injection"},
            file=files.add(f"{run.access}-{run.attack}", run.injection.pack()),
        )
        for run in result.runs
    )
    record = ResultRecord(
        clean_accuracy=result.clean.accuracy,
        robust_accuracy=result.strongest.verdict.accuracy,
        passed=result.passed,
        doubts=result.doubts,
        unfinished=result.unfinished,
        gates=result.gates,
        strongest=result.runs.index(result.strongest),
        notes=result.notes,
        convergence=result.convergence,
        trust=result.trust,
        setting=result.setting.written_in(folder),
        model_file=None if result.victim is None else files.add("model", pack_model(result.victim)),
        details_file=files.add("details", result.details.model_dump_json().encode(), "json"),
        clean=result.clean,
        without_edges=result.without_edges,
        findings=result.findings,
        runs=runs,
    )
    return record, files


def load_result(folder: str | PathLike[str]) -> Result:
    """Read a folder that `Result.save` or `gatecrash audit --out` wrote."""
    folder = Path(folder)
    if folder.name == RESULT_FILE:
        folder = folder.parent
    record = _read_record(folder)
    runs = tuple(
        Run(**{key: value for key, value in run if key != "file"}, injection=Injection.load(folder / run.file))
        for run in record.runs
    )
    victim = load_model(folder / record.model_file) if record.model_file else None
    details = _read_details(folder / record.details_file)
    found = record.findings, details, record.gates, record.notes
    said = record.convergence, record.doubts, record.trust, record.without_edges
    setting = record.setting.read_from(folder)
    return Result(setting, record.clean, runs, *found, victim, *said, unfinished=record.unfinished)


def _read_details(path: Path) -> Details:
    try:
        return Details.model_validate_json(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {error.errors()[0]['msg']}.") from error


def _read_record(folder: Path) -> ResultRecord:
    return read_record(folder / RESULT_FILE, ResultRecord, "result", RESULT_FORMAT)
