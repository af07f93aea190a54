"""A copy of a model whose hops can be answered by any functions, and a pass that takes them one after another."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from gatecrash.core.agreement import UnsupportedError
from gatecrash.core.arrays import Ints, row_blocks
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.in_edges import InEdges
from gatecrash.core.runtime.devices import CPU
from gatecrash.core.runtime.scratch import filled
from gatecrash.core.threat.injection import Injection
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.models.chunks.decomposition import VALUES_PER_ROW, LayerDecomposition
from gatecrash.models.chunks.known_layers import read_call

Answer = Callable[[Tensor], Tensor]


class _ReachedError(Exception):
    """Ends a forward pass early. Its argument is the input of the hop that was reached."""


class SplitModel:
    """`forms` has one entry for each hop that the model takes, in order, and `layers` one for each call of a layer."""

    def __init__(self, model: Classifier, graph: Graph, device: torch.device = CPU) -> None:
        self.forms: list[LayerDecomposition] = []
        self._model = model.copy_on(device)
        self.layers: list[MessagePassing] = []
        self._hops_of_calls: list[int] = []
        self._calls: Iterator[Sequence[Answer]] = iter(())
        self._no_edges = torch.empty(2, 0, dtype=torch.long, device=device)

        edge_index = torch.tensor([[0], [1]])
        if model.reads_edge_values:
            # Every edge, and a fake one, show whether a layer is given weights other than 1.
            edge_index = torch.cat([graph.edge_index, torch.full((2, 1), graph.num_nodes)], dim=1)
        edge_index = edge_index.to(device)
        layers = [module for module in self._model.modules() if isinstance(module, MessagePassing)]
        for layer in layers:
            layer.forward = partial(self._record, layer, edge_index)
        with torch.no_grad():
            self._model(graph.rows(np.zeros(2, dtype=np.int64)).to(device), edge_index.clone())
        for layer in layers:
            layer.forward = self._next_call

    def __call__(self, x: Tensor, answers: Sequence[Answer]) -> Tensor:
        """The model's own `forward`, with its n-th hop answered by `answers[n]`."""
        self._calls = (answers[start:stop] for start, stop in pairwise(accumulate(self._hops_of_calls, initial=0)))
        try:
            return self._model(x, self._no_edges)
        finally:
            self._calls = iter(())

    def onwards(self, x: Tensor, answers: Sequence[Answer]) -> Tensor:
        """The projection for the first hop that has no answer or, if all have one, the logits."""
        if len(answers) == len(self.forms):
            return self(x, answers)
        return self.forms[len(answers)].project(self.up_to(x, answers))

    def up_to(self, x: Tensor, answers: Sequence[Answer]) -> Tensor:
        """The input of the first hop that has no answer."""

        def stop(given: Tensor) -> Tensor:
            raise _ReachedError(given)

        try:
            self(x, [*answers, stop])
        except _ReachedError as reached:
            return reached.args[0]
        raise UnsupportedError("the model does not always take the same hops")

    def _next_call(self, x: Tensor, *_: Any, **__: Any) -> Tensor:
        for answer in next(self._calls):
            x = answer(x)
        return x

    def _record(self, layer: MessagePassing, edges: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
        x, edge_index, forms, _ = read_call(layer, args, kwargs)
        if torch.is_autocast_enabled("cpu"):
            raise UnsupportedError("a layer runs in mixed precision")
        if not edge_index.equal(edges):
            raise UnsupportedError("a layer is given other edges than the graph's")
        self.forms += forms
        self.layers.append(layer)
        self._hops_of_calls.append(len(forms))
        for form in forms:
            x = form.blank(x)
        return x


def feature_blocks(graph: Graph, count: int) -> list[slice]:
    return row_blocks(count, max(graph.num_features, VALUES_PER_ROW))


def chain_scores(model: Classifier, graph: Graph, injection: Injection, rows: Ints) -> Tensor:
    """The sorted rows' logits under an injection, for a plain chain of known layers.

    Every row of every layer is computed afresh, but for the last layer's unwanted ones. Neither the features nor
    the edges are copied, and only the projections for two hops exist at a time.
    """
    every, fake = np.arange(graph.num_nodes + injection.num_nodes), injection.features.to(graph.x.dtype)
    split, in_edges = SplitModel(model, graph), InEdges.over(graph.structure, injection.edge_index, len(every))

    def features(chosen: Ints) -> Tensor:
        real, fakes = np.split(chosen, [np.searchsorted(chosen, graph.num_nodes)])
        return torch.cat([graph.rows(real), fake[fakes - graph.num_nodes]]) if len(fakes) else graph.rows(real)

    def after(depth: int, output: Tensor) -> Tensor:
        # In a chain nothing reads the earlier layers again, so they run on no rows.
        return split.onwards(features(every[:0]), [*(form.blank for form in split.forms[:depth]), lambda _: output])

    wanted = [*[every] * len(split.forms), rows]
    table = filled(feature_blocks(graph, len(wanted[0])), lambda block: split.onwards(features(wanted[0][block]), []))
    for depth, form in enumerate(split.forms):
        table = form.outputs(table, in_edges, wanted[depth + 1], partial(after, depth))
    return table
