"""The graph, model, threat and goal that a result is about, as its files record them."""

import platform
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from gatecrash.core.graph.column import Column
from gatecrash.core.graph.graph import Graph, Origin
from gatecrash.core.graph.types import Types
from gatecrash.core.runtime.files import anchored, relative
from gatecrash.core.threat.domains.limits import Bounded, ColumnName, Fixed
from gatecrash.core.threat.goal import Goal
from gatecrash.core.threat.shapes import Ends
from gatecrash.core.threat.threat import Threat
from gatecrash.models.adapter.classifier import Classifier

PACKAGES = ("gatecrash", "torch", "torch-geometric", "numpy", "scipy")
# A bare name, so that a folder from elsewhere cannot point outside itself.
FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*\.safetensors$")]


# Each look-up parses a package's metadata, and every cell of a study asks.
_version = cache(version)


def package_versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: _version(name) for name in PACKAGES}}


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
    types: Types | None = None
    type_counts: tuple[int, ...] = ()
    edge_fields: tuple[str, ...] = ()
    edge_columns: tuple[Column, ...] = ()

    @property
    def source(self) -> str | None:
        return None if self.origin is None else self.origin.source

    def with_source(self, change: Callable[[str, Path], str], folder: Path) -> Self:
        origin = self.origin and replace(self.origin, source=change(self.origin.source, folder))
        return self.model_copy(update={"origin": origin})

    @classmethod
    def of(cls, graph: Graph) -> GraphRecord:
        return cls(
            nodes=graph.num_nodes,
            edges=graph.num_edges,
            features=graph.num_features,
            types=graph.types,
            edge_fields=tuple(graph.edge_values),
            edge_columns=graph.edge_columns,
            type_counts=() if graph.types is None else tuple(np.bincount(graph.node_type).tolist()),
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
    """`graph_free` is the user's word. For `checked_nodes`, the model gave what the user's own system had given."""

    name: str
    fingerprint: str
    threshold: float | None = None
    second_class: int = 1
    source: str | None = None
    graph_free: bool = False
    checked_nodes: int | None = None

    @classmethod
    def of(cls, model: Classifier, **claims: Any) -> ModelRecord:
        return cls(**{key: getattr(model, key) for key in cls.model_fields if key not in claims}, **claims)


class AboutModel(AboutGraph):
    model: ModelRecord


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
    controlled: Literal["targets"] | tuple[int, ...] | None = None
    relations: tuple[tuple[str, Ends], ...] | None = None
    per_type: tuple[tuple[str, int], ...] = ()
    max_received: int | None = None
    edge_fixed: tuple[Fixed, ...] = ()
    edge_bounds: tuple[Bounded, ...] = ()

    def to_threat(self) -> Threat:
        return Threat(**self.model_dump())


class GoalRecord(Record):
    targets: tuple[int, ...]
    to: int | None
    node_type: str | None = None

    def to_goal(self) -> Goal:
        return Goal(self.targets, self.to, node_type=self.node_type)


class Setting(AboutModel):
    """The whole protocol of an audit, with every default filled in.

    `positive_class` is the one that ROC-AUC and PR-AUC are about. `command` is the command line, if there was one.
    `adaptive` says that the audit chose its attacks itself, by that version of the `suite` and with that `effort`.
    """

    threat: ThreatRecord
    goal: GoalRecord
    seed: int
    versions: dict[str, str]
    positive_class: int | None = None
    command: tuple[str, ...] | None = None
    adaptive: bool = False
    suite: int | None = None
    effort: str | None = None
