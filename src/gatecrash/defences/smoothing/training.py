"""Training under noise, by a model's own `forward`, so that it serves any model."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError, first_line
from gatecrash.core.runtime.progress import track
from gatecrash.core.runtime.seeds import torch_seeded
from gatecrash.defences.smoothing.noise import sample_keys
from gatecrash.defences.smoothing.noisy_graph import NoisyGraph
from gatecrash.models.adapter.classifier import Classifier, private_copy
from gatecrash.models.training.balance import class_weights
from gatecrash.models.training.fitting import Recipe

EXAMPLES_PER_STEP = 256
VALIDATION_EXAMPLES = 2048
VALIDATE_EVERY = 5
HOPS = 3


def trained_under_noise(model: Classifier, noisy: NoisyGraph, recipe: Recipe, rng: np.random.Generator) -> nn.Module:
    """A copy of the model, trained on from its present weights. Each step sees fresh samples of the graph.

    The weights that do best on fixed samples around the validation nodes are kept or, without any, the last.
    """
    graph, model = noisy.graph, private_copy(model)
    training, validation = graph.labelled(graph.train), graph.labelled(graph.val)
    parameters = [weight.requires_grad_() for weight in model.parameters() if weight.is_floating_point()]
    if not parameters or not model.has_gradient:
        raise InputError("The model has no weights with a gradient, so it cannot be trained under noise.")
    weights = class_weights(graph.y[training], graph.num_classes)
    held_out = _batch(model, noisy, validation, VALIDATION_EXAMPLES, rng) if len(validation) else None
    optimiser = torch.optim.Adam(parameters, recipe.learning_rate, weight_decay=recipe.weight_decay)
    best_accuracy, best_weights = -1.0, None
    with torch_seeded(rng):
        for epoch in track(range(recipe.epochs), f"Training {model.name} under noise"):
            with torch.enable_grad():
                scores, labels = _batch(model.train(), noisy, training, EXAMPLES_PER_STEP, rng)()
                cross_entropy(scores, labels, _per_class(weights, scores)).backward()
            optimiser.step()
            optimiser.zero_grad()
            model.eval()
            if held_out is not None and (recipe.epochs - 1 - epoch) % VALIDATE_EVERY == 0:
                with torch.no_grad():
                    scores, labels = held_out()
                correct = (scores.argmax(1) == labels).float()
                accuracy = float((correct if weights is None else correct / labels.bincount()[labels]).sum())
                if accuracy >= best_accuracy:
                    best_accuracy, best_weights = accuracy, copy.deepcopy(model.state_dict())
    if best_weights is not None:
        model.load_state_dict(best_weights)
    if not all(weight.isfinite().all() for weight in parameters):
        raise InputError(f"Training the {model.name} under noise diverged.")
    return model.model


def _batch(
    model: Classifier, noisy: NoisyGraph, nodes: Ints, size: int, rng: np.random.Generator
) -> Callable[[], tuple[Tensor, Tensor]]:
    """The logits and labels of about `size` examples: a draw of the nodes, or all of them in several samples."""
    copies = max(round(size / len(nodes)), 1)
    chosen = nodes if len(nodes) <= size else rng.choice(nodes, size, replace=False)
    parts = noisy.around(sample_keys(copies, rng), np.arange(copies).repeat(len(chosen)), np.tile(chosen, copies), HOPS)
    rows = np.flatnonzero(np.isin(parts.nodes, chosen))

    def run() -> tuple[Tensor, Tensor]:
        try:
            return noisy.scores(model, parts)[rows], noisy.graph.y[parts.nodes[rows]]
        except Exception as error:
            raise InputError(f"The model fails in training on part of the graph: {first_line(error)}.") from error

    return run


def _per_class(weights: Tensor | None, scores: Tensor) -> Tensor | None:
    """A model may tell more classes apart than the labels name."""
    return None if weights is None else nn.functional.pad(weights, (0, scores.shape[1] - len(weights))).to(scores)
