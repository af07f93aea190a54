"""R-NIA's weight perturbation (Eq. 5)."""

import torch
from torch.nn.functional import cross_entropy

from gatecrash.core.arrays import Ints
from gatecrash.core.graph import Graph
from gatecrash.models.classifier import Classifier
from gatecrash.models.copies import private_copy


def perturbed(model: Classifier, graph: Graph, nodes: Ints, radius: float) -> Classifier:
    """A copy whose weights took one step of ℓ2 length `radius` up the training loss on the nodes."""
    copy = private_copy(model)
    weights = [weight.requires_grad_() for weight in copy.parameters() if weight.is_floating_point()]
    with torch.enable_grad():
        loss = cross_entropy(copy(graph.x.clone(), graph.edge_index)[nodes], graph.y[nodes])
    if loss.requires_grad:
        gradients = torch.autograd.grad(loss, weights, allow_unused=True, materialize_grads=True)
        length = sum(float(gradient.square().sum()) for gradient in gradients) ** 0.5
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.data.add_(gradient, alpha=radius / (length + 1e-12))
    return copy.requires_grad_(False)
