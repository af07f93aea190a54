"""A copy of a model whose message-passing layers can be swapped for any functions."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from gatecrash.core.graph import Graph
from gatecrash.engine.standins import STAND_INS, StandIn, UnsupportedError
from gatecrash.models.classifier import Classifier
from gatecrash.models.copies import private_copy

Layer = Callable[[Tensor], Tensor]


class OpenedModel:
    """Runs the model once on the clean graph, making stand-ins for each call of a layer, in order."""

    def __init__(self, model: Classifier, graph: Graph) -> None:
        self.stand_ins: list[StandIn] = []
        self._graph = graph
        self._model = private_copy(model)
        self._hops_of_calls: list[int] = []
        self._calls: Iterator[Sequence[Layer]] = iter(())

        # A lone fake node with a self-loop changes nothing else, and shows what weight each layer gives a fake edge.
        lone = int(model.reads_edge_values)
        self._edge_index = torch.cat([graph.edge_index, torch.full((2, lone), graph.num_nodes)], dim=1)
        layers = [module for module in self._model.modules() if isinstance(module, MessagePassing)]
        hooks = [layer.register_forward_pre_hook(self._record, with_kwargs=True) for layer in layers]
        with torch.no_grad():
            scores = self._model(torch.cat([graph.x, graph.x[:lone]]), self._edge_index.clone())
        self.clean: Tensor = scores[: graph.num_nodes]
        for layer, hook in zip(layers, hooks, strict=True):
            hook.remove()
            layer.forward = self._next_call

    def __call__(self, x: Tensor, layers: Sequence[Layer]) -> Tensor:
        """The model's own `forward`, with the n-th hop that its layers take answered by `layers[n]`."""
        self._calls = (layers[start:stop] for start, stop in pairwise(accumulate(self._hops_of_calls, initial=0)))
        return self._model(x, self._graph.edge_index[:, :0])

    def _next_call(self, x: Tensor, *_: Any, **__: Any) -> Tensor:
        for hop in next(self._calls):
            x = hop(x)
        return x

    def _record(self, layer: MessagePassing, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if type(layer) not in STAND_INS or layer.flow != "source_to_target":
            raise UnsupportedError(f"{type(layer).__name__} has no stand-in")
        given = inspect.signature(layer.forward).bind(*args, **kwargs).arguments
        x, edge_index = given.pop("x"), given.pop("edge_index")
        if not (isinstance(x, Tensor) and isinstance(edge_index, Tensor) and edge_index.equal(self._edge_index)):
            raise UnsupportedError("a layer is given other edges than the graph's")
        extras = {name: value for name, value in given.items() if value is not None}
        make = STAND_INS[type(layer)]
        if not extras.keys() <= inspect.signature(make).parameters.keys():
            raise UnsupportedError(f"{type(layer).__name__} is given {', '.join(extras)}")
        hops = make(layer, self._graph, x[: self._graph.num_nodes], **extras)
        self.stand_ins += hops
        self._hops_of_calls.append(len(hops))
