"""What `certify` found about a `Trusted` model: the layout of its `certificate.json`."""

from typing import Self

from pydantic import model_validator

from gatecrash.core.graph.graph import UNLABELLED
from gatecrash.results.setting import FileName, Record, Setting
from gatecrash.results.trust import TrustScores

PROOF_KIND, PROOF_FORMAT = "trust-certificate", 2


class Proof(Record):
    """`mlp` is the figure that `trust` is about, for a model that ignores the graph. The last four lists have an entry
    for each target."""

    format: str = f"gatecrash-{PROOF_KIND}"
    version: int = PROOF_FORMAT
    certified_accuracy: float
    recall: tuple[float | None, ...]
    mlp: float | None
    min_accuracy: float | None
    passed: bool
    doubts: tuple[str, ...]
    notes: tuple[str, ...]
    trust: TrustScores
    setting: Setting
    model_file: FileName | None = None
    ids: tuple[str, ...]
    labels: tuple[int, ...]
    predictions: tuple[int, ...]
    established: tuple[bool, ...]

    @model_validator(mode="after")
    def _has_every_target(self) -> Self:
        if not len(self.ids) == len(self.labels) == len(self.predictions) == len(self.established):
            raise ValueError("its lists must each have one entry for every target")
        return self

    @property
    def has_labels(self) -> bool:
        return any(label != UNLABELLED for label in self.labels)
