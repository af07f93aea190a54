"""The fake nodes and their edges."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from gatecrash.core.arrays import Bools, Ints
from gatecrash.core.errors import InputError, InvalidInjectionError
from gatecrash.core.graph.flattening import EDGE_FIELDS
from gatecrash.core.graph.from_pyg import TYPE_FIELDS, as_graph, without_types
from gatecrash.core.graph.graph import UNLABELLED, Graph
from gatecrash.core.graph.split_fields import padded_splits
from gatecrash.core.graph.types import NO_RELATION, LinkType, TypeNames
from gatecrash.core.graph.unflattening import node_codes, relation_codes
from gatecrash.core.runtime.files import check_writable, pack_tensors, read_tensors, write_atomically
from gatecrash.core.threat.edge_choice import EdgeChoice
from gatecrash.core.threat.edge_values import EdgeEntries, FakeEdge, fake_edge_values, typical
from gatecrash.core.threat.hetero import extended_hetero

INJECTION_FORMAT = 3


@dataclass(frozen=True, eq=False)
class Injection:
    """Fake nodes to add to a graph of N nodes. Fake node i has the number N + i.

    Args:
        features: One row for each fake node.
        edges: Shape (2, E), with each new edge once, from row 0 to row 1. One between real nodes starts at the
            node that the attacker controls.
        directed: Whether the edges go that way only. By default the model sees both directions.
        relations: With types, shape (2, E): the relation of each edge and that of its reverse, or -1 where the model
            sees none. It then decides the directions. By default the first relation that fits the two ends.
        names: With types, what their numbers stand for.
        edge_values: For the graph's `edge_weight` and `edge_attr`, as far as it has them, an entry for each of `edges`.
            Both directions share it. By default the threat's `fake_edge`, or else typical real ones.
    """

    features: Tensor
    edges: Tensor
    directed: bool = False
    relations: Tensor | None = None
    names: TypeNames | None = None
    edge_values: EdgeEntries | None = None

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
        if self.relations is not None and (self.relations.shape != edges.shape or self.relations.dtype != torch.long):
            raise InvalidInjectionError(f"relations must be whole numbers of the edges' shape, {tuple(edges.shape)}.")
        if not isinstance(self.edge_values, Mapping | None):
            raise InvalidInjectionError("edge_values must map edge_weight and edge_attr to their entries.")
        values = {name: torch.as_tensor(each).detach().cpu() for name, each in (self.edge_values or {}).items()}
        object.__setattr__(self, "edge_values", values or None)
        for name, each in values.items():
            if each.shape[:1] != (self.num_edges,):
                raise InvalidInjectionError(f"The injection's {name} must have an entry for each of its edges.")

    @classmethod
    def empty(cls, graph: Graph) -> Injection:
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
        if self.relations is None and self.directed:
            return self.edges
        both = torch.cat([self.edges, self.edges.flip(0)], dim=1)
        return both if self.relations is None else both[:, self.relations.flatten() != NO_RELATION]

    @property
    def edge_type(self) -> Tensor | None:
        """The relation of each edge in `edge_index`."""
        return None if self.relations is None else self.relations[self.relations != NO_RELATION]

    @property
    def listed_values(self) -> EdgeEntries | None:
        """The values of each edge in `edge_index`."""
        if self.edge_values is None:
            return None
        links = torch.arange(self.num_edges).repeat(1 if self.relations is None and self.directed else 2)
        links = links if self.relations is None else links[self.relations.flatten() != NO_RELATION]
        return {name: values[links] for name, values in self.edge_values.items()}

    def link_relations(self, graph: Graph) -> Ints:
        """One relation for each link: its own or its reverse's, which have the same rules for values."""
        return self.link_types(graph).numpy().max(0)

    def with_values(self, choice: EdgeChoice | None, graph: Graph) -> Injection:
        """With the choice's values, unless it has its own."""
        if choice is None or self.edge_values is not None:
            return self
        # A one-way link moves only its receiver.
        first, second = self.edges.where(self.link_types(graph)[1] != NO_RELATION, self.edges.flip(0)).numpy()
        return replace(self, edge_values=choice(first, second, self.link_relations(graph)))

    def edge_numbers(self, graph: Graph) -> Tensor | None:
        """With types, for the real edges and then the new ones. A new one counts on from the last by its relation."""
        if (added := self.edge_type) is None:
            return None
        return torch.cat([torch.arange(graph.num_listed), graph.num_listed + added])

    def link_types(self, graph: Graph) -> Tensor:
        """`relations`, or their default."""
        if self.relations is not None:
            return self.relations
        if graph.types is None or graph.types.is_plain:
            return torch.tensor([[0], [NO_RELATION if self.directed else 0]]).repeat(1, self.num_edges)
        fitting = torch.full((2, len(graph.types.nodes), len(graph.types.nodes)), NO_RELATION)
        for link, ends in reversed(graph.types.links.items()):
            fitting[:, *ends] = torch.tensor(link)
        kinds = torch.cat([torch.from_numpy(graph.node_type), graph.types.of_rows(self.features)])
        return fitting[:, *kinds[self.edges]]

    def on(self, graph: Graph) -> Injection:
        """With the relations and names filled in, if the graph has types."""
        if graph.types is None or (self.relations is not None and self.names is not None):
            return self
        return replace(self, relations=self.link_types(graph), names=graph.types.names)

    def with_edges(self, chosen: Ints | Bools) -> Injection:
        kept = torch.from_numpy(np.arange(self.num_edges)[chosen])
        relations = None if self.relations is None else self.relations[:, kept]
        values = {name: each[kept] for name, each in (self.edge_values or {}).items()}
        return replace(self, edges=self.edges[:, kept], relations=relations, edge_values=values)

    def joined(self, other: Injection, graph: Graph) -> Injection:
        """With the other's fake nodes after these. If only one has edge values, the other's are typical real ones."""
        edges = torch.cat([self.edges, other.edges + self.num_nodes * (other.edges >= graph.num_nodes)], dim=1)
        is_typed = self.relations is not None
        relations = torch.cat([self.link_types(graph), other.link_types(graph)], dim=1) if is_typed else None
        features = torch.cat([self.features, other.features.to(self.features)])
        values = None
        if self.edge_values or other.edge_values:
            own, others = (each.edge_values or each._typical_values(graph) for each in (self, other))
            values = {name: torch.cat([own[name], others[name]]) for name in own}
        return replace(self, features=features, edges=edges, relations=relations, edge_values=values)

    def _typical_values(self, graph: Graph) -> EdgeEntries:
        relations = self.link_relations(graph).tolist()
        relations = list(map(graph.types.valued, relations)) if graph.types else relations
        return {name: rows[relations] for name, rows in fake_edge_values(graph, None).items()}

    def with_features(self, features: Tensor) -> Injection:
        return replace(self, features=features)

    def joins_real_nodes(self, graph: Graph) -> Bools:
        """Which edges a controlled node adds to another real one."""
        return np.maximum(*self.edges.numpy()) < graph.num_nodes

    def keeping(self, fakes: Ints, graph: Graph) -> Injection:
        """Only these fake nodes, counted from 0, with their edges. Edges between real nodes stay too."""
        numbers = np.concatenate([np.arange(graph.num_nodes), np.full(self.num_nodes, -1)])
        numbers[graph.num_nodes + fakes] = graph.num_nodes + np.arange(len(fakes))
        edges = numbers[self.edges.numpy()]
        return replace(self, features=self.features[fakes], edges=torch.from_numpy(edges)).with_edges(
            (edges >= 0).all(0)
        )

    @property
    def tensors(self) -> dict[str, Tensor]:
        """As a file holds them."""
        relations = {} if self.relations is None else {"relations": self.relations}
        return {"features": self.features, "edges": self.edges, **relations, **(self.edge_values or {})}

    @classmethod
    def of_tensors(cls, tensors: Mapping[str, Tensor], directed: bool, names: TypeNames | None = None) -> Injection:
        values = {name: tensors[name] for name in EDGE_FIELDS if name in tensors}
        return cls(tensors["features"], tensors["edges"], directed, tensors.get("relations"), names, values)

    def pack(self) -> bytes:
        settings = {"directed": self.directed, "names": self.names}
        return pack_tensors("injection", INJECTION_FORMAT, self.tensors, settings)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a safetensors file."""
        check_writable(Path(path), overwrite)
        write_atomically(Path(path), self.pack())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Injection:
        tensors, header = read_tensors(Path(path), "injection", INJECTION_FORMAT)
        try:
            names = TypeAdapter(TypeNames | None).validate_python(header.get("names"))
            return cls.of_tensors(tensors, bool(header["directed"]), names)
        except KeyError as error:
            raise InputError(f"{path} is damaged: it has no {error}.") from error
        except ValidationError as error:
            raise InputError(f"{path} is damaged: the names of its types cannot be read.") from error

    def check_fits(self, graph: Graph) -> None:
        """Refuse an injection that makes no sense on this graph, under any threat."""
        if self.names not in (None, graph.types and graph.types.names) or (
            self.relations is not None and not graph.types
        ):
            raise InvalidInjectionError("The injection was made for other types of node and edge, or another order.")
        if self.features.shape[1] != graph.num_features:
            raise InvalidInjectionError(
                f"Fake nodes have {self.features.shape[1]:,} features, but real ones have {graph.num_features:,}."
            )
        if not self.features.isfinite().all():
            raise InvalidInjectionError("The fake features hold NaN or an infinite value.")
        if self.edge_values is not None:
            _check_values(self.edge_values, graph.edge_values)
        edges = self.edges.numpy()
        last = graph.num_nodes + self.num_nodes - 1
        refuse_edges(edges, ((edges < 0) | (edges > last)).any(0), f"names a node outside 0 to {last}")
        refuse_edges(edges, edges[0] == edges[1], "is a self-loop")
        if graph.types is not None and graph.has_schema:
            kinds = np.concatenate([graph.node_type, graph.types.of_rows(self.features).numpy()])
            pairs = zip(self.link_types(graph).T.tolist(), kinds[edges].T.tolist(), strict=True)
            fits = [graph.types.links.get(LinkType(*link)) == tuple(ends) for link, ends in pairs]
            why = "is of no relation between its ends' types, or is not mirrored as that relation is"
            refuse_edges(edges, ~np.array(fits, dtype=bool), why)
        elif self.relations is not None:
            refuse_edges(
                edges,
                (self.relations != replace(self, relations=None).link_types(graph)).any(0).numpy(),
                "is of no relation",
            )

    def apply[GraphLike: (Graph, Data, HeteroData)](self, graph: GraphLike, fake_edge: FakeEdge = None) -> GraphLike:
        """A copy of the graph with the fake nodes and edges last. The nodes are unlabelled and in no split.

        In a `HeteroData`, they come last in their type. `fake_edge` is for an injection without `edge_values`.
        """
        if isinstance(graph, Graph):
            return self._applied(graph, fake_edge)
        if isinstance(graph, HeteroData):
            first = self.names.nodes[0] if self.names and self.names.nodes[0] in graph.node_types else None
            return extended_hetero(graph, self._applied(as_graph(graph, first), fake_edge))
        # An injection without relations was made for the rows and edges alone.
        is_plain = isinstance(graph, Data) and self.relations is None
        attacked = self._applied(without_types(graph) if is_plain else as_graph(graph), fake_edge)
        ready = {"x": attacked.x, "edge_index": attacked.edge_index, **attacked.edge_values}
        if attacked.types is not None and attacked.edge_type is not None:
            codes = node_codes(attacked.types, attacked.x), relation_codes(attacked.types)[attacked.edge_type]
            ready |= {name: code for name, code in zip(TYPE_FIELDS, codes, strict=True) if name in graph}
            ready["x"] = attacked.x[:, : attacked.types.width]
        if attacked.integer_features and ready["x"].to(graph.x.dtype).to(ready["x"].dtype).equal(ready["x"]):
            ready["x"] = ready["x"].to(graph.x.dtype)
        return self._extend(graph, ready)

    def _applied(self, graph: Graph, fake_edge: FakeEdge) -> Graph:
        self.check_fits(graph)
        typed = self.on(graph)
        added, relations = typed.edge_index, typed.edge_type
        values = typed.listed_values or {
            name: rows[added[0] * 0 if relations is None else relations]
            for name, rows in fake_edge_values(graph, fake_edge).items()
        }
        changes: dict[str, Any] = {
            name: torch.cat([real, values[name].to(real.dtype)]) for name, real in graph.edge_values.items()
        }
        if graph.edge_type is not None and relations is not None:
            changes["edge_type"] = torch.cat([graph.edge_type, relations])
        return replace(
            graph,
            x=torch.cat([graph.x, self.features.to(graph.x.dtype)]),
            edge_index=torch.cat([graph.edge_index, added], dim=1),
            y=torch.cat([graph.y, graph.y.new_full((self.num_nodes,), UNLABELLED)]),
            node_ids=graph.node_ids and graph.node_ids + tuple(f"fake-{i}" for i in range(self.num_nodes)),
            **changes,
        )

    def _extend(self, data: Data, ready: dict[str, Tensor]) -> Data:
        attacked = copy.copy(data)
        for key, value in data:
            if key in ready or not isinstance(value, Tensor) or not value.dim():
                continue
            # Going by length alone is ambiguous when a graph has as many edges as nodes.
            if key.startswith("edge_") and len(value) == data.num_edges > 0:
                added = typical(value).expand(self.edge_index.shape[1], *value.shape[1:])
            elif len(value) == data.num_nodes:
                fill = UNLABELLED if key == "y" and value.dtype.is_signed else 0
                added = value.new_full((self.num_nodes, *value.shape[1:]), fill)
            else:
                attacked[key] = padded_splits(key, value, data.num_nodes, self.num_nodes)
                continue
            attacked[key] = torch.cat([value, added])
        attacked.update({key: value.to(data.x.device) for key, value in ready.items()})
        if "num_nodes" in data:
            attacked.num_nodes = len(ready["x"])
        return attacked


def _check_values(given: EdgeEntries, real: EdgeEntries) -> None:
    shapes = [{name: tuple(values.shape[1:]) for name, values in each.items()} for each in (given, real)]
    if shapes[0] != shapes[1]:
        raise InvalidInjectionError(f"A new edge's values have the shapes {shapes[0]}, but a real one's {shapes[1]}.")
    for name, values in given.items():
        if not values.isfinite().all():
            raise InvalidInjectionError(f"The injection's {name} holds NaN or an infinite value.")
        if not real[name].is_floating_point() and (values.to(real[name].dtype) != values).any():
            raise InvalidInjectionError(f"The injection's {name} holds a value that {real[name].dtype} cannot.")


def refuse_edges(edges: np.ndarray, wrong: np.ndarray | np.bool_, why: str) -> None:
    if wrong.any():
        source, target = edges[:, wrong.argmax()]
        raise InvalidInjectionError(f"The edge ({source}, {target}) {why}.")
