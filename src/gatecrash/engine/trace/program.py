"""A model's forward pass as formulas for single nodes and edges, read off one run on a small example graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from math import inf

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

from gatecrash.core.agreement import UnsupportedError
from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import CPU
from gatecrash.core.runtime.seeds import stream
from gatecrash.engine.trace.escapes import Escapes
from gatecrash.engine.trace.formulas import is_map
from gatecrash.engine.trace.layout import Rows, Space
from gatecrash.engine.trace.recorder import Recorder
from gatecrash.engine.trace.values import (
    NODE_NUMBERS,
    RECEIVER,
    Aggregate,
    Constant,
    EdgeField,
    Features,
    Unknown,
    Value,
    Whole,
    in_order,
)
from gatecrash.models.adapter.classifier import Classifier

LEAST_NODES, LINKS, LOOPS = 59, 173, 11
TWO_WAY_LINKS = 20


class NotLocalError(UnsupportedError):
    """The model's output for a node reads the features of nodes that need not be linked to it."""


@dataclass(frozen=True, eq=False)
class Program:
    """`output` gives the logits. If it is `Whole`, the model ends in a head that reads every node.

    The backward pass of an autograd function is not traced, so with `has_own_backward` the gradients need a check too.
    """

    features: Features
    output: Value
    has_own_backward: bool

    @cached_property
    def head(self) -> list[Whole]:
        return [value for value in in_order([self.output]) if isinstance(value, Whole)]

    @cached_property
    def outputs(self) -> list[Value]:
        """The last values that hold node by node."""
        read = (each for value in self.head for each in value.inputs if not isinstance(each, Whole))
        return list(dict.fromkeys(read)) if self.head else [self.output]

    @cached_property
    def node_values(self) -> list[Value]:
        """Each after its inputs."""
        return [value for value in in_order(self.outputs) if not (value.on_edges or isinstance(value, Constant))]

    @cached_property
    def aggregates(self) -> list[Aggregate]:
        return [value for value in self.node_values if isinstance(value, Aggregate)]

    @cached_property
    def gathered(self) -> set[Value]:
        """The node values that edges read."""
        return {gather.inputs[0] for each in self.aggregates for factor in each.inputs for gather in factor.gathers}

    @cached_property
    def readers(self) -> dict[Value, list[Value]]:
        """The node values that read each one, in their order. Outputs are left out, since the caller reads them too."""
        found: dict[Value, list[Value]] = {value: [] for value in self.node_values if value not in self.outputs}
        for value in self.node_values:
            gathered = (gather.inputs[0] for each in value.inputs for gather in each.gathers)
            for each in found.keys() & {*value.inputs, *gathered}:
                found[each].append(value)
        return found

    @cached_property
    def last_read_by(self) -> dict[Value, list[Value]]:
        """For each node value, those that no later one reads."""
        found: dict[Value, list[Value]] = {value: [] for value in self.node_values}
        for value, readers in self.readers.items():
            found[readers[-1]].append(value)
        return found

    @cached_property
    def maxima(self) -> dict[Aggregate, tuple[Value, Value]]:
        """For each maximum: the one over self-loops too, and what the model makes of that for a node without edges."""
        found: dict[Aggregate, tuple[Value, Value]] = {a: (a, a) for a in self.aggregates if a.reduce == "max"}
        for value in (each for each in self.node_values if is_map(each, "maximum") or is_map(each, "_or_else")):
            for aggregate, (largest, _) in found.items():
                if largest in value.inputs:
                    found[aggregate] = value if is_map(value, "maximum") else largest, value
        return found

    @cached_property
    def tapped(self) -> dict[Aggregate, Value]:
        """The value whose gradient gives the slopes of each aggregate's edges."""
        return {a: self.maxima.get(a, (a, a))[1] for a in self.aggregates if a.has_link_slopes}

    @cached_property
    def read_beyond_changes(self) -> set[Value]:
        """The node values that are combined with others which an injection changes in more rows."""
        return {each for value in self.node_values for each in value.inputs if each.sources != value.sources}

    @cached_property
    def hops_left(self) -> dict[Value, float]:
        """The most edges between a node value and an output that reads it. Infinite if one is walked backwards."""
        left: dict[Value, float] = dict.fromkeys(self.outputs, 0)
        for value in reversed(self.node_values):
            steps = [(each, 0.0) for each in value.inputs if not each.on_edges]
            if isinstance(value, Aggregate):
                far = 1 if value.end == RECEIVER else inf
                gathers = (gather for each in value.inputs for gather in each.gathers)
                steps += [(gather.inputs[0], 0 if gather.end == value.end else far) for gather in gathers]
            for each, step in steps:
                left[each] = max(left.get(each, 0), left[value] + step)
        return left

    @property
    def hops(self) -> float:
        """How far from a node the features lie that its logits read."""
        return inf if self.head else max(self.hops_left.values())

    @property
    def mixing(self) -> str:
        """How the head mixes unlinked nodes, if it is known to."""
        return self.head[-1].cause if self.head else ""

    @property
    def sorts_nodes(self) -> bool:
        return any(value.name in ("sort", "topk") for value in self.head)

    def require_local(self) -> None:
        if self.mixing:
            raise NotLocalError(self.mixing)


def trace(model: Classifier, graph: Graph) -> Program:
    """An `UnsupportedError` says what could not be followed.

    Python's own decisions are not seen, such as one on the graph's size, so check a program on the real graph.
    """
    if model.senders is not None:
        raise UnsupportedError("its rule for established nodes goes by their numbers")
    if model.runner.draws:
        raise UnsupportedError("it draws random numbers")
    rng, model = stream(0, "example graph"), model.copy_on(CPU)
    # No axis of a weight may be taken for the nodes'.
    sizes = {graph.num_features, *(size for weight in model.parameters() for size in weight.shape)}
    nodes = next(size for size in count(LEAST_NODES, 2) if not any(other % size == 0 for other in sizes if other))
    ends = _example_edges(nodes, bool(graph.self_loops.any()), rng)
    recorder, is_loop = Recorder(ends, nodes), ends[0] == ends[1]
    spaces = (Space("links"), Space("loops"))[: 1 + is_loop.any()]
    edges = Rows(spaces, (NODE_NUMBERS,) * len(spaces), is_loop.astype(np.int64), np.arange(len(is_loop)))

    features = Features((graph.num_features,), graph.x.dtype)
    with torch.enable_grad():
        x = graph.rows(rng.integers(graph.num_nodes, size=nodes)).requires_grad_(model.has_gradient).clone()
        edge_index, call, given = torch.from_numpy(ends.copy()), model.runner.call, {}
        recorder.ledger[x] = Rows.single("nodes", features, nodes)
        recorder.ledger[edge_index] = replace(edges, axis=1)
        for name, table in call.edge_values.items():
            given[name] = table[rng.integers(len(table), size=len(edges))]
            field = EdgeField(tuple(table.shape[1:]), table.dtype, table=table, field=call.field_of(name))
            recorder.ledger[given[name]] = edges.holding([field] * len(spaces))
        runner = replace(model.runner, call=replace(call, edge_values=given, overlaid=True))
        with unfused(), Escapes(recorder), recorder:
            scores = model.run_by(runner, x, edge_index)
    return Program(features, _checked_output(recorder, scores), _has_own_backward(scores))


@contextmanager
def unfused() -> Iterator[None]:
    """Without oneDNN, whose fused LSTM would tie a program to the CPU, and to float32."""
    # The arguments of `mkldnn.flags` differ between PyTorch's versions.
    was_enabled, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = was_enabled


def _example_edges(nodes: int, has_loops: bool, rng: np.random.Generator) -> Ints:
    """Distinct links, a few of them both ways. The last node has one, since a model may count the nodes by that."""
    pairs = np.stack(np.triu_indices(nodes, 1))
    pairs = pairs[:, np.append(rng.permutation(pairs.shape[1] - 1)[: LINKS - TWO_WAY_LINKS - 1], -1)]
    pairs = np.where(rng.random(pairs.shape[1]) < 0.5, pairs, pairs[::-1])
    loops = np.tile(rng.permutation(nodes)[: LOOPS * has_loops], (2, 1))
    return np.concatenate([pairs, pairs[::-1, -TWO_WAY_LINKS:], loops], axis=1)


def _checked_output(recorder: Recorder, scores: Tensor) -> Value:
    traced = recorder.ledger[scores]
    values = list(recorder.ledger.values_in(scores))
    for value in values:
        if isinstance(value, Unknown):
            raise (NotLocalError if value.pools else UnsupportedError)(value.reason)
    if recorder.obstacles:
        raise UnsupportedError(recorder.obstacles[0])
    if not (isinstance(traced, Whole) or (isinstance(traced, Rows) and traced.are_the_nodes and traced.lie_along(0))):
        raise UnsupportedError("its output is made outside PyTorch, or in another order than the nodes'")
    return values[0]


def _has_own_backward(scores: Tensor) -> bool:
    seen, waiting = set(), [scores.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return any(isinstance(node, BackwardCFunction) for node in seen)
