"""The edges into each row, for work that takes a few receivers at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Floats, Ints, row_blocks, spans
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.structure import Structure
from gatecrash.core.sparse import sum_rows


def pieces(sizes: Ints, limit: int) -> list[slice]:
    """Slices that cover the items, each with a total size of about the limit, or with one large item."""
    if sizes.sum() <= limit:
        return [slice(0, len(sizes))]
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // limit)) + 1
    return [slice(start, stop) for start, stop in pairwise([0, *cuts.tolist(), len(sizes)])]


@dataclass(frozen=True, eq=False)
class InEdges:
    """Several neighbour lists over the same rows, laid over each other, and each row's self-loops.

    With `weights`, there is one list and one weight for each of its entries, and `loops` are weights too.
    """

    lists: tuple[Adjacency, ...]
    loops: np.ndarray
    weights: Floats | None = None

    @classmethod
    def over(cls, known: Structure, added: Tensor, size: int) -> "InEdges":
        """A graph's own lists, which are not copied, and further edges among `size` rows."""
        real, more = known.incoming, (0, size - known.num_nodes)
        own, rest = Adjacency(np.pad(real.pointers, more, mode="edge"), real.neighbours), Structure(added, size)
        return cls((own, rest.incoming), np.pad(known.self_loops, more) + rest.self_loops)

    @classmethod
    def of(cls, edge_index: Tensor, size: int, known: Structure) -> "InEdges":
        """If the edges start with the known graph's, only the rest are sorted."""
        count = known.edge_index.shape[1]
        starts_so = (edge_index[:, block].equal(known.edge_index[:, block]) for block in row_blocks(count))
        if size >= known.num_nodes and all(starts_so):
            return cls.over(known, edge_index[:, count:], size)
        whole = Structure(edge_index.long(), size)
        return cls((whole.incoming,), whole.self_loops)

    @cached_property
    def links(self) -> Ints:
        """How many edges each row has from other rows."""
        return np.sum([np.diff(each.pointers) for each in self.lists], axis=0)

    def with_one_loop(self) -> "InEdges":
        return replace(self, loops=np.ones(len(self.loops), dtype=np.int64))

    def edges_into(self, rows: Ints) -> tuple[Ints, Ints]:
        """Self-loops included, as (position in `rows`, sender)."""
        loops = np.repeat(np.arange(len(rows)), self.loops[rows])
        owners, senders = zip(*(each.expand(rows) for each in self.lists), (loops, rows[loops]), strict=True)
        return np.concatenate(owners), np.concatenate(senders)

    def sums(self, table: Tensor, width: int, rows: Ints, scale: Tensor | None) -> Tensor:
        """For each of the sorted rows, the sum of `table[sender, :width] * scale[sender]` over its edges."""
        # Read as narrower rows, the table is contiguous, which the fast kernel needs.
        stride, messages = table.shape[1] // width, table.view(-1, width)
        total = messages.new_zeros(len(rows), width)
        for pointers, senders, weights in self._bags(rows):
            sender = torch.from_numpy(senders)
            factor = None if weights is None else torch.from_numpy(weights).to(table.dtype)
            if scale is not None:
                factor = scale.index_select(0, sender) * (1 if factor is None else factor)
            total += sum_rows(messages, sender * stride, torch.from_numpy(pointers), factor)
        return total

    def _bags(self, rows: Ints) -> Iterator[tuple[Ints, Ints, np.ndarray | None]]:
        is_range = len(rows) and rows[-1] - rows[0] == len(rows) - 1
        for each in self.lists:
            starts, stops = each.pointers[rows], each.pointers[rows + 1]
            at = slice(starts[0], stops[-1]) if is_range else spans(starts, stops)[1]
            # A copy, since PyTorch does not take a store's read-only arrays.
            senders = np.require(each.neighbours[at], requirements="W")
            if len(senders):
                yield (
                    np.append(0, np.cumsum(stops - starts)),
                    senders,
                    None if self.weights is None else self.weights[at],
                )
        if (loops := self.loops[rows]).any():
            yield np.arange(len(rows) + 1), rows, loops
