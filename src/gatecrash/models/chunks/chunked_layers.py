"""Any model's own forward pass, with each message-passing layer evaluated over chunks of receivers.

A layer is first tried on a few edges, both whole and in several chunks. If the two differ, or anything fails,
it runs as it is.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from gatecrash.core.agreement import UnsupportedError, agree, falling_back
from gatecrash.core.arrays import group_pointers, row_blocks, spans, stable_order
from gatecrash.core.graph.in_edges import InEdges, pieces
from gatecrash.core.graph.structure import Structure
from gatecrash.core.runtime.scratch import filled
from gatecrash.models.chunks import is_large
from gatecrash.models.chunks.decomposition import VALUES_PER_ROW, LayerDecomposition
from gatecrash.models.chunks.known_layers import is_edge_list, read_call
from gatecrash.models.hooks import has_hooks

OVERRIDDEN = {"forward", "propagate", "aggregate"}
EDGES_PER_CHUNK = 2**16
TRIAL_EDGES = 256
TRIAL_EDGES_PER_NODE = 8
TRIAL_CHUNKS = 8
# Uneven degrees, a repeated edge, a repeated self-loop and a row without edges.
TRIAL_PART = torch.tensor([[0, 0, 1, 2, 2, 3, 3, 3, 4], [1, 2, 0, 0, 0, 3, 3, 0, 1]])
TRIAL_ROWS = 48
TRIAL_GRAPH = torch.cat([TRIAL_PART + first for first in range(0, TRIAL_ROWS, 6)], dim=1)
TRIAL_BLOCKS = [slice(*ends) for ends in pairwise((0, 2, 5, 16, TRIAL_ROWS))]


class _AggregatedError(Exception):
    """Ends `propagate` before its update. Its argument is the aggregate."""


@contextmanager
def in_chunks(model: nn.Module, known: Structure) -> Iterator[None]:
    """Known layers read the neighbour lists directly. Others make their own messages, a chunk at a time."""
    layers = [m for m in model.modules() if isinstance(m, MessagePassing)]
    layers = [layer for layer in layers if not (OVERRIDDEN & vars(layer).keys() or has_hooks(layer))]
    for layer in layers:
        # A model may read a layer's signature to decide what to pass it.
        layer.forward = update_wrapper(partial(_forward, layer, layer.forward, known), layer.forward)
        layer.propagate = partial(_propagate, layer, layer.propagate)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward, layer.propagate


def _forward(layer: MessagePassing, plain: Callable[..., Any], known: Structure, /, *args: Any, **kwargs: Any) -> Any:
    with falling_back():
        x, edge_index, forms = read_call(layer, args, kwargs)
        if is_large(edge_index) and len(x) >= TRIAL_ROWS:
            few = _trial_rows(x)
            chunked = _by_forms(forms, few, InEdges.of(TRIAL_GRAPH, TRIAL_ROWS, known), TRIAL_BLOCKS)
            if agree(chunked, plain(few, TRIAL_GRAPH)):
                return _by_forms(forms, x, InEdges.of(edge_index, len(x), known))
    return plain(*args, **kwargs)


def _trial_rows(x: Tensor) -> Tensor:
    """From all over the graph, with the longest, which would set any scale that the layer takes from its rows."""
    longest = torch.linalg.vector_norm(x, dim=1).argmax()
    return x[torch.cat([longest[None], torch.arange(TRIAL_ROWS - 1) * (len(x) // TRIAL_ROWS)])]


def _by_forms(
    forms: list[LayerDecomposition], x: Tensor, in_edges: InEdges, blocks: list[slice] | None = None
) -> Tensor:
    every = np.arange(len(x))
    inputs = blocks or row_blocks(len(x), max(x.shape[1], VALUES_PER_ROW))
    table = filled(inputs, lambda block: forms[0].project(x[block]))
    for form, later in pairwise(forms):
        table = form.outputs(table, in_edges, every, later.project, blocks)
    return forms[-1].outputs(table, in_edges, every, nn.Identity(), blocks)


def _propagate(
    layer: MessagePassing, plain: Callable[..., Any], /, edge_index: Any, size: Any = None, **given: Any
) -> Any:
    if is_edge_list(edge_index) and is_large(edge_index):
        with falling_back():
            return _propagate_in_chunks(layer, plain, edge_index, size, given)
    return plain(edge_index, size=size, **given)


def _propagate_in_chunks(
    layer: MessagePassing, plain: Callable[..., Any], edge_index: Tensor, size: Any, given: dict[str, Any]
) -> Any:
    by_edge = [
        key for key, value in given.items() if isinstance(value, Tensor) and value.shape[:1] == edge_index[0].shape
    ]

    def over(edges: Tensor) -> Any:
        return plain(edge_index[:, edges], size=size, **given | {key: given[key][edges] for key in by_edge})

    receivers = edge_index[int(layer.flow == "source_to_target")].long().numpy()
    order = torch.from_numpy(stable_order(receivers))
    places = _trial_places(receivers[order.numpy()])
    senders = edge_index[int(layer.flow != "source_to_target")][order].numpy()
    few = order[np.union1d(places, _from_same_senders(senders, places))]
    if not agree(_over_chunks(layer, over, receivers[few.numpy()], few, TRIAL_EDGES // TRIAL_CHUNKS), over(few)):
        raise UnsupportedError("chunks change the layer's output")
    return _over_chunks(layer, over, receivers, order, EDGES_PER_CHUNK)


def _trial_places(receivers: np.ndarray) -> np.ndarray:
    """A few places among edges sorted by receiver. A hub may not take them all, or the trial would be one chunk."""
    starts = np.flatnonzero(np.diff(receivers, prepend=-1))[:TRIAL_EDGES]
    stops = np.minimum(np.searchsorted(receivers, receivers[starts], side="right"), starts + TRIAL_EDGES_PER_NODE)
    return spans(starts, stops)[1][:TRIAL_EDGES]


def _from_same_senders(senders: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A message may depend on its sender's other edges, which lie in other chunks."""
    others = np.setdiff1d(np.flatnonzero(np.isin(senders, senders[places], kind="table")), places)
    return others[:: len(others) // TRIAL_EDGES + 1]


def _over_chunks(
    layer: MessagePassing, over: Callable[[Tensor], Any], ends: np.ndarray, order: Tensor, limit: int
) -> Any:
    """`over(edges)` propagates along some edges. `order` sorts by receiver those whose receivers are `ends`."""
    aggregate = layer.aggregate

    def stop(first: int, count: int, inputs: Tensor, index: Tensor, **_: Any) -> Tensor:
        raise _AggregatedError(aggregate(inputs, index - first, dim_size=count))

    def assemble(inputs: Tensor, dim_size: int, **_: Any) -> Tensor:
        # Called for a single edge, so that the layer's update then runs once, on all rows.
        pointers = group_pointers(ends, dim_size)

        def compute(rows: slice) -> Tensor:
            layer.aggregate = partial(stop, rows.start, rows.stop - rows.start)
            try:
                over(order[pointers[rows.start] : pointers[rows.stop]])
            except _AggregatedError as done:
                return done.args[0]
            raise UnsupportedError("the layer does not aggregate")

        return filled(pieces(np.diff(pointers), limit), compute)

    layer.aggregate = assemble
    try:
        return over(order[:1])
    finally:
        del layer.aggregate
