"""One graph of a study, and the files of what was trained on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from gatecrash.attacks.access.problem import public_labels
from gatecrash.core.errors import InputError
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.core.graph.graph import Graph
from gatecrash.defences.training import train
from gatecrash.evaluate.flip.poison import Fit
from gatecrash.metrics.detectability import Detector
from gatecrash.models.training.fitting import Recipe
from gatecrash.models.zoo.builtin import Architecture, BuiltinModel
from gatecrash.models.zoo.storage import load_model, save_model
from gatecrash.studies.keys import digest, graph_key, spec_key
from gatecrash.studies.spec import Cell, ModelSpec

Role = Literal["victim", "surrogate"]


@dataclass(frozen=True)
class Part:
    """A file that cells share, so that it is made once. `make(artifacts, path)` reads no parts but those in `needs`."""

    file: str
    make: Callable[[ArtifactCache, Path], None]
    needs: tuple[Part, ...] = ()


@dataclass(frozen=True, eq=False)
class ArtifactCache:
    graph: Graph
    folder: Path

    @cached_property
    def key(self) -> list[str]:
        return graph_key(self.graph)

    @cached_property
    def detector(self) -> Detector:
        return Detector(self.graph)

    def path(self, part: Part) -> Path:
        """Where the part lies, after making it if it is missing."""
        path = self.folder / part.file
        if not path.exists():
            part.make(self, path)
        return path

    def model(self, spec: ModelSpec, seed: int, role: Role = "victim") -> BuiltinModel:
        return load_model(self.path(model_part(self.key, spec, seed, role)))


def model_part(graph: list[str], spec: ModelSpec, seed: int, role: Role = "victim") -> Part:
    name = digest([graph, spec_key(spec), seed, role])
    return Part(f"models/{name}.safetensors", partial(_store_model, spec, seed, role))


def model_parts(cell: Cell, graph: list[str]) -> list[Part]:
    victims = [model_part(graph, spec, cell.seed) for spec in (cell.model, cell.judged_on) if spec]
    return victims + ([model_part(graph, cell.surrogate, cell.seed, "surrogate")] if cell.surrogate else [])


def fit_of(spec: ModelSpec, graph: Graph) -> Fit:
    return lambda data, seed: train_model(spec, replace(as_graph(data), prescaled=graph.prescaled), seed)


def check_model(spec: ModelSpec, graph: Graph) -> None:
    Architecture(spec.kind, graph.num_features, graph.num_classes, spec.hidden, spec.layers)
    Recipe(spec.epochs)
    if spec.recipe == "kipf" and spec.kind != "gcn":
        raise InputError(f"The recipe kipf is for a gcn, not a {spec.kind}.")


def train_model(spec: ModelSpec, graph: Graph, seed: int, role: Role = "victim") -> BuiltinModel:
    if role == "surrogate":
        graph = graph.with_labels_of(public_labels(graph, graph.test))
    return train(graph=graph, seed=seed, role=role, device="cpu", **spec.model_dump())


def _store_model(spec: ModelSpec, seed: int, role: Role, artifacts: ArtifactCache, path: Path) -> None:
    save_model(train_model(spec, artifacts.graph, seed, role), path, overwrite=True)
