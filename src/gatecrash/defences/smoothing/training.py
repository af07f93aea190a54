"""Training under noise, by a model's own `forward`, so that it serves any model."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError, first_line
from gatecrash.core.runtime.seeds import torch_seeded
from gatecrash.defences.smoothing.noise import sample_keys
from gatecrash.defences.smoothing.noisy_graph import NoisyGraph
from gatecrash.models.adapter.classifier import Classifier, private_copy
from gatecrash.models.training.balance import class_weights
from gatecrash.models.training.fitting import Recipe, fit
from gatecrash.models.training.stopping import KeepBest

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
    stop = None if held_out is None else KeepBest(lambda: _correct(*held_out(), weights is not None), VALIDATE_EVERY)

    def loss() -> Iterator[Tensor]:
        scores, labels = _batch(model.train(), noisy, training, EXAMPLES_PER_STEP, rng)()
        yield cross_entropy(scores, labels, _per_class(weights, scores))
        model.eval()

    with torch_seeded(rng):
        fit(model, loss, replace(recipe, fused=False), stop, label=f"Training {model.name} under noise")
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


def _correct(scores: Tensor, labels: Tensor, balanced: bool) -> float:
    """How many answers are right or, if `balanced`, the sum of the classes' recalls."""
    correct = (scores.argmax(1) == labels).float()
    return float((correct / labels.bincount()[labels] if balanced else correct).sum())


def _per_class(weights: Tensor | None, scores: Tensor) -> Tensor | None:
    """A model may tell more classes apart than the labels name."""
    return None if weights is None else nn.functional.pad(weights, (0, scores.shape[1] - len(weights))).to(scores)
