"""What `harden` found about each candidate: the layout of `hardening.json`."""

from collections.abc import Iterable, Mapping
from typing import Self

from pydantic import model_validator

from gatecrash.defences.policies import Policy
from gatecrash.results.alarms import Alarms
from gatecrash.results.audit import ColumnUse
from gatecrash.results.price import Offer
from gatecrash.results.setting import AboutGraph, Record, ThreatRecord
from gatecrash.results.size import Costs
from gatecrash.results.trust import TrustScores

HARDENING_FORMAT = 5
MODEL_FILE, TRUSTED_FILE = "model.safetensors", "trusted.safetensors"

OWN, ADVERSARIAL, PRUNED, TRUST = "own", "+coverage", "+pruned", "+trust"


class Figures(Record):
    """A candidate on one split. On unbalanced classes an accuracy is the mean of the classes' recalls.

    `robust` is None where no full audit ran. `attack` is the run that set it, and `rare_recall` holds the rare class's
    clean recall and its lowest. `proven` says that no number of fake nodes changes a prediction.

    `honest` is the clean accuracy of the whole split, whatever the targets, and `alarms` are on it too. `price` is None
    if the level was not reached or not searched for.
    """

    clean: float
    robust: float | None = None
    attack: str | None = None
    rare_recall: tuple[float, float] | None = None
    notes: tuple[str, ...] = ()
    proven: bool = False
    honest: float | None = None
    alarms: Alarms | None = None
    price: Offer | None = None
    columns: tuple[ColumnUse, ...] = ()
    trust: TrustScores | None = None

    @property
    def overall(self) -> float:
        return self.clean if self.honest is None else self.honest

    @property
    def false_positives(self) -> float:
        return 0.0 if self.alarms is None else self.alarms.false_positives


class Candidate(Record):
    """`eligible` says that it cost the honest validation nodes little enough to be chosen.

    With a `policy`, its figures hold only while the service enforces that.
    """

    name: str
    fingerprint: str
    is_builtin: bool
    ignores_graph: bool
    eligible: bool
    training_seconds: float
    inference_seconds: float
    validation: Figures
    test: Figures
    policy: Policy | None = None


class Split(Record):
    targets: int
    threat: ThreatRecord


class Defences(AboutGraph):
    """The content of `hardening.json`. `reference` names the candidate that `max_clean_drop` is counted from.

    `of_class` is the targets' only class, if they have one. Prices are those of bringing the goal's figure, or the
    recall of `priced_class`, under `below`.
    """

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
    of_class: int | None = None
    to: int | None = None
    priced_class: int | None = None
    below: float | None = None
    costs: Costs | None = None
    inductive: bool = False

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
    def incumbent(self) -> Candidate:
        """The user's model, or else the reference."""
        return next((each for each in self.candidates if each.name == OWN), self[self.reference])

    @property
    def best_trusted(self) -> Candidate | None:
        """Of those that use the graph and are proven immune, the most accurate on the validation nodes."""
        proven = [candidate for candidate in self.candidates if candidate.test.proven and not candidate.ignores_graph]
        return max(proven, key=lambda candidate: candidate.validation.overall, default=None)

    @property
    def best_without_graph(self) -> Candidate | None:
        blind = [candidate for candidate in self.candidates if candidate.ignores_graph]
        return max(blind, key=lambda candidate: candidate.validation.overall, default=None)


def grouped_by_candidate(sentences: Mapping[str, Iterable[str]]) -> tuple[str, ...]:
    """Each sentence once, after the names of the candidates that it is about."""
    about: dict[str, list[str]] = {}
    for name, said in sentences.items():
        for sentence in said:
            about.setdefault(sentence, []).append(name)
    return tuple(f"{', '.join(names)}: {sentence}" for sentence, names in about.items())
