"""Finds the nearest of some real rows, in blocks of bounded size."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Floats, Ints, row_blocks
from gatecrash.core.sparse import SPARSE_BELOW, Pattern, SparseMatrix

ROWS_SAMPLED = 200
POINTS_PER_BLOCK = 512
MOST_ENTRIES_KEPT = 2**21

Block = tuple[slice, Tensor | SparseMatrix, Tensor]
"""Positions among the nodes, their rows as seen from the origin, and those rows' squared lengths."""


class RowSearch:
    """It works in float64 and from the columns' medians, or a column of large values would round away the others."""

    def __init__(self, x: Tensor, nodes: Ints) -> None:
        self.nodes = nodes
        self._x = x
        sample = self.rows(nodes[:ROWS_SAMPLED]).double()
        self._origin = sample.median(0).values
        density = float((sample != self._origin).sum()) / sample.numel()
        self._is_sparse = density < SPARSE_BELOW and density * len(nodes) * x.shape[1] <= MOST_ENTRIES_KEPT

    def rows(self, nodes: Ints) -> Tensor:
        return self._x.index_select(0, torch.from_numpy(nodes))

    def nearest(self, points: Tensor, own: Ints | None = None) -> tuple[Floats, Ints]:
        """For each point, the distance to the nearest node other than its `own`, and that node."""
        if not len(points):
            return np.empty(0), self.nodes[:0]
        columns = (points.double() - self._origin).T
        least, found = columns.new_full((len(points),), torch.inf), torch.zeros(len(points), dtype=torch.long)
        for block, rows, squares in self._blocks():
            for start in range(0, len(points), POINTS_PER_BLOCK):
                part = slice(start, start + POINTS_PER_BLOCK)
                scores = (rows @ columns[:, part]).mul_(-2).add_(squares)
                if own is not None:
                    scores.masked_fill_(torch.from_numpy(self.nodes[block, None] == own[part]), torch.inf)
                lowest, position = scores.min(0)
                found[part] = torch.where(lowest < least[part], position + block.start, found[part])
                least[part] = least[part].minimum(lowest)
        nodes = self.nodes[found.numpy()]
        # From the difference itself, so that a copy is at exactly zero.
        distances = torch.linalg.vector_norm(points.double() - self.rows(nodes), dim=1)
        return distances.masked_fill_(least.isinf(), torch.inf).numpy(), nodes

    def distances(self, points: Tensor) -> Tensor:
        """As (point, node)."""
        points = points.double() - self._origin
        squared = torch.cat([(rows @ points.T).mul_(-2).add_(squares) for _, rows, squares in self._blocks()])
        return squared.add_(points.square().sum(1)).clamp_(min=0).sqrt_().T

    def products(self, points: Tensor) -> Tensor:
        """As (point, node)."""
        columns = points.double().T
        return torch.cat([rows @ columns for _, rows, _ in self._blocks()]).add_(self._origin @ columns).T

    def _blocks(self) -> Iterator[Block]:
        return iter(self._sparse_blocks) if self._is_sparse else self._dense_blocks()

    def _dense_blocks(self) -> Iterator[tuple[slice, Tensor, Tensor]]:
        for block in row_blocks(len(self.nodes), max(self._x.shape[1], POINTS_PER_BLOCK)):
            rows = self.rows(self.nodes[block]).double().sub_(self._origin)
            yield block, rows, torch.einsum("nf,nf->n", rows, rows)[:, None]

    @cached_property
    def _sparse_blocks(self) -> list[Block]:
        """What is kept is allocated first. Small arrays left between the dense blocks would pin their memory."""
        counts = [(block, int(rows.count_nonzero())) for block, rows, _ in self._dense_blocks()]
        sizes = [count for _, count in counts]
        places = torch.empty(sum(sizes), 2, dtype=torch.long).split(sizes)
        values = torch.empty(sum(sizes), dtype=torch.float64).split(sizes)
        squares = torch.empty(len(self.nodes), 1, dtype=torch.float64)
        for (block, rows, own_squares), place, value in zip(self._dense_blocks(), places, values, strict=True):
            place.copy_(rows.nonzero())
            value.copy_(rows[place[:, 0], place[:, 1]])
            squares[block] = own_squares
        blocks: list[Block] = []
        for (block, _), place, value in zip(counts, places, values, strict=True):
            owners, columns = place.T.contiguous().numpy()
            pattern = Pattern(owners, columns, (len(self.nodes[block]), self._x.shape[1]))
            blocks.append((block, SparseMatrix(pattern, value), squares[block]))
        return blocks
