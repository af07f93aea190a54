"""Full-batch training of the built-in models."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch_geometric.data import Data

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError, require_count
from gatecrash.core.graph import Graph, as_graph
from gatecrash.core.progress import track
from gatecrash.core.seeds import stream, torch_seeded
from gatecrash.models.balance import class_weights
from gatecrash.models.builtin import Architecture, BuiltinModel
from gatecrash.models.fixed_graph import FixedGraphForward
from gatecrash.models.scaling import column_scaling
from gatecrash.models.schema import Schema


@dataclass(frozen=True)
class Recipe:
    """Adam on cross-entropy, with weight decay."""

    epochs: int = 200
    learning_rate: float = 0.01
    weight_decay: float = 5e-4

    def __post_init__(self) -> None:
        require_count("epochs", self.epochs)


def train(
    kind: str,
    graph: Graph | Data,
    seed: int = 0,
    *,
    hidden: int = Architecture.hidden,
    layers: int = Architecture.layers,
    epochs: int = Recipe.epochs,
) -> BuiltinModel:
    """Train `gcn`, `gat` or `sage` on the training nodes, and keep the best epoch on the validation nodes."""
    graph = as_graph(graph)
    nodes = training_nodes(graph)
    architecture = Architecture(kind, graph.num_features, graph.num_classes, hidden, layers)
    return fit(architecture, graph, nodes, graph.labelled(graph.val), Recipe(epochs), stream(seed, "victim"))


def training_nodes(graph: Graph) -> Ints:
    nodes = graph.labelled(graph.train)
    if not len(nodes):
        raise InputError("The graph has no labelled training nodes. Give it `y` and a `train_mask`.")
    return nodes


def fit(
    architecture: Architecture, graph: Graph, nodes: Ints, validation: Ints, recipe: Recipe, rng: np.random.Generator
) -> BuiltinModel:
    """Learn the labels of `nodes`. With no validation nodes, the last epoch is kept.

    On unbalanced classes, each class counts the same in the loss and in the validation score.
    """
    model, forward = untrained(architecture, graph, rng)
    weights = class_weights(graph.y[nodes], architecture.classes)
    weights = None if weights is None else weights.to(graph.x.dtype)
    optimiser = torch.optim.Adam(model.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True)
    best_accuracy, best_weights = -1.0, None
    for _ in track(range(recipe.epochs), f"Training {architecture.kind}"):
        with torch.enable_grad():
            cross_entropy(forward(model, dropout_rng=rng)[nodes], graph.y[nodes], weights).backward()
        optimiser.step()
        optimiser.zero_grad()
        if len(validation):
            with torch.no_grad():
                accuracy = _accuracy(forward(model)[validation], graph.y[validation], balanced=weights is not None)
            if accuracy >= best_accuracy:
                best_accuracy, best_weights = accuracy, copy.deepcopy(model.state_dict())
    if best_weights is not None:
        model.load_state_dict(best_weights)
    return model.eval()


def untrained(
    architecture: Architecture, graph: Graph, rng: np.random.Generator
) -> tuple[BuiltinModel, FixedGraphForward]:
    """A new model that standardises the graph's columns if they need it, and its fast forward pass."""
    scaling = None if graph.prescaled else column_scaling(graph.x)
    with torch_seeded(rng):
        model = BuiltinModel(replace(architecture, standardised=scaling is not None)).to(graph.x.dtype)
    model.schema = Schema.of(graph)
    if scaling is not None:
        model.centre, model.scale = scaling
    return model, FixedGraphForward(graph, model.standardise(graph.x))


def _accuracy(scores: Tensor, labels: Tensor, balanced: bool) -> float:
    correct = (scores.argmax(1) == labels).float()
    return float((correct / labels.bincount()[labels]).sum() / len(labels.unique()) if balanced else correct.mean())
