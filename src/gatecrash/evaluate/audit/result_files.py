"""A result's folder: `result.json`, the files that it names, and views of it for people.

A named file's name holds a digest of its content, and `result.json` comes into place after those. So a save that
is cut short, even over an older result, leaves the folder with one whole result or none.
"""

import hashlib
import json
import pkgutil
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from gatecrash.core.errors import InputError, first_line
from gatecrash.core.runtime.files import check_apart, check_format, check_writable, remove_outdated, write_together
from gatecrash.core.threat.injection import Injection
from gatecrash.evaluate.audit.details import Details
from gatecrash.evaluate.audit.record import RESULT_FORMAT, ResultRecord, RunRecord
from gatecrash.evaluate.audit.result import Result
from gatecrash.evaluate.audit.run import Run
from gatecrash.models.zoo.storage import load_model, pack_model

RESULT_FILE = "result.json"

Layout = TypeVar("Layout", bound=BaseModel)


def views_in(module: str) -> dict[str, Callable[..., Any]]:
    """The files for people, by name. They are drawn in `report`, which lies above this layer."""
    return pkgutil.resolve_name(f"gatecrash.report.{module}:VIEWS")


def describe(result: Result, folder: Path) -> tuple[ResultRecord, dict[str, bytes]]:
    """The record of a result, and the content of each file that the record names."""
    files: dict[str, bytes] = {}

    def file_for(stem: str, content: bytes, suffix: str = "safetensors") -> str:
        files[name := digest_name(stem, content, suffix)] = content
        return name

    runs = tuple(
        RunRecord(
            **{key: value for key, value in vars(run).items() if key != "injection"},
            file=file_for(f"{run.access}-{run.attack}", run.injection.pack()),
        )
        for run in result.runs
    )
    record = ResultRecord(
        clean_accuracy=result.clean.accuracy,
        robust_accuracy=result.strongest.verdict.accuracy,
        passed=result.passed,
        doubts=result.doubts,
        gates=result.gates,
        strongest=result.runs.index(result.strongest),
        notes=result.notes,
        convergence=result.convergence,
        setting=result.setting.written_in(folder),
        model_file=None if result.victim is None else file_for("model", pack_model(result.victim)),
        details_file=file_for("details", result.details.model_dump_json().encode(), "json"),
        clean=result.clean,
        findings=result.findings,
        runs=runs,
    )
    return record, files


def check_destination(folder: Path, overwrite: bool) -> None:
    for name in (RESULT_FILE, *views_in("views")):
        check_writable(folder / name, overwrite)


def save(result: Result, folder: Path, overwrite: bool, hide_ids: bool) -> None:
    check_destination(folder, overwrite)
    check_apart(folder, result.setting.graph.source)
    record, files = describe(result, folder)
    files[RESULT_FILE] = with_short_lists(record.model_dump_json(indent=1).encode())
    shown, views = replace(result, setting=record.setting), views_in("views")
    files |= {name: content for name, view in views.items() if (content := view(shown, hide_ids)) is not None}
    older: set[str] = set()
    with suppress(InputError):
        older = _read_record(folder).files | set(views)
    write_together({folder / name: content for name, content in files.items()})
    remove_outdated(folder / name for name in older - set(files))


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
    return Result(
        record.setting.read_from(folder), record.clean, runs, *found, victim, record.convergence, record.doubts
    )


def with_short_lists(indented: bytes) -> bytes:
    """Each list of whole numbers on one line, since a line for every target would bury the rest."""
    return re.sub(rb"\[\n[\s\d,]+\]", lambda numbers: numbers[0].translate(None, b" \n"), indented)


def _read_details(path: Path) -> Details:
    try:
        return Details.model_validate_json(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {error.errors()[0]['msg']}.") from error


def digest_name(stem: str, content: bytes, suffix: str = "safetensors") -> str:
    return f"{re.sub('[^A-Za-z0-9-]+', '-', stem)[:80]}-{hashlib.sha256(content).hexdigest()[:8]}.{suffix}"


def _read_record(folder: Path) -> ResultRecord:
    return read_record(folder / RESULT_FILE, ResultRecord, "result", RESULT_FORMAT)


def read_record(path: Path, layout: type[Layout], kind: str, version: int) -> Layout:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else first_line(error)
        raise InputError(f"Cannot read {path}: {why}.") from error
    check_format(path, content, kind, version)
    try:
        return layout.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            f"{path} is damaged at {'.'.join(map(str, fault['loc'])) or 'the top'}: {fault['msg']}."
        ) from error
