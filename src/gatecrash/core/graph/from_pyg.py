"""A PyG `Data` or `HeteroData` as a `Graph`."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from gatecrash.core.errors import InputError
from gatecrash.core.graph import limits
from gatecrash.core.graph.checks import exact_floats
from gatecrash.core.graph.flattening import EDGE_FIELDS, flattened, has_types, with_types
from gatecrash.core.graph.graph import MASKS, UNLABELLED, Graph
from gatecrash.core.graph.split_fields import MADE_UP, digest_of, stored_split

DATA_FIELDS = ("x", "edge_index", "y", "num_nodes", *EDGE_FIELDS, *MASKS)
TYPE_FIELDS = ("node_type", "edge_type")

type AnyGraph = Graph | Data | HeteroData


def as_graph(graph: AnyGraph, node_type: str | None = None) -> Graph:
    """A `Graph` over the same values: nothing is symmetrised or normalised.

    `node_type` names the type that is classified, if a `HeteroData` leaves that open.
    """
    if isinstance(graph, Graph):
        return graph
    if isinstance(graph, HeteroData):
        return _from_hetero(graph, node_type)
    if not isinstance(graph, Data):
        raise InputError(f"Expected a gatecrash Graph, a PyG Data or a HeteroData, not {type(graph).__name__}.")
    plain = without_types(graph)
    if not has_types(graph):
        return plain
    x, edge_type, types = with_types(graph, plain.x, plain.edge_index)
    others = tuple(name for name in plain.other_inputs if name not in TYPE_FIELDS or graph[name].is_floating_point())
    return replace(plain, x=x, types=types, edge_type=edge_type, other_inputs=others)


def _from_hetero(data: HeteroData, node_type: str | None) -> Graph:
    x, edge_index, edge_type, edge_values, types, store, count = flattened(data, node_type)
    y, split = torch.full((len(x),), UNLABELLED), {}
    if types.labelled is not None:
        if (labels := _labels(store.get("y"), count)).shape != (count,):
            raise InputError(f"y must hold one class for each of {count:,} nodes, not {tuple(labels.shape)}.")
        limits.require_at_most(int(labels.max()) + 1, limits.MAX_CLASSES, "classes")
        y[:count], split = labels, _split(data, store, count)
    known = {*DATA_FIELDS, *(field for each in types.nodes for field in each.id_fields)}
    others = (key for each in data.stores for key, value in each.items() if isinstance(value, Tensor))
    other_inputs = tuple(key for key in dict.fromkeys(others) if key not in known)
    given: dict[str, Any] = edge_values | split
    given["integer_features"] = any(each.is_whole for each in types.nodes)
    return Graph(x, edge_index, y, **given, other_inputs=other_inputs, types=types, edge_type=edge_type)


def without_types(graph: Data) -> Graph:
    for key in ("x", "edge_index"):
        if not isinstance(getattr(graph, key), Tensor):
            raise InputError(f"The Data has no `{key}` tensor.")
    if graph.x.layout != torch.strided:
        limits.check_feature_shape(len(graph.x), prod(graph.x.shape[1:]))
    x = graph.x.detach().cpu().to_dense()
    is_integer = not x.is_floating_point() and not x.is_complex() and x.dtype != torch.bool
    if is_integer:
        x = exact_floats(x, "x")
    elif x.dtype != torch.float64:
        x = x.float()
    if graph.edge_index.is_floating_point():
        raise InputError(f"edge_index must hold whole numbers, not {graph.edge_index.dtype}.")
    edge_index, y = graph.edge_index.detach().cpu().long(), _labels(graph.y, len(x))
    weight, attr = (torch.as_tensor(graph[key]).detach().cpu() if key in graph else None for key in EDGE_FIELDS)
    others = tuple(key for key, value in graph if key not in DATA_FIELDS and not isinstance(value, str | int | float))
    given: dict[str, Any] = {"edge_weight": weight, "edge_attr": attr, "other_inputs": others}
    return Graph(x, edge_index, y, **_split(graph, graph.to_dict(), len(x)), **given, integer_features=is_integer)


def _split(data: Data | HeteroData, nodes: Mapping[str, Any], num_nodes: int) -> dict[str, Any]:
    """The arguments of `Graph` that the labelled nodes' store gives."""
    train, val, test = stored_split(nodes, num_nodes).nodes
    mark = getattr(data, MADE_UP, None)
    is_made_up = isinstance(mark, str) and mark == digest_of(test)
    return {"train": train, "val": val, "test": test, "split_is_made_up": is_made_up}


def _labels(y: Tensor | None, num_nodes: int) -> Tensor:
    if y is None:
        return torch.full((num_nodes,), UNLABELLED)
    y = torch.as_tensor(y).detach().cpu()
    if y.dim() == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.dim() == 2 and len(y) == num_nodes and ((y == 0) | (y == 1)).all() and (y.sum(1) > 1).any():
        raise InputError("y gives a node several labels. gatecrash audits one class for each node: pass one column.")
    if y.is_floating_point():
        y = y.nan_to_num(nan=UNLABELLED)
        if (y != y.round()).any():
            raise InputError("y holds fractions. gatecrash audits classifiers, so y must hold class numbers.")
    return y.long().clamp(min=UNLABELLED)
