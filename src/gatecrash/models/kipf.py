"""The GCN of Kipf and Welling 2017, trained as they did."""

import statistics
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from gatecrash.core.graph import Graph
from gatecrash.core.progress import track
from gatecrash.core.seeds import stream
from gatecrash.models.builtin import Architecture, BuiltinModel
from gatecrash.models.training import Recipe, training_nodes, untrained

PATIENCE = 10


def train_kipf(graph: Graph, seed: int, *, hidden: int = 16, layers: int = 2, epochs: int = 200) -> BuiltinModel:
    """No biases, and weight decay on the first layer only.

    Training stops once the validation loss, decay included, is above its mean over the last ten epochs.
    """
    rng, recipe = stream(seed, "victim"), Recipe(epochs)
    nodes, validation = training_nodes(graph), graph.labelled(graph.val)
    model, forward = untrained(Architecture("gcn", graph.num_features, graph.num_classes, hidden, layers), graph, rng)
    first, *others = (weight for name, weight in model.named_parameters() if name.endswith("weight"))
    groups: list[dict[str, Any]] = [{"params": [first], "weight_decay": recipe.weight_decay}, {"params": others}]
    optimiser = torch.optim.Adam(groups, recipe.learning_rate, fused=True)
    losses: list[float] = []
    for _ in track(range(epochs), "Training gcn"):
        with torch.enable_grad():
            cross_entropy(forward(model, dropout_rng=rng)[nodes], graph.y[nodes]).backward()
        optimiser.step()
        model.zero_grad()
        with torch.no_grad():
            decay = recipe.weight_decay * first.square().sum() / 2
            losses.append(float(cross_entropy(forward(model)[validation], graph.y[validation]) + decay))
        if len(losses) > PATIENCE + 1 and losses[-1] > statistics.fmean(losses[-PATIENCE - 1 : -1]):
            break
    return model.eval()
