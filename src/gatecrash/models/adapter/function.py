"""A black box: a plain function that stands for a model."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from gatecrash.core.errors import InputError

PredictFunction = Callable[[Tensor, Tensor], Any]
"""From `x` and `edge_index` to every node's class probabilities, or to its predicted class."""


class QueriedFunction(nn.Module):
    def __init__(self, function: PredictFunction, num_classes: int) -> None:
        super().__init__()
        # Inside a closure, the user's own object is what gets called, however often this module is copied.
        self._call = lambda x, edge_index: function(x, edge_index)
        self._num_classes = num_classes

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        with torch.no_grad():
            answer = torch.as_tensor(self._call(x.detach(), edge_index))
        if answer.is_floating_point():
            return answer
        # A graph without labels names no classes, so the first answer, for the clean graph, has to say.
        self._num_classes = self._num_classes if self._num_classes > 1 else max(int(answer.max()) + 1, 2)
        if answer.min() < 0 or answer.max() >= self._num_classes:
            raise InputError(f"The function predicts a class outside 0 to {self._num_classes - 1}.")
        return one_hot(answer.long().flatten(), self._num_classes).float()


def as_module(model: nn.Module | PredictFunction, num_classes: int) -> nn.Module:
    return QueriedFunction(model, num_classes) if callable(model) and not isinstance(model, nn.Module) else model
