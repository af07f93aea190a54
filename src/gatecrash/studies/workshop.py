"""The graphs, models and policies of a study, each made once."""

import hashlib
import json
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from torch import nn

from gatecrash.core.errors import InputError
from gatecrash.core.graph import SPLITS, Graph, as_graph
from gatecrash.data.named import load
from gatecrash.defences.training import train
from gatecrash.evaluate.poison import Fit
from gatecrash.models.builtin import Architecture
from gatecrash.models.training import Recipe
from gatecrash.studies.spec import GraphSpec, ModelSpec

MODELS_KEPT = 8


class Workshop:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.graph = lru_cache(1)(_load)
        self.model = lru_cache(MODELS_KEPT)(lambda graph, model, seed: train_model(model, self.graph(graph), seed))


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


def graph_key(graph: Graph) -> list[str]:
    return [graph.fingerprint, digest([getattr(graph, split).tolist() for split in SPLITS])]


def fit_of(spec: ModelSpec) -> Fit:
    return lambda data, seed: train_model(spec, as_graph(data), seed)


def check_model(spec: ModelSpec, graph: Graph) -> None:
    Architecture(spec.kind, graph.num_features, graph.num_classes, spec.hidden, spec.layers)
    Recipe(spec.epochs)
    if spec.recipe == "kipf" and spec.kind != "gcn":
        raise InputError(f"The recipe kipf is for a gcn, not a {spec.kind}.")


def train_model(spec: ModelSpec, graph: Graph, seed: int) -> nn.Module:
    return train(spec.kind, graph, seed, hidden=spec.hidden, layers=spec.layers, epochs=spec.epochs, recipe=spec.recipe)


def _load(spec: GraphSpec) -> Graph:
    graph = load(spec.source, id=spec.id, label=spec.label, ignore=spec.ignore, directed=spec.directed)
    if not spec.normalise:
        return graph
    sums = graph.x.abs().sum(1, keepdim=True)
    return replace(graph, x=graph.x / sums.masked_fill(sums == 0, 1), origin=None)
