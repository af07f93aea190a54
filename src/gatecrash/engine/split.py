"""The whole-graph pass of a plain chain of known layers, one hop after another."""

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


class _SplitModel:
    """A copy of a model whose hops can be answered by any functions. `forms` has an entry for each hop, in order."""

    def __init__(self, model: Classifier, graph: Graph) -> None:
        self.forms: list[LayerDecomposition] = []
        self._model = model.copy_on(CPU)
        self._hops_of_calls: list[int] = []
        self._calls: Iterator[Sequence[Answer]] = iter(())

        layers = [module for module in self._model.modules() if isinstance(module, MessagePassing)]
        for layer in layers:
            layer.forward = partial(self._record, layer)
        with torch.no_grad():
            self._model(graph.rows(np.zeros(2, dtype=np.int64)), torch.tensor([[0], [1]]))
        for layer in layers:
            layer.forward = self._next_call

    def onwards(self, x: Tensor, answers: Sequence[Answer]) -> Tensor:
        """The projection for the first hop that has no answer or, if all have one, the logits."""

        def stop(given: Tensor) -> Tensor:
            raise _ReachedError(given)

        hops = [*answers, stop]
        self._calls = (hops[first:last] for first, last in pairwise(accumulate(self._hops_of_calls, initial=0)))
        try:
            return self._model(x, torch.empty(2, 0, dtype=torch.long))
        except _ReachedError as reached:
            return self.forms[len(answers)].project(reached.args[0])
        finally:
            self._calls = iter(())

    def _next_call(self, x: Tensor, *_: Any, **__: Any) -> Tensor:
        for answer in next(self._calls):
            x = answer(x)
        return x

    def _record(self, layer: MessagePassing, /, *args: Any, **kwargs: Any) -> Tensor:
        x, _, forms = read_call(layer, args, kwargs)
        if torch.is_autocast_enabled("cpu"):
            raise UnsupportedError("a layer runs in mixed precision")
        self.forms += forms
        self._hops_of_calls.append(len(forms))
        for form in forms:
            x = form.blank(x)
        return x


def chain_scores(model: Classifier, graph: Graph, injection: Injection, rows: Ints) -> Tensor:
    """The sorted rows' logits under an injection, for a plain chain of known layers.

    Every row of every layer is computed afresh, but for the last layer's unwanted ones. Neither the features nor
    the edges are copied, and only the projections for two hops exist at a time.
    """
    every, fake = np.arange(graph.num_nodes + injection.num_nodes), injection.features.to(graph.x.dtype)
    split, in_edges = _SplitModel(model, graph), InEdges.over(graph.structure, injection.edge_index, len(every))

    def features(chosen: Ints) -> Tensor:
        real, fakes = np.split(chosen, [np.searchsorted(chosen, graph.num_nodes)])
        return torch.cat([graph.rows(real), fake[fakes - graph.num_nodes]]) if len(fakes) else graph.rows(real)

    def after(depth: int, output: Tensor) -> Tensor:
        # In a chain nothing reads the earlier layers again, so they run on no rows.
        return split.onwards(features(every[:0]), [*(form.blank for form in split.forms[:depth]), lambda _: output])

    wanted = [*[every] * len(split.forms), rows]
    blocks = row_blocks(len(wanted[0]), max(graph.num_features, VALUES_PER_ROW))
    table = filled(blocks, lambda block: split.onwards(features(wanted[0][block]), []))
    for depth, form in enumerate(split.forms):
        table = form.outputs(table, in_edges, wanted[depth + 1], partial(after, depth))
    return table
