"""Some edges under many edits, and the values on them."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from gatecrash.core.arrays import Bools, Ints
from gatecrash.engine.rows import take
from gatecrash.engine.state.changes import Changes
from gatecrash.engine.trace.values import Constant, Dot, EdgeField, Gather, Map, Value


class Edges(NamedTuple):
    """`near` and `far` are the keys at the aggregate's end and at the other.

    A real edge's number is its row in an `EdgeField`. A new one's is its link's among `Changes.values`, times the
    number of relations, plus its relation.
    """

    near: Ints
    far: Ints
    numbers: Ints
    are_real: bool

    def among(self, chosen: Bools) -> Edges:
        return Edges(self.near[chosen], self.far[chosen], self.numbers[chosen], self.are_real)


def joined(first: Edges, second: Edges) -> Edges:
    near, far, numbers = (np.concatenate(pair) for pair in zip(first[:3], second[:3], strict=True))
    return Edges(near, far, numbers, False)


class OnEdges:
    """Values on some edges, before or after the edits."""

    def __init__(self, changes: Changes, edges: Edges, end: int, is_after: bool) -> None:
        self._changes, self._edges, self._end, self._is_after = changes, edges, end, is_after
        self._found: dict[Value, Tensor] = {}

    def __getitem__(self, value: Value) -> Tensor:
        if value not in self._found:
            self._found[value] = self._computed(value)
        return self._found[value]

    def _on_new(self, value: EdgeField) -> Tensor:
        reach, values = self._changes.reach, self._changes.values
        links, relations = np.divmod(self._edges.numbers, reach.num_relations)
        if values is None or value.field is None:
            return take(value.table, reach.graph.num_listed + relations)
        return take(values[value.field], links).to(value.dtype).reshape(-1, *value.shape)

    def _computed(self, value: Value) -> Tensor:
        changes, edges = self._changes, self._edges
        match value:
            case Constant():
                return changes.repeated(value, len(edges.near))
            case EdgeField():
                rows = take(value.table, edges.numbers) if edges.are_real else self._on_new(value)
                return rows.to(changes.reach.device)
            case Gather():
                keys, (read,) = edges.near if value.end == self._end else edges.far, value.inputs
                if isinstance(read, Constant):
                    return changes.repeated(read, len(keys))
                nodes = keys % changes.reach.size
                changes.work += len(keys) * value.width
                return changes.read(read, keys, nodes) if self._is_after else changes.tables[read][nodes]
            case Dot():
                return (self[value.inputs[0]] * self[value.inputs[1]]).sum(-1)
        assert isinstance(value, Map)
        return changes.run(value, [self[each] for each in value.inputs])
