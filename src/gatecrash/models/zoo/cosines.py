"""Cosines between the ends of edges. No row is copied for each edge."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import mirrored
from gatecrash.core.sparse import Pattern, row_dots

LEAST_COSINE = 0.1
# Rows of words often have a cosine of exactly 0.1, and rounding must not decide about those.
SLACK = 1e-6
LEAST_LENGTH = 1e-12


def is_alike(cosines: Tensor, threshold: float = LEAST_COSINE) -> Tensor:
    return cosines >= threshold - SLACK


def lengths(rows: Tensor) -> Tensor:
    """Never quite zero. A row of zeros has no derivative of any order."""
    return _Lengths.apply(rows)


class _Lengths(torch.autograd.Function):
    """PyTorch's norm takes three passes backwards, and its second derivative at zero is NaN."""

    @staticmethod
    def forward(context: Any, rows: Tensor) -> Tensor:
        found = rows.norm(dim=1).clamp_(min=LEAST_LENGTH)
        context.save_for_backward(rows, found)
        return found

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        rows, found = context.saved_tensors
        return rows * (gradient / found.masked_fill(found <= LEAST_LENGTH, torch.inf))[:, None]


def inverse_lengths(rows: Tensor) -> Tensor:
    """Finite for a row of zeros too, whose cosines are then zero."""
    return lengths(rows).reciprocal()


def fixed_cosines(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Between the rows `first[i]` and `second[i]`, without a gradient. Few pairs read only their own rows."""
    x, ends = x.detach().to(torch.promote_types(x.dtype, torch.float32)), (first.long(), second.long())
    if len(first) < len(x) // 2:
        scales = [row_dots(x, end, x, end).sqrt_().clamp_(min=LEAST_LENGTH).reciprocal_() for end in ends]
    else:
        scales = list(map(inverse_lengths(x).take, ends))
    return row_dots(x, ends[0], x, ends[1]).mul_(scales[0]).mul_(scales[1])


def link_cosines(links: Pattern, x: Tensor) -> Tensor:
    """Differentiable in the rows. The links' receivers are the first rows."""
    (receivers, senders), scales = links.ends_on(x.device), inverse_lengths(x)
    return links.dots(x[: links.shape[0]], x) * scales.index_select(0, receivers) * scales.index_select(0, senders)


class PairCosines:
    """From the fake features to the cosines of some pairs. Node N + i has row i, and real pairs are done once."""

    def __init__(self, graph: Graph, first: Ints, second: Ints, fakes: int) -> None:
        size, stride = graph.num_nodes, graph.num_nodes + fakes
        pairs, places = np.unique(np.minimum(first, second) * stride + np.maximum(first, second), return_inverse=True)
        low, high = np.divmod(pairs, stride)
        groups = [np.flatnonzero((low >= size).astype(int) + (high >= size) == count) for count in range(3)]
        real, mixed, fake = groups
        partners, columns = np.unique(low[mixed], return_inverse=True)
        self._mixed = Pattern(high[mixed] - size, columns, (fakes, len(partners)))
        rows = graph.rows(partners)
        self._with_partners = self._mixed.dots_with(rows * inverse_lengths(rows)[:, None])
        self._fake = Pattern(low[fake] - size, high[fake] - size, (fakes, fakes))
        self._constants = mirrored(
            fixed_cosines(graph.x, torch.from_numpy(low[real]), torch.from_numpy(high[real])),
            torch.from_numpy(np.concatenate(groups).argsort()[places]),
        )

    def __call__(self, features: Tensor) -> Tensor:
        real, places = self._constants(features.device)
        scales = inverse_lengths(features).index_select(0, self._mixed.ends_on(features.device)[0])
        parts = [real.to(features.dtype), self._with_partners(features) * scales]
        if len(self._fake.rows):
            parts.append(link_cosines(self._fake, features))
        return torch.cat(parts).index_select(0, places)
