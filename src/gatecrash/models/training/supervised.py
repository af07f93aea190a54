"""Trains a new built-in model on labels."""

import math
from dataclasses import replace

import numpy as np
from torch import Tensor

from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import current_device
from gatecrash.core.runtime.seeds import stream, torch_seeded
from gatecrash.models.training.balance import class_weights
from gatecrash.models.training.batches import Adversary, Batches, Examples, is_large
from gatecrash.models.training.fitting import Recipe, fit
from gatecrash.models.training.scaling import column_scaling
from gatecrash.models.training.stopping import KeepBest
from gatecrash.models.zoo.builtin import Architecture, BuiltinModel
from gatecrash.models.zoo.schema import Schema

COSTLY_VALIDATIONS = 10
THIN_DECAY = 0.1
VALUES_FOR_SCALING = 2**23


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
    count = VALUES_FOR_SCALING // graph.num_features
    if is_large(graph) and count < graph.num_nodes:
        x = graph.rows(np.sort(stream(0, "column scaling").integers(graph.num_nodes, size=count)))
    else:
        x = graph.x
    scaling = None if graph.prescaled else column_scaling(x)
    with torch_seeded(rng):
        model = BuiltinModel(replace(architecture, standardised=scaling is not None)).to(x.dtype)
    model.schema = Schema.of(graph)
    if scaling is not None:
        model.centre, model.scale = scaling
    return model.to(current_device())


def accuracy_of(scores: Tensor, labels: Tensor, balanced: bool) -> float:
    scores, labels = scores.cpu(), labels.cpu()
    correct = ((scores.argmax(1) == labels) & scores.isfinite().all(1)).float()
    return float((correct / labels.bincount()[labels]).sum() / len(labels.unique()) if balanced else correct.mean())
