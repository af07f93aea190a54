"""The layout of `result.json`."""

import platform
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from gatecrash.core.graph.graph import Column, Graph, Origin
from gatecrash.core.runtime.files import anchored, relative
from gatecrash.core.threat.domains.limits import Bounded, ColumnName, Fixed
from gatecrash.core.threat.goal import Goal
from gatecrash.core.threat.threat import Threat
from gatecrash.evaluate.audit.gates import GateOutcome
from gatecrash.evaluate.judge import Judge, Verdict
from gatecrash.metrics.detectability import Detectability
from gatecrash.models.adapter.classifier import Classifier

RESULT_FORMAT = 2
PACKAGES = ("gatecrash", "torch", "torch-geometric", "numpy", "scipy")

# A bare name, so that a result from elsewhere cannot point outside its own folder.
FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*\.safetensors$")]
DetailsName = Annotated[str, Field(pattern=r"^details-[0-9a-f]+\.json$")]


def package_versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class GraphRecord(Record):
    name: str
    nodes: int
    edges: int
    features: int
    class_names: tuple[str, ...]
    fingerprint: str
    columns: tuple[Column, ...] = ()
    origin: Origin | None = None
    notes: tuple[str, ...] = ()

    @property
    def source(self) -> str | None:
        return None if self.origin is None else self.origin.source

    def with_source(self, change: Callable[[str, Path], str], folder: Path) -> Self:
        origin = self.origin and replace(self.origin, source=change(self.origin.source, folder))
        return self.model_copy(update={"origin": origin})

    @classmethod
    def of(cls, graph: Graph) -> "GraphRecord":
        return cls(
            nodes=graph.num_nodes,
            edges=graph.num_edges,
            features=graph.num_features,
            **{
                key: getattr(graph, key) for key in ("name", "class_names", "fingerprint", "columns", "origin", "notes")
            },
        )


class AboutGraph(Record):
    """In memory the graph's source is an absolute path. In a file it starts from that file's folder."""

    graph: GraphRecord

    def written_in(self, folder: Path) -> Self:
        return self.model_copy(update={"graph": self.graph.with_source(relative, folder)})

    def read_from(self, folder: Path) -> Self:
        return self.model_copy(update={"graph": self.graph.with_source(anchored, folder)})


class ModelRecord(Record):
    name: str
    fingerprint: str
    threshold: float | None = None
    second_class: int = 1

    @classmethod
    def of(cls, model: Classifier) -> "ModelRecord":
        return cls(**{key: getattr(model, key) for key in cls.model_fields})


class ThreatRecord(Record):
    nodes: int
    edges: int
    max_degree: int | None
    features: str
    linkable: tuple[int, ...] | None
    directed: bool | None
    link_targets: bool = True
    fixed: tuple[Fixed, ...] = ()
    bounds: tuple[Bounded, ...] = ()
    fake_edge: float | tuple[float, ...] | None = None
    stealth: bool = False
    static: tuple[ColumnName, ...] = ()

    def to_threat(self) -> Threat:
        return Threat(**self.model_dump())


class GoalRecord(Record):
    targets: tuple[int, ...]
    to: int | None

    def to_goal(self) -> Goal:
        return Goal(self.targets, self.to)


class Setting(AboutGraph):
    """The whole protocol of an audit, with every default filled in.

    `positive_class` is the one that ROC-AUC and PR-AUC are about. `command` is the command line, if there was one.
    `adaptive` says that the audit chose its attacks itself, by that version of the `suite` and with that `effort`.
    """

    model: ModelRecord
    threat: ThreatRecord
    goal: GoalRecord
    seed: int
    versions: dict[str, str]
    positive_class: int | None = None
    command: tuple[str, ...] | None = None
    adaptive: bool = False
    suite: int | None = None
    effort: str | None = None

    @classmethod
    def of(cls, judge: Judge, seed: int, command: tuple[str, ...] | None = None, adaptive: bool = False) -> "Setting":
        model, graph, budget, aim = judge.model, judge.graph, judge.budget, judge.aim
        return cls(
            graph=GraphRecord.of(graph),
            model=ModelRecord.of(model),
            threat=ThreatRecord(**vars(budget.threat)),
            goal=GoalRecord(targets=tuple(aim.targets.tolist()), to=aim.to),
            seed=int(seed),
            versions=package_versions(),
            positive_class=judge.positive_class,
            command=command,
            adaptive=adaptive,
        )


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


class CurvePoint(Record):
    """The worst figures that were reached with at most so many fake nodes and edges."""

    nodes: int
    edges: int
    accuracy: float | None
    success: float
    recall: tuple[float | None, ...]


class Finding(Record):
    """A closer look at the run that did most for the goal or, with `of_class`, most against the rare class."""

    of_class: int | None
    run: int
    curve: tuple[CurvePoint, ...]
    detectability: Detectability


class Convergence(Record):
    """How the suite's search went for the goal or, with `aimed_at`, for the rare class or a gate.

    `restarts` has the share of those targets that each independent restart left, and `disagreement` is the range of
    the lowest three. `last_gain` is the share that the last climb still won.
    `gradients` is what the check of the model's gradients found.
    """

    COMPARED: ClassVar[int] = 3

    aimed_at: str | None
    gradients: str | None
    restarts: tuple[float, ...]
    disagreement: float
    last_gain: float
    settled: bool


class ResultRecord(Record):
    format: str = "gatecrash-result"
    version: int = RESULT_FORMAT
    clean_accuracy: float | None
    robust_accuracy: float | None
    passed: bool
    doubts: tuple[str, ...] = ()
    gates: tuple[GateOutcome, ...]
    strongest: int
    notes: tuple[str, ...]
    convergence: tuple[Convergence, ...] = ()
    setting: Setting
    model_file: FileName | None
    details_file: DetailsName
    clean: Verdict
    findings: tuple[Finding, ...] = Field(min_length=1)
    runs: tuple[RunRecord, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _findings_name_runs(self) -> Self:
        if any(finding.run not in range(len(self.runs)) for finding in self.findings):
            raise ValueError("a finding names a run that is not there")
        return self

    @property
    def files(self) -> set[str]:
        return {self.details_file, *(run.file for run in self.runs)} | ({self.model_file} if self.model_file else set())
