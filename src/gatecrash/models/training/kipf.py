"""The GCN of Kipf and Welling 2017, trained as they did."""

import statistics
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from gatecrash.core.runtime.progress import track
from gatecrash.models.training.batches import Adversary, Batches, Examples
from gatecrash.models.training.fitting import Recipe, untrained
from gatecrash.models.zoo.builtin import Architecture, BuiltinModel

HIDDEN = 16
PATIENCE = 10


def fit_kipf(
    architecture: Architecture,
    training: Examples,
    validation: Examples | None,
    recipe: Recipe,
    rng: np.random.Generator,
    adversary: Adversary | None = None,
) -> BuiltinModel:
    """No biases, and weight decay on the first layer only.

    Training stops once the validation loss, decay included, is above its mean over the last ten epochs.
    """
    model = untrained(architecture, training.graph, rng)
    batches = Batches(model, training, adversary=adversary, every_row=adversary is None)
    held_out = None if validation is None else Batches(model, validation, adversary=adversary)
    first, *others = (weight for name, weight in model.named_parameters() if name.endswith("weight"))
    groups: list[dict[str, Any]] = [{"params": [first], "weight_decay": recipe.weight_decay}, {"params": others}]
    optimiser = torch.optim.Adam(groups, recipe.learning_rate, fused=True)
    losses: list[float] = []
    for _ in track(range(recipe.epochs), "Training gcn"):
        with torch.enable_grad():
            batches.loss(rng).backward()
        optimiser.step()
        model.zero_grad()
        if held_out is None:
            continue
        with torch.no_grad():
            decay = recipe.weight_decay * first.square().sum() / 2
            losses.append(float(cross_entropy(*held_out.evaluate()) + decay))
        if len(losses) > PATIENCE + 1 and losses[-1] > statistics.fmean(losses[-PATIENCE - 1 : -1]):
            break
    return model.cpu().eval()
