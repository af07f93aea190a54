"""Trains a built-in model to give the logits that another model gave."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.progress import track
from gatecrash.models.training.batches import Batches, Examples
from gatecrash.models.training.fitting import Recipe, untrained
from gatecrash.models.zoo.builtin import Architecture, BuiltinModel

RECIPE = Recipe(epochs=150, learning_rate=0.02, weight_decay=5e-5)


def imitate(kind: str, graph: Graph, logits: Tensor, rng: np.random.Generator) -> BuiltinModel:
    """`logits` has a row for every node, whose mean is zero and whose entries are a few units in size."""
    model = untrained(Architecture(kind, graph.num_features, logits.shape[1]), graph, rng)
    batches = Batches(model, Examples(graph, np.arange(graph.num_nodes)))
    optimiser = torch.optim.Adam(model.parameters(), RECIPE.learning_rate, weight_decay=RECIPE.weight_decay, fused=True)
    steps = RECIPE.epochs * batches.steps_per_epoch
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in track(range(steps), f"Imitating with {kind}"):
        with torch.enable_grad():
            scores, nodes = batches.draw(rng, with_dropout=False)
            smooth_l1_loss(scores - scores.mean(1, keepdim=True), logits[nodes].to(scores)).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return model.cpu().eval()
