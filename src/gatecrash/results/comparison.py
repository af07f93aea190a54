"""What `harden` found about each candidate: the layout of `hardening.json`."""

from collections.abc import Iterable, Mapping
from typing import Self

from pydantic import model_validator

from gatecrash.results.setting import AboutGraph, Record, ThreatRecord

HARDENING_FORMAT = 3
MODEL_FILE = "model.safetensors"

OWN, ADVERSARIAL, PRUNED = "own", "+coverage", "+pruned"
OWN_CANDIDATES = (OWN, OWN + ADVERSARIAL, OWN + PRUNED)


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


def grouped_by_candidate(sentences: Mapping[str, Iterable[str]]) -> tuple[str, ...]:
    """Each sentence once, after the names of the candidates that it is about."""
    about: dict[str, list[str]] = {}
    for name, said in sentences.items():
        for sentence in said:
            about.setdefault(sentence, []).append(name)
    return tuple(f"{', '.join(names)}: {sentence}" for sentence, names in about.items())
