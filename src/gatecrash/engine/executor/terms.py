"""Values on some edges. Products with the rows at their ends are sparse ones, so no wide row is copied for an edge."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.sparse import Pattern, SparseMatrix
from gatecrash.engine.executor.edges import Edges
from gatecrash.engine.executor.node_values import NodeValues
from gatecrash.engine.executor.tape import Staged
from gatecrash.engine.rows import take
from gatecrash.engine.trace.values import Constant, Dot, EdgeField, Gather, Map, Term, Value


class EdgeValues:
    def __init__(self, nodes: NodeValues, edges: Edges) -> None:
        self.edges, self._nodes, self._tape = edges, nodes, nodes.tape
        self._found: dict[Value, Staged] = {}

    def __getitem__(self, value: Value) -> Staged:
        if value not in self._found:
            self._found[value] = self._computed(value)
        return self._found[value]

    def added_to(self, total: Staged | None, term: Term, level: Staged | None) -> Staged:
        """Adds each edge's term to its row. Scores count from the row's `level`."""
        tape, edges = self._tape, self.edges
        weight = None if term.weight is None else self[term.weight]
        if term.score is not None and level is not None:
            share = tape(_share, self[term.score], level, torch.from_numpy(edges.owner))
            weight = share if weight is None else tape(torch.mul, weight, share)
        if term.sent is None:
            assert weight is not None
            part = tape(partial(_summed, len(edges.rows)), weight, torch.from_numpy(edges.owner))
        else:
            heads = max((factor.width for factor in (term.weight, term.score) if factor is not None), default=1)
            table, columns, size = self._table(term.sent)
            pattern = self._pattern(edges.owner, columns, (len(edges.rows), size), heads)
            weight = torch.ones(len(edges), dtype=term.sent.dtype) if weight is None else weight
            if isinstance(weight, Tensor):
                part = tape(partial(_product, SparseMatrix(pattern, weight.flatten()), heads), table)
            else:
                part = tape(partial(_weighted_product, pattern, heads), weight, table)
        return part if total is None else tape(torch.add, total, part)

    def raised(self, largest: Staged, value: Value) -> Staged:
        """Each row's largest value so far, and over its edges."""
        return self._tape(_raised, largest, self[value], torch.from_numpy(self.edges.owner))

    def _computed(self, value: Value) -> Staged:
        match value:
            case Constant():
                return value.rows(len(self.edges))
            case EdgeField():
                return take(value.table, np.asarray(self.edges.numbers))
            case Gather():
                return self._tape.take(*self._table(value)[:2])
            case Dot():
                near, far = value.inputs if value.inputs[0].end == self.edges.end else value.inputs[::-1]  # type: ignore[attr-defined]
                (left, rows, height), (right, columns, width) = self._table(near), self._table(far)
                pattern = self._pattern(rows, columns, (height, width), value.width)
                return self._tape(partial(_dots, pattern, value.shape), left, right)
        assert isinstance(value, Map)
        return self._tape(value.run, *(self[each] for each in value.inputs), *value.weights)

    def _table(self, gather: Value) -> tuple[Staged, Ints, int]:
        """The rows that the edges read at one end, each edge's place among them, and their number."""
        assert isinstance(gather, Gather)
        nodes, edges = self._nodes, self.edges
        table, rows, places = nodes.table(gather.inputs[0], edges.distinct_at(gather.end))
        positions = nodes.sets.once((edges, gather.end, rows), lambda: rows.locate(edges.at(gather.end)))
        if places is None:
            return table, positions, len(rows)
        assert isinstance(table, Tensor)
        return table, places[positions], len(table)

    def _pattern(self, rows: Ints, columns: Ints, shape: tuple[int, int], heads: int) -> Pattern:
        pattern = Pattern(rows, columns, shape)
        return pattern if heads == 1 else pattern.repeated(heads)


def _share(score: Tensor, level: Tensor, owner: Tensor) -> Tensor:
    return (score - level.index_select(0, owner)).exp_()


def _summed(count: int, rows: Tensor, owner: Tensor) -> Tensor:
    return rows.new_zeros(count, *rows.shape[1:]).index_add_(0, owner, rows)


def _product(matrix: SparseMatrix, heads: int, table: Tensor) -> Tensor:
    return (matrix @ table.reshape(len(table) * heads, -1)).view(-1, *table.shape[1:])


def _weighted_product(pattern: Pattern, heads: int, weight: Tensor, table: Tensor) -> Tensor:
    return _product(SparseMatrix(pattern, weight.flatten()), heads, table)


def _dots(pattern: Pattern, shape: tuple[int, ...], left: Tensor, right: Tensor) -> Tensor:
    return pattern.dots(left.flatten(0, -2), right.flatten(0, -2)).view(-1, *shape)


def _raised(largest: Tensor, rows: Tensor, owner: Tensor) -> Tensor:
    return largest.scatter_reduce(0, owner.view(-1, *[1] * (rows.dim() - 1)).expand_as(rows), rows, "amax")
