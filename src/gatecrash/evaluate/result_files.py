"""A result's folder: `result.json`, and the tensor files that it names.

A tensor file's name holds a digest of its content, and `result.json` is written last. So a save that is cut
short, even over an older result, leaves the folder with one whole result or none.
"""

import hashlib
import json
import re
from contextlib import suppress
from os import PathLike
from pathlib import Path

from pydantic import ValidationError

from gatecrash.core.errors import InputError, first_line
from gatecrash.core.files import check_format, check_writable, write_atomically
from gatecrash.core.injection import Injection
from gatecrash.evaluate.record import RESULT_FORMAT, ResultRecord, RunRecord
from gatecrash.evaluate.result import Result, Run
from gatecrash.models.storage import load_model, pack_model

RESULT_FILE = "result.json"


def describe(result: Result) -> tuple[ResultRecord, dict[str, bytes]]:
    """The record of a result, and the content of each file that the record names."""
    files: dict[str, bytes] = {}

    def file_for(stem: str, content: bytes) -> str:
        name = f"{re.sub('[^A-Za-z0-9-]+', '-', stem)[:80]}-{_digest(content)}.safetensors"
        files[name] = content
        return name

    runs = tuple(
        RunRecord(
            **{key: value for key, value in vars(run).items() if key != "injection"},
            file=file_for(f"{run.access}-{run.attack}", run.injection.pack()),
        )
        for run in result.runs
    )
    record = ResultRecord(
        clean_accuracy=result.clean_accuracy,
        robust_accuracy=result.robust_accuracy,
        strongest=result.runs.index(result.strongest),
        notes=result.notes,
        setting=result.setting,
        model_file=None if result.victim is None else file_for("model", pack_model(result.victim)),
        clean=result.clean,
        runs=runs,
    )
    return record, files


def check_destination(folder: Path, overwrite: bool) -> None:
    check_writable(folder / RESULT_FILE, overwrite)


def save(result: Result, folder: Path, overwrite: bool) -> None:
    check_destination(folder, overwrite)
    record, files = describe(result)
    outdated: set[str] = set()
    with suppress(InputError):
        outdated = _read_record(folder).files - record.files
    for name, content in files.items():
        write_atomically(folder / name, content)
    write_atomically(folder / RESULT_FILE, record.model_dump_json(indent=1).encode())
    for name in outdated:
        (folder / name).unlink(missing_ok=True)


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
    return Result(record.setting, record.clean, runs, record.notes, victim)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]


def _read_record(folder: Path) -> ResultRecord:
    path = folder / RESULT_FILE
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else first_line(error)
        raise InputError(f"Cannot read {path}: {why}.") from error
    check_format(path, content, "result", RESULT_FORMAT)
    try:
        return ResultRecord.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path} is damaged at {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from error
