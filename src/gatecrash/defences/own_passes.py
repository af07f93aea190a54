"""Training steps for a user's model, through its own forward pass over the whole graph."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from gatecrash.core.errors import InputError, first_line
from gatecrash.core.runtime.devices import current_device
from gatecrash.core.runtime.memory import is_out_of_memory
from gatecrash.core.runtime.seeds import torch_seeded
from gatecrash.core.threat.injection import Injection
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.models.training.batches import Adversary, Examples


class OwnPasses:
    """What `Batches` is for a built-in model. The adversary meets the model in evaluation mode."""

    steps_per_epoch = 1
    is_thin = False

    def __init__(
        self, model: Classifier, examples: Examples, weights: Tensor | None, adversary: Adversary | None = None
    ) -> None:
        self._model, self._examples, self._adversary = model, examples, adversary
        graph, nodes = examples
        self._x, self._edges, self._labels = (
            part.to(current_device()) for part in (graph.x, graph.edge_index, graph.y[nodes])
        )
        self._weights = weights

    def loss(self, rng: np.random.Generator) -> Tensor:
        nothing = Injection.empty(self._examples.graph)
        injection = nothing if self._adversary is None else self._adversary(self._wire, self._examples, rng)
        for module in self._model.modules():
            # Batch statistics stay those of real nodes, which the deployed model will use.
            module.training = not isinstance(module, nn.modules.batchnorm._BatchNorm)
        try:
            with torch_seeded(rng):
                scores = self._wire(injection)(injection.features)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise InputError(f"The model fails in training mode, or answers otherwise: {first_line(error)}.") from error
        finally:
            self._model.eval()
        weights = None if self._weights is None else self._weights.to(scores)
        return cross_entropy(scores[:, : self._examples.graph.num_classes], self._labels, weights)

    def _wire(self, injection: Injection) -> Callable[[Tensor], Tensor]:
        (graph, nodes), device = self._examples, self._edges.device
        injection = injection.on(graph)
        edges, numbers = torch.cat([self._edges, injection.edge_index.to(device)], dim=1), injection.edge_numbers(graph)
        numbers = None if numbers is None else numbers.to(device)
        values = injection.listed_values
        return lambda fake: self._model(torch.cat([self._x, fake.to(self._x)]), edges.clone(), numbers, values)[nodes]
