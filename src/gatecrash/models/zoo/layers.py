"""Layers of the built-in models.

The `ProjectFirst` ones have the function and the weights of PyG's own, but pass projected rows, which are far narrower.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from torch_geometric.nn import GINConv, SAGEConv, SGConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm

KERNEL = 5


class ProjectFirstSAGEConv(SAGEConv):
    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        messages = linear(x, self.lin_l.weight)
        return self.propagate(edge_index, x=(messages, messages), size=None) + self.lin_l.bias + self.lin_r(x)


class ProjectFirstGINConv(GINConv):
    """Its network is a `Sequential` that starts with a `Linear`."""

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        messages = linear(x, self.nn[0].weight)
        summed = self.propagate(edge_index, x=(messages, messages), size=None) + (1 + self.eps) * messages
        return self.nn[1:](summed + self.nn[0].bias)


class ProjectFirstSGConv(SGConv):
    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        edge_index, weights = gcn_norm(edge_index, num_nodes=len(x), dtype=x.dtype)
        x = linear(x, self.lin.weight)
        for _ in range(self.K):
            x = self.propagate(edge_index, x=x, edge_weight=weights)
        return x + self.lin.bias


class NonLocalHead(nn.Module):
    """Liu et al. 2020, "Non-Local Graph Neural Networks": each row meets those that score alike, linked or not."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1)
        first, second = (nn.Conv1d(width, width, KERNEL, padding="same") for _ in range(2))
        self.along_order = nn.Sequential(first, nn.ReLU(), second)
        self.classify = nn.Linear(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        scores = self.score(x)
        order = scores[:, 0].argsort(stable=True)
        mixed = self.along_order((scores * x).index_select(0, order).T).T
        return self.classify(torch.cat([x, torch.empty_like(x).index_copy(0, order, mixed)], dim=1))
