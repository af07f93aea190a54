"""Trains a built-in model to give the logits that another model gave."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from gatecrash.core.graph.graph import Graph
from gatecrash.models.training.batches import Batches, Examples
from gatecrash.models.training.fitting import Recipe, fit
from gatecrash.models.training.supervised import untrained
from gatecrash.models.zoo.builtin import Architecture, BuiltinModel, suited

RECIPE = Recipe(epochs=150, learning_rate=0.02, weight_decay=5e-5, annealing="cosine")


def imitate(kind: str, graph: Graph, logits: Tensor, rng: np.random.Generator) -> BuiltinModel:
    """`logits` has a row for every scored node, whose mean is zero and whose entries are a few units in size."""
    model = untrained(Architecture(suited(kind, graph), graph.num_features, logits.shape[1]), graph, rng)
    batches = Batches(model, Examples(graph, scored := graph.scored_nodes))

    def loss() -> Iterator[Tensor]:
        scores, nodes = batches.draw(rng, with_dropout=False)
        yield smooth_l1_loss(scores - scores.mean(1, keepdim=True), logits[np.searchsorted(scored, nodes)].to(scores))

    fit(
        model,
        loss,
        replace(RECIPE, steps_per_epoch=batches.steps_per_epoch),
        label=f"Imitating with {model.architecture.kind}",
    )
    return model.cpu().eval()
