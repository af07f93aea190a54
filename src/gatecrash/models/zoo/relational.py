"""The built-in model for graphs with types, after R-GCN (Schlichtkrull et al. 2018)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gatecrash.core.sparse import Rows

Mean = Callable[[int, Tensor], tuple[Tensor, Tensor]]
"""From a relation and each input's message to each output's mean over that relation, and its number of such edges."""


class TypeEncoder(nn.Module):
    """A linear map of its own for each node type, since a column means something else in each."""

    def __init__(self, types: int, features: int, hidden: int) -> None:
        super().__init__()
        self.maps, self._types = nn.Linear(features, types * hidden), types

    def forward(self, x: Rows, marks: Tensor | None) -> Tensor:
        """`marks` are the rows' types, one-hot, if there are several."""
        every = x @ self.maps.weight.T + self.maps.bias
        return every if marks is None else (every.unflatten(1, (self._types, -1)) * marks[..., None]).sum(1)


class RelationalConv(nn.Module):
    """A node's own row, and for each relation the mean of its senders' rows and the logarithm of their number.

    The numbers are all that there is to learn from where nodes have no features.
    """

    def __init__(self, inputs: int, outputs: int, relations: int = 1) -> None:
        super().__init__()
        self.root = nn.Linear(inputs, outputs)
        self.maps = nn.ModuleList(nn.Linear(inputs, outputs, bias=False) for _ in range(relations))
        self.per_count = nn.Parameter(torch.zeros(relations, outputs))

    def forward(self, x: Tensor, mean: Mean, outputs: int | None = None) -> Tensor:
        """The outputs are the first of the inputs."""
        total = self.root(x if outputs is None else x[:outputs])
        for relation, project in enumerate(self.maps):
            means, counts = mean(relation, project(x))
            total = total + means + counts.log1p()[:, None] * self.per_count[relation]
        return total


def mean_over(edge_index: Tensor, edge_type: Tensor | None, relations: int) -> Mean:
    """Without self-loops. Edges without types are all of the first relation."""
    is_link = edge_index[0] != edge_index[1]
    edge_index, edge_type = edge_index[:, is_link], None if edge_type is None else edge_type[is_link]
    parts = [edge_index if edge_type is None else edge_index[:, edge_type == number] for number in range(relations)]

    def mean(relation: int, messages: Tensor) -> tuple[Tensor, Tensor]:
        senders, receivers = parts[relation]
        counts = messages.new_zeros(len(messages)).index_add(0, receivers, messages.new_ones(len(receivers)))
        sums = torch.zeros_like(messages).index_add(0, receivers, messages.index_select(0, senders))
        return sums / counts.clamp(min=1)[:, None], counts

    return mean
