"""R-NIA's weight perturbation (Eq. 5)."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.models.copies import private_copy
from gatecrash.models.training.batches import Batches, Examples, batch_size, is_large
from gatecrash.models.training.thinned import thinned_scores

SAMPLED_BATCHES = 32
# A user's model stores a message for each edge, so it is given fewer nodes at once.
THINNED_SHARE = 4


def perturbed(model: Classifier, graph: Graph, nodes: Ints, radius: float) -> Classifier:
    """A copy whose weights took one step of ℓ2 length `radius` up the training loss on the nodes.

    On a large graph the loss is that of a bounded sample of the nodes and of their neighbours.
    """
    copy = private_copy(model)
    weights = [weight.requires_grad_() for weight in copy.parameters() if weight.is_floating_point()]
    copy.zero_grad()
    with torch.enable_grad():
        for scores, batch in _scored_batches(copy, graph, nodes):
            if scores.requires_grad:
                cross_entropy(scores, graph.y[batch]).backward()
    moving = [(weight, weight.grad) for weight in weights if weight.grad is not None]
    length = sum(float(gradient.square().sum()) for _, gradient in moving) ** 0.5
    for weight, gradient in moving:
        weight.data.add_(gradient, alpha=radius / (length + 1e-12))
    copy.zero_grad()
    return copy.requires_grad_(False)


def _scored_batches(model: Classifier, graph: Graph, nodes: Ints) -> Iterator[tuple[Tensor, Ints]]:
    rng = stream(0, "weight perturbation")
    if not (is_large(graph) and len(nodes)):
        yield model(graph.x.clone(), graph.edge_index)[nodes], nodes
    elif model.builtin is not None and model.threshold is None:
        batches = Batches(model.builtin, Examples(graph, nodes))
        yield from (batches.draw(rng, with_dropout=False) for _ in range(SAMPLED_BATCHES))
    else:
        for batch in rng.choice(nodes, (SAMPLED_BATCHES, batch_size(graph) // THINNED_SHARE)):
            yield thinned_scores(model, graph, batch, rng), batch
