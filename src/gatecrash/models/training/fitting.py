"""The training loop of the built-in models."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.errors import InputError, require_count
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import current_device
from gatecrash.core.runtime.progress import track
from gatecrash.core.runtime.seeds import stream, torch_seeded
from gatecrash.models.training.balance import class_weights
from gatecrash.models.training.batches import Adversary, Batches, Examples, is_large
from gatecrash.models.training.scaling import column_scaling
from gatecrash.models.zoo.builtin import Architecture, BuiltinModel
from gatecrash.models.zoo.schema import Schema

COSTLY_VALIDATIONS = 10
THIN_DECAY = 0.1
VALUES_FOR_SCALING = 2**23


@dataclass(frozen=True)
class Recipe:
    """Cross-entropy with weight decay. An epoch is one step or, on a large graph, two.

    Args:
        momentum: That of SGD. Without it the optimiser is Adam.
        decays: The shares of the epochs after which the rate falls tenfold.
        validate_every: Epochs between validations. The last epoch is always validated.
        every_row: Compute and draw dropout for every row of a small graph, needed or not. It changes only the draws.
    """

    epochs: int = 200
    learning_rate: float = 0.01
    weight_decay: float = 5e-4
    momentum: float | None = None
    decays: tuple[float, ...] = ()
    validate_every: int = 1
    every_row: bool = True

    def __post_init__(self) -> None:
        require_count("epochs", self.epochs)

    def optimiser(self, model: BuiltinModel) -> torch.optim.Optimizer:
        if self.momentum is None:
            return torch.optim.Adam(model.parameters(), self.learning_rate, weight_decay=self.weight_decay, fused=True)
        return torch.optim.SGD(
            model.parameters(), self.learning_rate, self.momentum, weight_decay=self.weight_decay, fused=True
        )

    def rate(self, epoch: int, is_sampled: bool) -> float:
        """Sampled steps are noisy, so a rate with no decays of its own eases to zero over the last third."""
        if is_sampled and not self.decays:
            return self.learning_rate * min(3 * (1 - epoch / self.epochs), 1)
        return self.learning_rate * 0.1 ** sum(epoch >= share * self.epochs for share in self.decays)


R_NIA = Recipe(5000, 0.1, momentum=0.9, decays=(0.5, 0.75), validate_every=10, every_row=False)
"""Jain and Dutta 2024. They give neither the momentum nor a weight decay, so these are the usual ones."""


def fit(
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
    optimiser = recipe.optimiser(model)
    best_accuracy, best_weights = -1.0, None
    for epoch in track(range(recipe.epochs), f"Training {architecture.kind}"):
        optimiser.param_groups[0]["lr"] = recipe.rate(epoch, batches.is_sampled)
        for _ in range(batches.steps_per_epoch):
            with torch.enable_grad():
                batches.loss(rng).backward()
            optimiser.step()
            optimiser.zero_grad()
        if held_out is not None and (recipe.epochs - 1 - epoch) % every == 0:
            accuracy = accuracy_of(*held_out.evaluate(), balanced=weights is not None)
            if accuracy >= best_accuracy:
                best_accuracy, best_weights = accuracy, copy.deepcopy(model.state_dict())
    if best_weights is not None:
        model.load_state_dict(best_weights)
    if not all(weight.isfinite().all() for weight in model.parameters()):
        raise InputError(
            f"Training the {architecture.kind} diverged at the rate {recipe.learning_rate}. Try another recipe."
        )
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
