"""Dropping the edges whose ends have unlike features."""

import copy
from itertools import chain, repeat
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.signatures import signature_of
from gatecrash.models.zoo.cosines import LEAST_COSINE, fixed_cosines, is_alike
from gatecrash.models.zoo.edge_list import check_ends

EDGE_WORDS = ("edge", "weight", "attr")


class Filtered(nn.Module):
    """Any model, given only some of the edges. Tensors with an entry for each edge, such as weights, go along."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        if not isinstance(model, nn.Module):
            raise InputError(f"{type(self).__name__} takes a torch.nn.Module, not {type(model).__name__}.")
        self.model: nn.Module = model
        self.training = model.training

    def kept(self, x: Tensor, edge_index: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor | Data, edge_index: Tensor | None = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(x, Data):
            data, kept = copy.copy(x), self.kept(x.x, x.edge_index)
            data.update({key: along_edges(key, value, kept, len(x.x)) for key, value in x if key != "edge_index"})
            data.edge_index = x.edge_index[:, kept]
            return self.model(data, **kwargs)
        if edge_index is None:
            return self.model(x, **kwargs)
        kept = self.kept(x, edge_index)
        names = chain(list(signature_of(unwrapped(self).forward).parameters)[2:], repeat(""))
        args = tuple(along_edges(name, value, kept, len(x)) for value, name in zip(args, names, strict=False))
        kwargs = {name: along_edges(name, value, kept, len(x)) for name, value in kwargs.items()}
        return self.model(x, edge_index[:, kept], *args, **kwargs)


class Pruned(Filtered):
    """Any model, given only the edges whose ends' features have a cosine of at least `threshold`.

    It is called as the model is. Weights, attributes and other tensors with an entry for each edge are pruned along.
    Self-loops stay, and a row of zeros has a cosine of 0 with every other.
    """

    def __init__(self, model: nn.Module, threshold: float = LEAST_COSINE) -> None:
        super().__init__(model)
        if not (isinstance(threshold, Real) and -1 <= float(threshold) <= 1):
            raise InputError(f"threshold must be a cosine, from -1 to 1, not {threshold!r}.")
        self.threshold: float = float(threshold)

    def kept(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return kept_edges(x, edge_index, self.threshold)

    def extra_repr(self) -> str:
        return f"threshold={self.threshold}"


def unwrapped(model: nn.Module) -> nn.Module:
    """The model inside any that filter its edges. Its `forward` says how all are called."""
    return unwrapped(model.model) if isinstance(model, Filtered) else model


def kept_edges(x: Tensor, edge_index: Tensor, threshold: float = LEAST_COSINE) -> Tensor:
    if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided or edge_index.shape[:-1] != (2,):
        raise InputError("Pruning needs the edges as an edge_index of shape (2, edges).")
    source, target = edge_index[0], edge_index[1]
    # The products below do not check their rows' numbers.
    check_ends(edge_index, len(x))
    return is_alike(fixed_cosines(x.to_dense(), source, target), threshold) | (source == target)


def pruned_graph(graph: Graph) -> Graph:
    return graph.with_edges(kept_edges(graph.x, graph.edge_index))


def along_edges(name: str, value: Any, kept: Tensor, nodes: int) -> Any:
    """With as many edges as nodes, only the name tells whose entries a tensor holds."""
    if not (isinstance(value, Tensor) and value.shape[:1] == kept.shape):
        return value
    return value[kept] if len(kept) != nodes or any(word in name for word in EDGE_WORDS) else value
