"""Values on some edges. Products with the rows at their ends are sparse ones, so no wide row is copied for an edge."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.sparse import Pattern, SparseMatrix
from gatecrash.engine.executor.affine import Affine
from gatecrash.engine.executor.edges import Edges
from gatecrash.engine.executor.node_values import NodeValues
from gatecrash.engine.executor.tape import Staged
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import RowSet, take
from gatecrash.engine.trace.values import RECEIVER, SENDER, Constant, Dot, EdgeField, Features, Gather, Map, Term, Value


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
                part = self._product(SparseMatrix(pattern, weight.flatten()), heads, table, term.sent.is_wide)
            else:
                part = tape(partial(_weighted_product, pattern, heads), weight, table)
        if total is None:
            return part
        if isinstance(part, Affine) or isinstance(total, Affine):
            return tape.affine(total, len(edges.rows)) + tape.affine(part, len(edges.rows))
        return tape(torch.add, total, part)

    def raised(self, largest: Staged, value: Value) -> Staged:
        """Each row's largest value so far, and over its edges."""
        return self._tape(_raised, largest, self[value], torch.from_numpy(self.edges.owner))

    def _product(self, matrix: SparseMatrix, heads: int, table: Staged, is_wide: bool) -> Staged:
        if isinstance(table, Tensor) or heads > 1 or not is_wide:
            return self._tape(partial(_product, matrix, heads), table)
        size = matrix.pattern.shape[1]
        product = self._tape.affine(table, size).times(matrix) or Affine.of(self._tape.computed(table), size).times(
            matrix
        )
        assert product is not None
        return product

    def _dots(self, dot: Dot) -> Staged:
        near, far = sorted(dot.gathers, key=lambda gather: gather.end != self.edges.end)
        (left, rows, height), (right, columns, width) = self._table(near), self._table(far)
        if dot.width == 1 and isinstance(right, Tensor) and not isinstance(left, Tensor):
            dots = Pattern(rows, columns, (height, width)).dots_with(right.flatten(1))
            return self._tape(lambda rows: dots(rows.flatten(1)).view(-1, *dot.shape), left)
        pattern = self._pattern(rows, columns, (height, width), dot.width)
        return self._tape(partial(_dots, pattern, dot.shape), left, right)

    def _likenesses(self, dot: Dot) -> Staged | None:
        """Products of a value of the features with itself, which may be very wide, are made once for each fake link."""
        nodes, patched = self._nodes, self._nodes.patched
        if dot.inputs[0].inputs != dot.inputs[1].inputs or not all(isinstance(each, Features) for each in dot.sources):
            return None
        links, edges = nodes.sets.once("fake links", lambda: _fake_links(patched))
        places = links.locate(_link_numbers(patched, self.edges.at(SENDER), self.edges.at(RECEIVER)))
        if (places < 0).any():
            return None
        return self._tape.take(nodes.sets.once((dot, links), lambda: EdgeValues(nodes, edges)._dots(dot)), places)

    def _computed(self, value: Value) -> Staged:
        match value:
            case Constant():
                return value.rows(len(self.edges))
            case EdgeField():
                return self._entries(value)
            case Gather():
                return self._tape.take(*self._table(value)[:2])
            case Dot():
                found = self._likenesses(value)
                return self._dots(value) if found is None else found
        assert isinstance(value, Map)
        return self._tape(value.run, *(self[each] for each in value.inputs), *value.weights)

    def _entries(self, field: EdgeField) -> Tensor:
        numbers, patched = np.asarray(self.edges.numbers), self._nodes.patched
        if patched.values is None or not len(own := np.flatnonzero(numbers >= len(field.table))):
            return take(field.table, numbers)
        places, numbers = numbers[own] - len(field.table), numbers.copy()
        numbers[own] = patched.graph.num_listed + patched.relations[places]
        rows = take(field.table, numbers)
        if field.field is not None:
            rows[own] = patched.values[field.field][places].to(field.dtype)
        return rows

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


def _link_numbers(patched: PatchedGraph, first: Ints, second: Ints) -> Ints:
    """The same in both directions. A fake row has a higher number than the real ones of its copy."""
    return np.maximum(first, second) * patched.num_rows + np.minimum(first, second)


def _fake_links(patched: PatchedGraph) -> tuple[RowSet, Edges]:
    numbers = _link_numbers(patched, *patched.new_edges)
    links = RowSet.of(numbers[patched.fakes.locate(numbers // patched.num_rows) >= 0])
    fakes, partners = np.divmod(links.rows, patched.num_rows)
    return links, Edges(patched.fakes, RECEIVER, patched.fakes.locate(fakes), partners, None)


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
