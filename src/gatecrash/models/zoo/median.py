"""The soft median of each receiver's messages (Geisler et al. 2021)."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import softmax

from gatecrash.core.arrays import Floats, Ints, group_pointers
from gatecrash.core.graph.in_edges import pieces
from gatecrash.core.runtime.devices import mirrored
from gatecrash.core.runtime.scratch import filled
from gatecrash.core.sparse import Pattern, SparseMatrix
from gatecrash.models.zoo.cosines import lengths

EDGES_PER_PIECE = 2**15
# Equal degrees often put exactly half of the weight on each side, and rounding must not decide the median then.
HALF = 0.5 - 1e-6


class SoftMedian:
    """Takes the place of a product with a matrix that has positive entries, and at least one in each row.

    Sender j's weight a_j is multiplied by softmax_j(−‖x_j − m‖ / (T√width)), and the weights are scaled back to their
    old total. In each column, m is the least value that has half of the weight at or below it.
    """

    def __init__(self, pattern: Pattern, weights: Floats, dtype: torch.dtype) -> None:
        pointers, rows, columns = (part.numpy() for part in pattern.csr[:3])
        weights = weights if pattern.csr.order is None else weights[pattern.csr.order.numpy()]
        self._blocks = pieces(np.diff(pointers), EDGES_PER_PIECE)
        self._pieces = {}
        for block in self._blocks:
            edges = slice(pointers[block.start], pointers[block.stop])
            if edges.stop > edges.start:
                self._pieces[block.start] = _Piece(rows[edges] - block.start, columns[edges], weights[edges], dtype)

    def __call__(self, messages: Tensor, temperature: float) -> Tensor:
        if not self._pieces:
            return messages[:0]
        if messages.requires_grad or not messages.is_cpu:
            return torch.cat([piece(messages, temperature) for piece in self._pieces.values()])
        blocks = [block for block in self._blocks if block.stop > block.start]
        return filled(blocks, lambda block: self._pieces[block.start](messages, temperature))


class _Piece:
    """Some receivers' edges, sorted by receiver.

    One sort of whole numbers orders every receiver's messages by value. From its high bits down, an edge's key holds
    its receiver, its sender's rank in the column, and its place among the receiver's edges.
    """

    def __init__(self, rows: Ints, columns: Ints, weights: Floats, dtype: torch.dtype) -> None:
        senders, columns = np.unique(columns, return_inverse=True)
        self._pattern = Pattern(rows, columns, (int(rows[-1]) + 1, len(senders)))
        pointers, totals = group_pointers(rows, self._pattern.shape[0]), np.bincount(rows, weights)
        places = 1 << np.ceil(np.log2(np.diff(pointers))).astype(np.int64)
        # Whole multiples of the most places, so that a receiver's keys start with their low bits clear.
        room = places * -(len(senders) // -places.max()) * places.max()
        unranked = (np.cumsum(room) - room - pointers[:-1])[rows] + np.arange(len(rows))
        kind = np.int32 if room.sum() < 2**31 else np.int64
        keys = (part.astype(kind) for part in (unranked, places[rows], pointers[rows]))
        halfway = np.cumsum(totals) - (1 - HALF) * totals
        self._for_sorting = mirrored(*map(torch.from_numpy, (*keys, weights, halfway[rows], pointers)))
        log_weights, edge_totals = (torch.from_numpy(part).to(dtype) for part in (np.log(weights), totals[rows]))
        self._for_mixing = mirrored(torch.from_numpy(senders), log_weights, edge_totals)
        # From the messages above the medians to each edge's difference of the two.
        ends = np.column_stack([columns, len(senders) + rows]).ravel()
        differences = Pattern(np.arange(len(ends)) // 2, ends, (len(rows), len(senders) + len(totals)))
        self._offsets = SparseMatrix(differences, torch.tensor([1, -1], dtype=dtype).repeat(len(rows)))

    def __call__(self, messages: Tensor, temperature: float) -> Tensor:
        senders, log_weights, totals = self._for_mixing(messages.device)
        rows = self._pattern.ends_on(messages.device)[0]
        messages = messages.index_select(0, senders)
        medians = messages.gather(0, self._middle(messages.detach()))
        distances = lengths(self._offsets @ torch.cat([messages, medians]))
        scores = log_weights - distances / (temperature * messages.shape[1] ** 0.5)
        weights = softmax(scores, rows, num_nodes=len(medians)) * totals
        return SparseMatrix(self._pattern, weights) @ messages

    def _middle(self, messages: Tensor) -> Tensor:
        """For each receiver and column, the sender that holds the weighted median."""
        unranked, places, starts, weights, halfway, pointers = self._for_sorting(messages.device)
        columns, width = self._pattern.ends_on(messages.device)[1], messages.shape[1]
        order = _order(messages.T.contiguous())
        counting = torch.arange(len(messages), dtype=places.dtype, device=places.device).expand_as(order)
        ranks = places.new_empty(order.shape).scatter_(1, order, counting)
        keys = ranks.gather(1, columns.expand(width, -1)).mul_(places).add_(unranked)
        edges = _sorted(keys).bitwise_and_(places - 1).add_(starts)
        passed = weights.index_select(0, edges.flatten()).view_as(edges).cumsum_(1)
        # How many of each receiver's edges come before its halfway mark. A binary search takes longer.
        before = (passed < halfway).cumsum(1, dtype=torch.int32).gather(1, (pointers[1:] - 1).expand(width, -1))
        middle = edges.gather(1, before.diff(dim=1, prepend=before.new_zeros(width, 1)) + pointers[:-1])
        return columns.index_select(0, middle.T.flatten()).view(-1, width)


# NumPy's vectorised sorts are many times faster than PyTorch's on a CPU.
def _order(values: Tensor) -> Tensor:
    return torch.from_numpy(values.numpy().argsort()) if values.is_cpu else values.argsort()


def _sorted(keys: Tensor) -> Tensor:
    return torch.from_numpy(np.sort(keys.numpy())) if keys.is_cpu else keys.sort().values
