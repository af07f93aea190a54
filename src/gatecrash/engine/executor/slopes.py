"""The loss's slope in the weight of any edge, from its gradient in the aggregates.

An edge's weight scales its term in every sum, and so its message, its share of the degrees and its softmax term. A
maximum has no such slope. There an edge counts for what it would add to the maximum, or has added.
"""

from collections.abc import Callable
from math import log, prod

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.threat.edge_values import EdgeEntries
from gatecrash.engine.executor.node_values import NodeValues
from gatecrash.engine.rows import Changes, RowSet
from gatecrash.engine.trace.program import Program
from gatecrash.engine.trace.values import (
    RECEIVER,
    SENDER,
    Aggregate,
    Constant,
    Dot,
    EdgeField,
    Gather,
    Map,
    Value,
    lowest,
)

VALUES_PER_PIECE = 2**21
# Sums of slopes must stay finite, even where a softmax has no edge yet.
LARGEST_SLOPE = 1e30

Choose = Callable[[Ints, Ints], EdgeEntries]
"""From senders and receivers to the values of such edges."""


class Slopes:
    """From senders and receivers, as rows that broadcast, to the slope in each such one-way edge's weight."""

    def __init__(
        self,
        program: Program,
        nodes: NodeValues,
        gradients: dict[Aggregate, Changes],
        edge_type: int,
        choose: Choose | None = None,
    ) -> None:
        self._program, self._nodes, self._edge_type, self._choose = program, nodes, edge_type, choose
        self._gradients = {aggregate: _without_zeros(gradient) for aggregate, gradient in gradients.items()}

    @torch.no_grad()
    def __call__(self, senders: Ints, receivers: Ints) -> Tensor:
        shape = np.broadcast_shapes(senders.shape, receivers.shape)
        ends = [rows.reshape((1,) * (max(len(shape), 1) - rows.ndim) + rows.shape) for rows in (senders, receivers)]
        total = torch.zeros(shape or (1,), dtype=self._program.output.dtype)
        for end in (SENDER, RECEIVER) if total.numel() else ():
            # A softmax's total and its sum share their edges' scores.
            groups: dict[Value, list[Aggregate]] = {}
            for aggregate, gradient in self._gradients.items():
                if aggregate.end == end and len(gradient.rows):
                    groups.setdefault(aggregate.new.score or aggregate, []).append(aggregate)
            for aggregates in groups.values():
                self._add(total, aggregates, ends, end)
        return total.view(shape)

    def _add(self, total: Tensor, aggregates: list[Aggregate], ends: list[Ints], end: int) -> None:
        """Piece by piece along the longest axis, and only where the near end has a gradient."""
        axis = int(np.argmax(total.shape))
        matters = np.any([self._gradients[each].rows.locate(ends[end]) >= 0 for each in aggregates], axis=0)
        matters = matters.any(tuple(other for other in range(total.dim()) if other != axis))
        places = np.flatnonzero(np.broadcast_to(matters, total.shape[axis]))
        width = max(each.new.values_per_edge for each in aggregates)
        size = max(VALUES_PER_PIECE // (width * total.numel() // total.shape[axis]), 1)
        for start in range(0, len(places), size):
            piece = places[start : start + size]
            pairs = _Pairs(
                self._program,
                self._nodes,
                [rows.take(piece, axis) if rows.shape[axis] > 1 else rows for rows in ends],
                self._edge_type,
                self._choose,
            )
            slopes = sum(pairs.slope(each, self._gradients[each]) for each in aggregates)
            assert isinstance(slopes, Tensor)
            total.index_add_(
                axis,
                torch.from_numpy(piece),
                slopes.nan_to_num_(0).clamp_(-LARGEST_SLOPE, LARGEST_SLOPE).to(total.dtype).expand(pairs.shape),
            )


class _Pairs:
    """Edge values for pairs of rows. A value at one end keeps that end's shape, so a table of pairs is a product."""

    def __init__(
        self, program: Program, nodes: NodeValues, ends: list[Ints], edge_type: int, choose: Choose | None
    ) -> None:
        self._maxima, self._nodes, self._ends = program.maxima, nodes, ends
        self._edge_type, self._choose = edge_type, choose
        self.shape = np.broadcast_shapes(*(rows.shape for rows in ends))
        self._axes = len(self.shape)
        self._found: dict[Value, Tensor] = {}

    def slope(self, aggregate: Aggregate, gradient: Changes) -> Tensor:
        near, term = self._ends[aggregate.end], aggregate.new
        pull, weight = gradient.or_zero(near), None if term.weight is None else self[term.weight]
        if aggregate.reduce == "max":
            assert weight is not None
            return self._gain(aggregate, pull, weight)
        if term.score is not None and aggregate.peak is not None:
            peak = self._at(aggregate.peak, near)
            share = (
                (self[term.score] - peak.masked_fill(peak == lowest(peak.dtype), 0))
                .clamp_(max=log(-lowest(peak.dtype)) / 2)
                .exp_()
            )
            weight = share if weight is None else weight * share
        if term.sent is not None:
            heads = 1 if weight is None else prod(weight.shape[self._axes :])
            pull = _dots(*(self._flat(rows).unflatten(-1, (heads, -1)) for rows in (pull, self[term.sent])))
        return pull[..., 0] if weight is None else (self._flat(pull) * self._flat(weight)).sum(-1)

    def _gain(self, aggregate: Aggregate, pull: Tensor, message: Tensor) -> Tensor:
        near, patched, (largest, result) = self._ends[aggregate.end], self._nodes.patched, self._maxima[aggregate]
        held, is_empty = self._at(result, near), self._at(largest, near) == lowest(aggregate.dtype)
        gain = (message - held).clamp_(min=torch.zeros_like(held).masked_fill_(is_empty, -torch.inf))
        if (is_linked := patched.has_new_edges(*self._ends)).any():
            before = self._nodes.clean(result, near.ravel())
            before[np.flatnonzero(patched.nodes(near.ravel()) >= patched.graph.num_nodes)] = 0
            there = tuple(map(torch.from_numpy, is_linked.nonzero()))
            sent, now, old = (rows.expand_as(gain)[there] for rows in (message, held, before.view_as(held)))
            gain[there] = torch.where(sent >= now, sent - old, 0)
        return _dots(self._flat(gain), self._flat(pull))

    def __getitem__(self, value: Value) -> Tensor:
        if value not in self._found:
            self._found[value] = self._computed(value)
        return self._found[value]

    def _computed(self, value: Value) -> Tensor:
        match value:
            case Constant():
                return value.row.view(*[1] * self._axes, *value.shape)
            case EdgeField():
                return self._entries(value)
            case Gather():
                return self._at(value.inputs[0], self._ends[value.end])
            case Dot():
                return _dots(*(self[each] for each in value.inputs))
        assert isinstance(value, Map)
        inputs = [self[each] for each in value.inputs]
        shape = torch.broadcast_shapes(*(rows.shape[: self._axes] for rows in inputs))
        rows = (each.expand(*shape, *each.shape[self._axes :]).flatten(0, self._axes - 1) for each in inputs)
        return value.run(*rows, *value.weights).unflatten(0, shape)

    def _entries(self, field: EdgeField) -> Tensor:
        patched = self._nodes.patched
        if self._choose is None or field.field is None:
            return field.table[patched.graph.num_listed + self._edge_type].view(*[1] * self._axes, *field.shape)
        senders, receivers = map(patched.nodes, self._ends)
        # A link's values follow from its real ends, so all fake nodes at one end can share them.
        senders, receivers = (
            rows[(slice(1),) * rows.ndim] if rows.min() >= patched.graph.num_nodes else rows
            for rows in (senders, receivers)
        )
        return self._choose(senders, receivers)[field.field].to(field.dtype)

    def _at(self, value: Value, rows: Ints) -> Tensor:
        return self._nodes.known(value, rows.ravel()).unflatten(0, rows.shape)

    def _flat(self, rows: Tensor) -> Tensor:
        return rows.reshape(*rows.shape[: self._axes], -1)


def _dots(left: Tensor, right: Tensor) -> Tensor:
    return torch.einsum("...c,...c->...", left, right)


def _without_zeros(gradient: Changes) -> Changes:
    values = gradient.values.nan_to_num(0, 0, 0)
    kept = values.reshape(len(values), -1).any(1)
    return Changes(RowSet(gradient.rows.rows[kept.numpy()]), values[kept])
