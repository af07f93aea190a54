"""A black box: a plain function that stands for a model."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot
from torch.utils._pytree import tree_map_only

from gatecrash.core.errors import InputError

PredictFunction = Callable[[Any, Any], Any]
"""From `x` and `edge_index` to every node's class probabilities, or to its predicted class. With types, dicts."""


class QueriedFunction(nn.Module):
    def __init__(self, function: PredictFunction, num_classes: int) -> None:
        super().__init__()
        # Inside a closure, the user's own object is what gets called, however often this module is copied.
        self._call = lambda x, edge_index: function(x, edge_index)
        self._num_classes = num_classes

    @torch.no_grad()
    def forward(self, x: Any, edge_index: Any) -> Any:
        answer = self._call(tree_map_only(Tensor, Tensor.detach, x), edge_index)
        return (
            {k: self._scores(each) for k, each in answer.items()} if isinstance(answer, dict) else self._scores(answer)
        )

    def _scores(self, given: Any) -> Tensor:
        answer = torch.as_tensor(given)
        if answer.is_floating_point():
            return answer
        # A graph without labels names no classes, so the first answer, for the clean graph, has to say.
        self._num_classes = self._num_classes if self._num_classes > 1 else max(int(answer.max()) + 1, 2)
        if answer.min() < 0 or answer.max() >= self._num_classes:
            raise InputError(f"The function predicts a class outside 0 to {self._num_classes - 1}.")
        return one_hot(answer.long().flatten(), self._num_classes).float()


def as_module(model: nn.Module | PredictFunction, num_classes: int) -> nn.Module:
    return QueriedFunction(model, num_classes) if callable(model) and not isinstance(model, nn.Module) else model
