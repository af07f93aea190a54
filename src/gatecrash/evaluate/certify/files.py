"""A certificate's folder. As in a result's, `certificate.json` comes into place after the files that it names."""

from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Self

from pydantic import model_validator

from gatecrash.core.errors import InputError
from gatecrash.core.runtime.files import (
    check_apart,
    check_writable,
    pack_tensors,
    read_tensors,
    remove_outdated,
    write_together,
)
from gatecrash.core.threat.injection import Injection
from gatecrash.evaluate.audit.record import FileName, Record, Setting
from gatecrash.evaluate.audit.result_files import digest_name, read_record, views_in, with_short_lists
from gatecrash.evaluate.certify.certificate import (
    MOST_NODES,
    Attempt,
    Certificate,
    FakeNodes,
    Share,
    Smoothing,
    VoteCounts,
)
from gatecrash.models.zoo.builtin import BuiltinModel
from gatecrash.models.zoo.storage import load_model, pack_model

CERTIFICATE_FILE = "certificate.json"
PREFIX = "certificate-"
CERTIFICATE_FORMAT = 2
WEIGHTS_FORMAT = 1
STORED = ("smoothing", "targets", "base_accuracy", "mlp_accuracy", "min_accuracy", "doubts", "notes")
DERIVED = ("nodes", "certified_accuracy", "attacked_accuracy", "smoothed_accuracy", "passed")


class AttemptRecord(Record):
    attack: str
    access: str
    nodes: FakeNodes
    accuracy: Share
    changed: int
    broken: int
    file: FileName


class CertificateRecord(Record):
    format: str = "gatecrash-certificate"
    version: int = CERTIFICATE_FORMAT
    nodes: int
    certified_accuracy: float
    attacked_accuracy: float | None
    smoothed_accuracy: float
    base_accuracy: Share | None
    mlp_accuracy: Share | None
    min_accuracy: Share | None
    passed: bool
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...]
    smoothing: Smoothing
    setting: Setting
    model_file: FileName | None
    weights_file: FileName | None
    attempts: tuple[AttemptRecord, ...]
    targets: VoteCounts

    @model_validator(mode="after")
    def _classes_have_names(self) -> Self:
        targets = self.targets
        if max(*targets.predictions, *targets.alone, *targets.labels) >= len(self.setting.graph.class_names):
            raise ValueError("a target has a class that the graph lacks")
        return self

    @model_validator(mode="after")
    def _threat_is_whole(self) -> Self:
        threat = self.setting.threat
        if not (0 < threat.nodes <= MOST_NODES and (threat.max_degree or 0) > 0):
            raise ValueError("its threat lacks a number of fake nodes or a max_degree")
        return self

    @property
    def files(self) -> set[str]:
        return set(filter(None, (self.model_file, self.weights_file, *(each.file for each in self.attempts))))

    def replaced_by(self, newer: Self) -> set[str]:
        """The files to remove. Those of the very model that `newer` certifies may be its only copy, so they stay."""
        is_same = self.setting.model.fingerprint == newer.setting.model.fingerprint
        kept = newer.files | ({self.model_file, self.weights_file} if is_same else set())
        return {name for name in self.files - kept if name.startswith(PREFIX)}


def describe(certificate: Certificate, folder: Path) -> tuple[CertificateRecord, dict[str, bytes]]:
    """The record of a certificate, and the content of each file that the record names."""
    files: dict[str, bytes] = {}

    def file_for(stem: str, content: bytes) -> str:
        files[name := digest_name(PREFIX + stem, content)] = content
        return name

    model, weights = certificate.model, certificate.weights
    record = CertificateRecord(
        **{key: getattr(certificate, key) for key in (*STORED, *DERIVED)},
        setting=certificate.setting.written_in(folder),
        model_file=file_for("model", pack_model(model)) if type(model) is BuiltinModel else None,
        weights_file=file_for("weights", pack_tensors("weights", WEIGHTS_FORMAT, weights, {})) if weights else None,
        attempts=tuple(
            AttemptRecord(**vars(each), file=file_for(f"{each.attack}-{each.nodes}", each.injection.pack()))
            for each in certificate.attempts
        ),
    )
    return record, files


def check_destination(folder: Path, overwrite: bool) -> None:
    for name in (CERTIFICATE_FILE, *views_in("certificate_views")):
        check_writable(folder / name, overwrite)


def save(certificate: Certificate, folder: Path, overwrite: bool) -> None:
    check_destination(folder, overwrite)
    check_apart(folder, certificate.setting.graph.source)
    record, files = describe(certificate, folder)
    files[CERTIFICATE_FILE] = with_short_lists(record.model_dump_json(indent=1).encode())
    files |= {name: view(certificate) for name, view in views_in("certificate_views").items()}
    older: set[str] = set()
    with suppress(InputError):
        older = _read(folder).replaced_by(record)
    write_together({folder / name: content for name, content in files.items()})
    remove_outdated(folder / name for name in older)


def load_certificate(folder: str | PathLike[str]) -> Certificate:
    """Read a folder that `Certificate.save` or `gatecrash certify --out` wrote."""
    folder = Path(folder).parent if Path(folder).name == CERTIFICATE_FILE else Path(folder)
    record = _read(folder)
    return Certificate(
        **{key: getattr(record, key) for key in STORED},
        setting=record.setting.read_from(folder),
        attempts=tuple(
            Attempt(**each.model_dump(exclude={"file"}), injection=Injection.load(folder / each.file))
            for each in record.attempts
        ),
        model=load_model(folder / record.model_file) if record.model_file else None,
        weights=read_tensors(folder / name, "weights", WEIGHTS_FORMAT)[0] if (name := record.weights_file) else None,
    )


def _read(folder: Path) -> CertificateRecord:
    return read_record(folder / CERTIFICATE_FILE, CertificateRecord, "certificate", CERTIFICATE_FORMAT)
