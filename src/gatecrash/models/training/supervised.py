"""Trains a new built-in model on labels."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import current_device
from gatecrash.core.runtime.seeds import stream, torch_seeded
from gatecrash.models.training.balance import class_weights
from gatecrash.models.training.batches import Adversary, Batches, Examples, is_large
from gatecrash.models.training.fitting import Recipe, fit
from gatecrash.models.training.scaling import column_scaling
from gatecrash.models.training.stopping import KeepBest
from gatecrash.models.zoo.builtin import TYPED, Architecture, BuiltinModel, type_counts
from gatecrash.models.zoo.schema import Schema

COSTLY_VALIDATIONS = 10
THIN_DECAY = 0.1
VALUES_FOR_SCALING = 2**23
UNREAD_SCALE = 1e30


def fit_builtin(
    architecture: Architecture,
    training: Examples,
    validation: Examples | None,
    recipe: Recipe,
    rng: np.random.Generator,
    adversary: Adversary | None = None,
) -> BuiltinModel:
    """Learn the examples' labels, and keep the best epoch on the validation nodes or, without any, the last.

    On unbalanced classes, each class counts the same in the loss and in the validation score. An adversary attacks
    both sets of nodes.
    """
    model = untrained(architecture, training.graph, rng)
    weights = class_weights(training.graph.y[training.nodes], architecture.classes)
    batches = Batches(model, training, weights, adversary, recipe.every_row and adversary is None)
    held_out = None if validation is None else Batches(model, validation, weights, adversary)
    every = recipe.validate_every
    if held_out is not None and (held_out.is_sampled or adversary is not None):
        every = max(every, math.ceil(recipe.epochs / COSTLY_VALIDATIONS))
    if batches.is_thin:
        recipe = replace(recipe, weight_decay=THIN_DECAY * recipe.weight_decay)
    if batches.is_sampled and not recipe.decays:
        # Sampled steps are noisy, and settle only as the rate falls.
        recipe = replace(recipe, annealing="last-third")
    stop = None
    if held_out is not None:
        stop = KeepBest(lambda: accuracy_of(*held_out.evaluate(), balanced=weights is not None), every)
    recipe, label = replace(recipe, steps_per_epoch=batches.steps_per_epoch), f"Training {architecture.kind}"
    fit(model, lambda: [batches.loss(rng)], recipe, stop, label=label, advice="Try another recipe.")
    return model.cpu().eval()


def untrained(architecture: Architecture, graph: Graph, rng: np.random.Generator) -> BuiltinModel:
    """A new model on the current device. It standardises columns if need be, judging a large graph by a sample."""
    if architecture.kind == TYPED:
        types, relations = type_counts(graph)
        architecture = replace(architecture, types=types, relations=relations)
    scaling = None if graph.prescaled else _scaling(graph, architecture.types)
    with torch_seeded(rng):
        model = BuiltinModel(replace(architecture, standardised=scaling is not None)).to(graph.x.dtype)
    model.schema = Schema.of(graph)
    if scaling is not None:
        model.centre, model.scale = scaling
    return model.to(current_device())


def _scaling(graph: Graph, types: int) -> tuple[Tensor, Tensor] | None:
    """With several types, a row for each. Ids are scaled to nothing, since a new node has none."""
    count, found = VALUES_FOR_SCALING // graph.num_features, []
    for number in range(types):
        nodes = graph.nodes_of(number) if types > 1 else np.arange(graph.num_nodes)
        if is_large(graph) and count < len(nodes):
            nodes = nodes[np.sort(stream(0, "column scaling").integers(len(nodes), size=count))]
        found.append(column_scaling(graph.x if len(nodes) == graph.num_nodes else graph.rows(nodes)))
    ids = list(graph.types.id_columns.values()) if graph.types else []
    if not (ids or any(found)):
        return None
    as_given = graph.x.new_zeros(graph.num_features), graph.x.new_ones(graph.num_features)
    centre, scale = (torch.stack(parts) for parts in zip(*(each or as_given for each in found), strict=True))
    centre[:, ids], scale[:, ids] = 0, UNREAD_SCALE
    return centre.squeeze(0), scale.squeeze(0)


def accuracy_of(scores: Tensor, labels: Tensor, balanced: bool) -> float:
    scores, labels = scores.cpu(), labels.cpu()
    correct = ((scores.argmax(1) == labels) & scores.isfinite().all(1)).float()
    return float((correct / labels.bincount()[labels]).sum() / len(labels.unique()) if balanced else correct.mean())
