"""A whole graph's links in plain gathers and scatters: what a `Block` does, without the cost of setting one up."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.utils import add_self_loops, degree, remove_self_loops

from gatecrash.core.errors import InputError
from gatecrash.models.zoo.cosines import inverse_lengths

MOST_EDGES = 512


def check_ends(edge_index: Tensor, size: int) -> None:
    if edge_index.numel() and not 0 <= edge_index.min() <= edge_index.max() < size:
        raise InputError(f"edge_index names a node outside 0 to {size - 1}.")


@dataclass(frozen=True, eq=False)
class Weighted:
    """Takes the place of a sparse matrix."""

    edges: Tensor
    values: Tensor

    def __matmul__(self, rows: Tensor) -> Tensor:
        return torch.zeros_like(rows).index_add(0, self.edges[1], self.values[:, None] * rows[self.edges[0]])


class EdgeList:
    """It copies a row for each edge, so it is for graphs of up to `MOST_EDGES`, such as the one that is traced."""

    def __init__(self, edge_index: Tensor, x: Tensor) -> None:
        check_ends(edge_index, len(x))
        self.outputs, self._edges = len(x), remove_self_loops(edge_index.long())[0]
        looped = add_self_loops(self._edges, num_nodes=len(x))[0]
        scale = degree(looped[1], len(x), x.dtype).rsqrt()
        self.normalised, self.squared = (
            Weighted(looped, each[looped[0]] * each[looped[1]]) for each in (scale, scale**2)
        )
        self._shares = x.new_ones(self._edges.shape[1])

    def receivers_on(self, device: torch.device) -> Tensor:
        return self._edges[1]

    def shares_on(self, device: torch.device) -> Tensor:
        return self._shares

    def dots(self, rows: Tensor) -> Tensor:
        return (rows[self._edges[1]] * rows[self._edges[0]]).sum(1)

    def weighted(self, values: Tensor) -> Weighted:
        return Weighted(self._edges, values)

    def cosines(self, rows: Tensor) -> Tensor:
        scales = inverse_lengths(rows)
        return self.dots(rows) * scales[self._edges[1]] * scales[self._edges[0]]
