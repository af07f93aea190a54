"""A certificate, and its folder: `certificate.json`, the files that it names, and views of it for people."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pydantic import NonNegativeInt, model_validator

from gatecrash.core.runtime.files import (
    pack_tensors,
    read_tensors,
)
from gatecrash.core.threat.injection import Injection
from gatecrash.evaluate.folder import DigestNamed, FolderKind, index_json, read_record
from gatecrash.models.zoo.builtin import BuiltinModel
from gatecrash.models.zoo.storage import load_model, pack_model
from gatecrash.report.certificate_views import VIEW_FILES, views
from gatecrash.results.certificate import (
    MOST_NODES,
    Attempt,
    CertificateFigures,
    FakeNodes,
    Share,
    Smoothing,
    VoteCounts,
)
from gatecrash.results.setting import FileName, Record, Setting

CERTIFICATE_FILE = "certificate.json"
CERTIFICATE_FOLDER = FolderKind(CERTIFICATE_FILE, VIEW_FILES)
PREFIX = "certificate-"
CERTIFICATE_FORMAT = 4
WEIGHTS_FORMAT = 1
STORED = (
    "smoothing",
    "targets",
    "base_accuracy",
    "mlp_accuracy",
    "min_accuracy",
    "doubts",
    "notes",
    "rare_class",
    "mlp_recall",
)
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
    rare_class: NonNegativeInt | None = None
    mlp_recall: tuple[Share | None, ...] | None = None

    @model_validator(mode="after")
    def _classes_have_names(self) -> Self:
        targets = self.targets
        if max(*targets.predictions, *targets.alone, *targets.labels, self.rare_class or 0) >= len(
            self.setting.graph.class_names
        ):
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


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(CertificateFigures):
    """What `certify` found: how many fake nodes cannot change each target's smoothed prediction."""

    def __repr__(self) -> str:
        return (
            f"Certificate(nodes={self.nodes}, certified_accuracy={self.certified_accuracy:.3f}, "
            f"smoothed_accuracy={self.smoothed_accuracy:.3f})"
        )

    def to_dict(self) -> dict[str, Any]:
        """What `certificate.json` holds."""
        return describe(self, Path())[0].model_dump(mode="json")

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write `certificate.json`, the page, the CSV file, the injections and the model."""
        folder = Path(folder)
        record, data = describe(self, folder)
        files = data | {CERTIFICATE_FILE: index_json(record)} | views(self)
        CERTIFICATE_FOLDER.write(
            folder, files, self.setting.graph, overwrite, lambda: _read(folder).replaced_by(record)
        )

    @classmethod
    def load(cls, folder: Path) -> Certificate:
        record = _read(folder)
        return cls(
            **{key: getattr(record, key) for key in STORED},
            setting=record.setting.read_from(folder),
            attempts=tuple(
                Attempt(**each.model_dump(exclude={"file"}), injection=Injection.load(folder / each.file))
                for each in record.attempts
            ),
            model=load_model(folder / record.model_file) if record.model_file else None,
            weights=read_tensors(folder / name, "weights", WEIGHTS_FORMAT)[0]
            if (name := record.weights_file)
            else None,
        )


def describe(certificate: Certificate, folder: Path) -> tuple[CertificateRecord, dict[str, bytes]]:
    """The record of a certificate, and the content of each file that the record names."""
    files = DigestNamed()

    def file_for(stem: str, content: bytes) -> str:
        return files.add(PREFIX + stem, content)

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


def _read(folder: Path) -> CertificateRecord:
    return read_record(folder / CERTIFICATE_FILE, CertificateRecord, "certificate", CERTIFICATE_FORMAT)
