"""The layout of `result.json`."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from gatecrash.results.audit import Convergence, Finding, GateOutcome
from gatecrash.results.setting import FileName, Record, Setting
from gatecrash.results.trust import TrustScores
from gatecrash.results.verdict import Verdict

RESULT_FORMAT = 5

DetailsName = Annotated[str, Field(pattern=r"^details-[0-9a-f]+\.json$")]


class RunRecord(Record):
    attack: str
    access: str
    settings: dict[str, Any]
    engine: str | None
    seconds: float
    queries: int | None
    at_rare_class: bool
    aimed_at: str | None = None
    features: str | None = None
    verdict: Verdict
    file: FileName


class ResultRecord(Record):
    format: str = "gatecrash-result"
    version: int = RESULT_FORMAT
    clean_accuracy: float | None
    robust_accuracy: float | None
    passed: bool
    doubts: tuple[str, ...] = ()
    unfinished: tuple[str, ...] = ()
    gates: tuple[GateOutcome, ...]
    strongest: int
    notes: tuple[str, ...]
    convergence: tuple[Convergence, ...] = ()
    trust: TrustScores | None = None
    setting: Setting
    model_file: FileName | None
    details_file: DetailsName
    clean: Verdict
    without_edges: Verdict | None = None
    findings: tuple[Finding, ...] = Field(min_length=1)
    runs: tuple[RunRecord, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _findings_name_runs(self) -> Self:
        places = (place for each in self.findings for place in (each.run, each.unnoticed or 0))
        if any(place not in range(len(self.runs)) for place in places):
            raise ValueError("a finding names a run that is not there")
        return self

    @property
    def files(self) -> set[str]:
        return {self.details_file, *(run.file for run in self.runs)} | ({self.model_file} if self.model_file else set())
