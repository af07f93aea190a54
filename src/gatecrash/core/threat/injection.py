"""The fake nodes and their edges."""

import copy
import math
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from gatecrash.core.arrays import Bools, Ints
from gatecrash.core.errors import InputError, InvalidInjectionError
from gatecrash.core.graph.graph import UNLABELLED, Graph, as_graph
from gatecrash.core.runtime.files import check_writable, pack_tensors, read_tensors, write_atomically

INJECTION_FORMAT = 1
GraphLike = TypeVar("GraphLike", Graph, Data)
FakeEdge = float | tuple[float, ...] | None
"""A fake edge's weight, its attributes, or the weight and then the attributes. None takes typical real ones."""


@dataclass(frozen=True, eq=False)
class Injection:
    """Fake nodes to add to a graph of N nodes. Fake node i has the number N + i.

    Args:
        features: One row for each fake node.
        edges: Shape (2, E), with each new edge once, from row 0 to row 1. One between real nodes starts at the
            node that the attacker controls.
        directed: Whether the edges go that way only. By default the model sees both directions.
    """

    features: Tensor
    edges: Tensor
    directed: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", torch.as_tensor(self.features).detach().cpu())
        edges = torch.as_tensor(self.edges).cpu()
        if self.features.dim() != 2:
            raise InvalidInjectionError(
                f"Fake features must have shape (nodes, features), not {tuple(self.features.shape)}."
            )
        if edges.dim() != 2 or len(edges) != 2 or (edges.is_floating_point() and edges.numel()):
            raise InvalidInjectionError(
                f"Fake edges must be whole numbers of shape (2, edges), not {edges.dtype} {tuple(edges.shape)}."
            )
        object.__setattr__(self, "edges", edges.long())

    @classmethod
    def empty(cls, graph: Graph) -> "Injection":
        return cls(graph.x.new_empty(0, graph.num_features), torch.empty(2, 0, dtype=torch.long))

    @property
    def num_nodes(self) -> int:
        return self.features.shape[0]

    @property
    def num_edges(self) -> int:
        return self.edges.shape[1]

    @property
    def edge_index(self) -> Tensor:
        """The new edges as a model is given them."""
        return self.edges if self.directed else torch.cat([self.edges, self.edges.flip(0)], dim=1)

    def with_features(self, features: Tensor) -> "Injection":
        return replace(self, features=features)

    def joins_real_nodes(self, graph: Graph) -> Bools:
        """Which edges a controlled node adds to another real one."""
        return np.maximum(*self.edges.numpy()) < graph.num_nodes

    def keeping(self, fakes: Ints, graph: Graph) -> "Injection":
        """Only these fake nodes, counted from 0, with their edges. Edges between real nodes stay too."""
        numbers = np.concatenate([np.arange(graph.num_nodes), np.full(self.num_nodes, -1)])
        numbers[graph.num_nodes + fakes] = graph.num_nodes + np.arange(len(fakes))
        edges = numbers[self.edges.numpy()]
        return Injection(self.features[fakes], torch.from_numpy(edges[:, (edges >= 0).all(0)]), self.directed)

    def pack(self) -> bytes:
        tensors = {"features": self.features, "edges": self.edges}
        return pack_tensors("injection", INJECTION_FORMAT, tensors, {"directed": self.directed})

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a safetensors file."""
        check_writable(Path(path), overwrite)
        write_atomically(Path(path), self.pack())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Injection":
        tensors, header = read_tensors(Path(path), "injection", INJECTION_FORMAT)
        try:
            return cls(tensors["features"], tensors["edges"], bool(header["directed"]))
        except KeyError as error:
            raise InputError(f"{path} is damaged: it has no {error}.") from error

    def check_fits(self, graph: Graph) -> None:
        """Refuse an injection that makes no sense on this graph, under any threat."""
        if self.features.shape[1] != graph.num_features:
            raise InvalidInjectionError(
                f"Fake nodes have {self.features.shape[1]:,} features, but real ones have {graph.num_features:,}."
            )
        if not self.features.isfinite().all():
            raise InvalidInjectionError("The fake features hold NaN or an infinite value.")
        edges = self.edges.numpy()
        last = graph.num_nodes + self.num_nodes - 1
        refuse_edges(edges, ((edges < 0) | (edges > last)).any(0), f"names a node outside 0 to {last}")
        refuse_edges(edges, edges[0] == edges[1], "is a self-loop")

    def apply(self, graph: GraphLike, fake_edge: FakeEdge = None) -> GraphLike:
        """A copy of the graph with the fake nodes and edges last. The nodes are unlabelled and in no split."""
        clean: Graph = as_graph(graph)
        self.check_fits(clean)
        x = torch.cat([clean.x, self.features.to(clean.x.dtype)])
        edge_index = torch.cat([clean.edge_index, self.edge_index], dim=1)
        edge_values: dict[str, Any] = {
            name: extended(clean.edge_values[name], row, self.edge_index.shape[1])
            for name, row in fake_edge_values(clean, fake_edge).items()
        }
        if not isinstance(graph, Graph):
            return self._extend(graph, {"x": x, "edge_index": edge_index, **edge_values})
        ids = None if clean.node_ids is None else clean.node_ids + tuple(f"fake-{i}" for i in range(self.num_nodes))
        y = torch.cat([graph.y, graph.y.new_full((self.num_nodes,), UNLABELLED)])
        return replace(graph, x=x, edge_index=edge_index, y=y, node_ids=ids, **edge_values)

    def _extend(self, data: Data, ready: dict[str, Tensor]) -> Data:
        attacked = copy.copy(data)
        for key, value in data:
            if key in ready or not isinstance(value, Tensor) or not value.dim():
                continue
            # Going by length alone is ambiguous when a graph has as many edges as nodes.
            if key.startswith("edge_") and len(value) == data.num_edges > 0:
                added = _typical(value).expand(self.edge_index.shape[1], *value.shape[1:])
            elif len(value) == data.num_nodes:
                fill = UNLABELLED if key == "y" and value.dtype.is_signed else 0
                added = value.new_full((self.num_nodes, *value.shape[1:]), fill)
            else:
                continue
            attacked[key] = torch.cat([value, added])
        attacked.update({key: value.to(data.x.device) for key, value in ready.items()})
        if "num_nodes" in data:
            attacked.num_nodes = len(ready["x"])
        return attacked


def fake_edge_values(graph: Graph, fake_edge: FakeEdge) -> dict[str, Tensor]:
    """One fake edge's entry in each of the graph's `edge_values`. What is not stated is typical."""
    rows = {name: _typical(values) for name, values in graph.edge_values.items()}
    if fake_edge is None:
        return rows
    if not rows:
        raise InputError("fake_edge was given, but the graph's edges have neither weights nor attributes.")
    try:
        stated = torch.tensor(fake_edge, dtype=torch.float64).flatten()
    except (TypeError, ValueError) as error:
        raise InputError(f"fake_edge must be a number or a tuple of numbers, not {fake_edge!r}.") from error
    if not stated.isfinite().all():
        raise InputError("fake_edge holds NaN or an infinite value.")
    for names in (*([name] for name in rows), list(rows)):
        sizes = [rows[name].numel() for name in names]
        if sum(sizes) == len(stated):
            for name, part in zip(names, stated.split(sizes), strict=True):
                if not rows[name].is_floating_point() and not part.equal(part.round()):
                    raise InputError(f"fake_edge holds a fraction, but {name} holds whole numbers.")
                rows[name] = part.view_as(rows[name]).to(rows[name].dtype)
            return rows
    widths = " and ".join(f"{row.numel()} in {name}" for name, row in rows.items())
    raise InputError(f"fake_edge holds {len(stated)} values, but a real edge has {widths}.")


def extended(values: Tensor, row: Tensor, count: int) -> Tensor:
    return torch.cat([values, row.expand(count, *row.shape)])


def _typical(values: Tensor) -> Tensor:
    """The real entry nearest to the medians. The medians themselves may be no real entry, as in a one-hot row."""
    if not len(values):
        return values.new_ones(values.shape[1:])
    flat = values.reshape(len(values), math.prod(values.shape[1:])).double()
    to_median, to_mean = ((flat - centre).abs().sum(1) for centre in (flat.median(0).values, flat.mean(0)))
    return values[to_mean.masked_fill(to_median > to_median.min(), torch.inf).argmin()]


def refuse_edges(edges: np.ndarray, wrong: np.ndarray | np.bool_, why: str) -> None:
    if wrong.any():
        source, target = edges[:, wrong.argmax()]
        raise InvalidInjectionError(f"The edge ({source}, {target}) {why}.")
