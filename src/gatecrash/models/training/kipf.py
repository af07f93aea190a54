"""The GCN of Kipf and Welling 2017, trained as they did."""

from typing import Any

import numpy as np
from torch.nn.functional import cross_entropy

from gatecrash.models.training.batches import Adversary, Batches, Examples
from gatecrash.models.training.fitting import Recipe, fit
from gatecrash.models.training.stopping import EarlyStopping
from gatecrash.models.training.supervised import untrained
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
    groups: list[dict[str, Any]] = [{"params": [first]}, {"params": others, "weight_decay": 0}]

    def penalised_loss(examples: Batches) -> float:
        return float(cross_entropy(*examples.evaluate()) + recipe.weight_decay * first.square().sum() / 2)

    stop = None if held_out is None else EarlyStopping(lambda: penalised_loss(held_out), PATIENCE)
    fit(
        model,
        lambda: [batches.loss(rng)],
        recipe,
        stop,
        label="Training gcn",
        groups=groups,
        advice="Try another recipe.",
    )
    return model.cpu().eval()
