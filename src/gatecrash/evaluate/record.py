"""The layout of `result.json`."""

import platform
from importlib.metadata import version
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from gatecrash.core.goal import Aim, Goal
from gatecrash.core.graph import Graph
from gatecrash.core.threat import Budget, Threat
from gatecrash.evaluate.judge import Verdict
from gatecrash.models.classifier import Classifier

RESULT_FORMAT = 1
PACKAGES = ("gatecrash", "torch", "torch-geometric", "numpy", "scipy")

# A bare name, so that a result from elsewhere cannot point outside its own folder.
FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*\.safetensors$")]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class GraphRecord(_Record):
    name: str
    nodes: int
    edges: int
    features: int
    class_names: tuple[str, ...]
    fingerprint: str


class ModelRecord(_Record):
    name: str
    fingerprint: str


class ThreatRecord(_Record):
    nodes: int
    edges: int
    max_degree: int | None
    features: str
    linkable: tuple[int, ...] | None
    directed: bool

    def to_threat(self) -> Threat:
        return Threat(**self.model_dump())


class GoalRecord(_Record):
    targets: tuple[int, ...]
    to: int | None

    def to_goal(self) -> Goal:
        return Goal(self.targets, self.to)


class Setting(_Record):
    """The whole protocol of an audit, with every default filled in."""

    graph: GraphRecord
    model: ModelRecord
    threat: ThreatRecord
    goal: GoalRecord
    seed: int
    versions: dict[str, str]

    @classmethod
    def of(cls, model: Classifier, graph: Graph, budget: Budget, aim: Aim, seed: int) -> "Setting":
        return cls(
            graph=GraphRecord(
                name=graph.name,
                nodes=graph.num_nodes,
                edges=graph.num_edges,
                features=graph.num_features,
                class_names=graph.class_names,
                fingerprint=graph.fingerprint,
            ),
            model=ModelRecord(name=model.name, fingerprint=model.fingerprint),
            threat=ThreatRecord(**vars(budget.threat)),
            goal=GoalRecord(targets=tuple(aim.targets.tolist()), to=aim.to),
            seed=int(seed),
            versions={"python": platform.python_version(), **{name: version(name) for name in PACKAGES}},
        )


class RunRecord(_Record):
    attack: str
    access: str
    settings: dict[str, Any]
    engine: str | None
    seconds: float
    verdict: Verdict
    file: FileName


class ResultRecord(_Record):
    format: str = "gatecrash-result"
    version: int = RESULT_FORMAT
    clean_accuracy: float
    robust_accuracy: float
    strongest: int
    notes: tuple[str, ...]
    setting: Setting
    model_file: FileName | None
    clean: Verdict
    runs: tuple[RunRecord, ...] = Field(min_length=1)

    @property
    def files(self) -> set[str]:
        return {run.file for run in self.runs} | ({self.model_file} if self.model_file else set())
