"""The edges into each row, for work that takes a few receivers at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Floats, Ints, row_blocks, spans
from gatecrash.core.graph.overlay import Overlay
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
    """Each row's senders and self-loops.

    With `weights`, there are no added edges and one weight for each real one, and `loops` are weights too.
    """

    senders: Overlay
    loops: np.ndarray
    weights: Floats | None = None

    @classmethod
    def over(cls, known: Structure, added: Tensor, size: int) -> InEdges:
        """A graph's own lists, which are not copied, and further edges among `size` rows."""
        senders, receivers = added.numpy()
        is_loop = senders == receivers
        loops = np.pad(known.self_loops, (0, size - known.num_nodes)) + np.bincount(senders[is_loop], minlength=size)
        return cls(Overlay.of(known.incoming, receivers[~is_loop], senders[~is_loop]), loops)

    @classmethod
    def of(cls, edge_index: Tensor, size: int, known: Structure) -> InEdges:
        """If the edges start with the known graph's, only the rest are sorted."""
        count = known.edge_index.shape[1]
        starts_so = (edge_index[:, block].equal(known.edge_index[:, block]) for block in row_blocks(count))
        if size >= known.num_nodes and all(starts_so):
            return cls.over(known, edge_index[:, count:].long(), size)
        whole = Structure(edge_index.long(), size)
        return cls(Overlay.of(whole.incoming), whole.self_loops)

    @cached_property
    def links(self) -> Ints:
        """How many edges each row has from other rows."""
        real, size = np.diff(self.senders.real.pointers), len(self.loops)
        return np.pad(real, (0, size - len(real))) + np.bincount(self.senders.ends, minlength=size)

    def with_one_loop(self) -> InEdges:
        return replace(self, loops=np.ones(len(self.loops), dtype=np.int64))

    def edges_into(self, rows: Ints) -> tuple[Ints, Ints]:
        """Self-loops included, as (position in `rows`, sender)."""
        loops = np.repeat(np.arange(len(rows)), self.loops[rows])
        owners, senders, _ = self.senders.edges(rows)
        return np.concatenate([owners, loops]), np.concatenate([senders, rows[loops]])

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
        lists = self.senders
        for (starts, stops), listed in (
            (lists.real_span(rows), lists.real.neighbours),
            (lists.added_span(rows), lists.others),
        ):
            at = slice(starts[0], stops[-1]) if is_range else spans(starts, stops)[1]
            # A copy, since PyTorch does not take a store's read-only arrays.
            senders = np.require(listed[at], requirements="W")
            if len(senders):
                yield (
                    np.append(0, np.cumsum(stops - starts)),
                    senders,
                    None if self.weights is None else self.weights[at],
                )
        if (loops := self.loops[rows]).any():
            yield np.arange(len(rows) + 1), rows, loops
