"""A copy of a model whose message-passing layers can be swapped for any functions."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from gatecrash.core.graph import Graph
from gatecrash.engine.standins import STAND_INS, StandIn, UnsupportedError
from gatecrash.models.classifier import Classifier, private_copy

Layer = Callable[[Tensor], Tensor]


class OpenedModel:
    """Runs the model once on the clean graph, making a stand-in for each call of a layer, in order."""

    def __init__(self, model: Classifier, graph: Graph) -> None:
        self.stand_ins: list[StandIn] = []
        self._graph = graph
        self._model = private_copy(model)
        self._calls: Iterator[Layer] = iter(())

        layers = [module for module in self._model.modules() if isinstance(module, MessagePassing)]
        hooks = [layer.register_forward_pre_hook(self._record, with_kwargs=True) for layer in layers]
        with torch.no_grad():
            self._model(graph.x.clone(), graph.edge_index.clone())
        for layer, hook in zip(layers, hooks, strict=True):
            hook.remove()
            layer.forward = self._next_call

    def __call__(self, x: Tensor, layers: Sequence[Layer]) -> Tensor:
        """The model's own `forward`, with its n-th call of a layer answered by `layers[n]`."""
        self._calls = iter(layers)
        return self._model(x, self._graph.edge_index[:, :0])

    def _next_call(self, x: Tensor, *_: Any, **__: Any) -> Tensor:
        return next(self._calls)(x)

    def _record(self, layer: MessagePassing, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        given = dict(zip(("x", "edge_index"), args, strict=False)) | kwargs
        x, edge_index = given.pop("x", None), given.pop("edge_index", None)
        if type(layer) not in STAND_INS or layer.flow != "source_to_target":
            raise UnsupportedError(f"{type(layer).__name__} has no stand-in")
        if any(extra is not None for extra in (*args[2:], *given.values())):
            raise UnsupportedError("a layer is given more than x and edge_index")
        if not (isinstance(x, Tensor) and isinstance(edge_index, Tensor) and edge_index.equal(self._graph.edge_index)):
            raise UnsupportedError("a layer is given other edges than the graph's")
        self.stand_ins.append(STAND_INS[type(layer)](layer, self._graph, x))
