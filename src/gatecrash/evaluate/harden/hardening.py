"""What `harden` found, and its folder: `hardening.json`, the chosen model, and a page."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

from pydantic import model_validator
from torch import nn

from gatecrash.core.errors import InputError
from gatecrash.core.runtime.files import check_apart, check_writable, write_together
from gatecrash.evaluate.audit.record import AboutGraph, Record, ThreatRecord
from gatecrash.evaluate.audit.result_files import read_record, views_in
from gatecrash.models.zoo.storage import load_model, pack_weights

HARDENING_FORMAT = 2
HARDENING_FILE = "hardening.json"
MODEL_FILE = "model.safetensors"


class Figures(Record):
    """A candidate on one split. On unbalanced classes an accuracy is the mean of the classes' recalls.

    `robust` is None where no full audit ran. `attack` is the run that set it, and `rare_recall` holds the rare class's
    clean recall and its lowest.
    """

    clean: float
    robust: float | None = None
    attack: str | None = None
    rare_recall: tuple[float, float] | None = None
    notes: tuple[str, ...] = ()


class Candidate(Record):
    """`eligible` says that it was accurate enough on the validation nodes to be chosen."""

    name: str
    fingerprint: str
    is_builtin: bool
    ignores_graph: bool
    eligible: bool
    training_seconds: float
    inference_seconds: float
    validation: Figures
    test: Figures


class Split(Record):
    targets: int
    threat: ThreatRecord


class Comparison(AboutGraph):
    """The content of `hardening.json`. `reference` names the candidate that `max_clean_drop` is counted from."""

    format: str = "gatecrash-hardening"
    version: int = HARDENING_FORMAT
    chosen: str
    reference: str
    max_clean_drop: float
    rare_class: int | None
    threshold: float | None
    candidates: tuple[Candidate, ...]
    validation: Split
    test: Split
    seed: int
    epochs: int | None
    versions: dict[str, str]
    notes: tuple[str, ...]
    doubts: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _names_are_candidates(self) -> Self:
        if not {self.chosen, self.reference} <= {candidate.name for candidate in self.candidates}:
            raise ValueError("it names a candidate that is not there")
        return self

    def __getitem__(self, name: str) -> Candidate:
        return {candidate.name: candidate for candidate in self.candidates}[name]

    @property
    def ranked(self) -> list[Candidate]:
        """The most robust on the test nodes first."""
        return sorted(self.candidates, key=lambda candidate: -(candidate.test.robust or 0))

    @property
    def best_without_graph(self) -> Candidate | None:
        blind = [candidate for candidate in self.candidates if candidate.ignores_graph]
        return max(blind, key=lambda candidate: candidate.validation.clean, default=None)


@dataclass(frozen=True, eq=False, repr=False)
class Hardening:
    """`model` is the chosen candidate. It is None only if this was read from a folder and the model is a user's."""

    comparison: Comparison
    model: nn.Module | None

    def __repr__(self) -> str:
        return (
            f"Hardening(chosen={self.chosen.name!r}, clean_accuracy={self.clean_accuracy:.4f}, "
            f"robust_accuracy={self.robust_accuracy:.4f})"
        )

    @property
    def chosen(self) -> Candidate:
        return self.comparison[self.comparison.chosen]

    @property
    def doubts(self) -> tuple[str, ...]:
        """Why the figures of the choice, the reference or your own model may mean nothing."""
        return self.comparison.doubts

    @property
    def clean_accuracy(self) -> float:
        return self.chosen.test.clean

    @property
    def robust_accuracy(self) -> float:
        """On the test nodes. An upper bound, since a stronger injection may exist."""
        return self.chosen.test.robust or 0.0

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write `model.safetensors`, `hardening.json` and `hardening.html`."""
        folder = Path(folder)
        if self.model is None:
            raise InputError("The chosen model is one of your own, and was not read with this comparison.")
        check_destination(folder, overwrite)
        check_apart(folder, self.comparison.graph.source)
        files = {
            MODEL_FILE: pack_weights(self.model),
            HARDENING_FILE: self.comparison.written_in(folder).model_dump_json(indent=1).encode(),
        }
        files |= {name: view(self.comparison) for name, view in views_in("hardening_views").items()}
        write_together({folder / name: content for name, content in files.items()})


def check_destination(folder: Path, overwrite: bool) -> None:
    for name in (MODEL_FILE, HARDENING_FILE, *views_in("hardening_views")):
        check_writable(folder / name, overwrite)


def load_hardening(folder: str | PathLike[str]) -> Hardening:
    """Read a folder that `Hardening.save` or `gatecrash harden` wrote."""
    comparison = read_record(Path(folder, HARDENING_FILE), Comparison, "hardening", HARDENING_FORMAT)
    is_builtin = comparison[comparison.chosen].is_builtin
    return Hardening(comparison.read_from(Path(folder)), load_model(Path(folder, MODEL_FILE)) if is_builtin else None)
