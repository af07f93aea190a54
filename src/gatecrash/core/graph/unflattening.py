"""From one numbering of the nodes back to what PyG's typed models take."""

from collections.abc import Mapping
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from gatecrash.core.graph.types import Types


def as_hetero(
    types: Types,
    x: Tensor,
    edge_index: Tensor,
    edge_type: Tensor,
    edge_values: Mapping[str, Tensor],
    overlaid: bool = False,
) -> HeteroData:
    """Each type's nodes keep their order, so fake ones come last.

    If `overlaid`, every node stands in every type, under its own number. A model that only passes messages then gives
    the same scores, since no edge reads a node in a type that it does not have. That is what the trace runs.
    """
    data, local = HeteroData(), None
    if len(types.nodes) > 1 and not overlaid:
        node_type = types.of_rows(x)
        local = torch.empty_like(node_type)
    for number, each in sorted(enumerate(types.nodes), key=lambda pair: pair[1].code):
        store, nodes = data[each.name], None
        if local is not None:
            nodes = (node_type == number).nonzero()[:, 0]
            local[nodes] = torch.arange(len(nodes), device=nodes.device)
        if each.width:
            own = _rows(x[:, : each.width], nodes)
            if each.is_whole and overlaid and len(types.nodes) > 1:
                # Another type's values would be no codes that the model knows.
                own = own * x[:, types.type_columns.start + number, None]
            own = own.reshape(-1, *each.shape or ())
            store.x = own.long() if each.is_whole else own
        elif each.shape is not None and "x" not in each.id_fields:
            store.x = _rows(x[:, :0], nodes)
        for field in each.id_fields:
            ids = _rows(x[:, types.id_columns[number, field]], nodes).long()
            store[field] = ids.reshape(-1, *each.shape or ()) if field == "x" else ids
        if "x" not in store:
            store.num_nodes = len(x if nodes is None else nodes)
    ends = edge_index if local is None else local[edge_index]
    for number, relation in enumerate(types.relations):
        store, chosen = data[types.key(number)], slice(None) if len(types.relations) == 1 else edge_type == number
        store.edge_index = ends[:, chosen]
        for field, shape, is_whole, is_single in relation.values:
            values = edge_values[field][chosen]
            values = values.long() if is_whole else values.to(x.dtype) if is_single else values
            store[field] = (values if values.dim() == 1 else values[:, : prod(shape)]).reshape(len(values), *shape)
    return data


def node_codes(types: Types, x: Tensor) -> Tensor:
    """Each row's type, as the model numbers it."""
    return torch.tensor([each.code for each in types.nodes], device=x.device)[types.of_rows(x)]


def relation_codes(types: Types) -> Tensor:
    return torch.tensor([each.code for each in types.relations])


def names_by_code(types: Types) -> dict[str, list[Any]]:
    """As `to_homogeneous()` leaves them on a `Data`."""
    nodes = {each.code: each.name for each in types.nodes}
    relations = {each.code: types.key(number) for number, each in enumerate(types.relations)}
    found: dict[str, dict[int, Any]] = {"_node_type_names": nodes, "_edge_type_names": relations}
    return {key: [names.get(code) for code in range(max(names) + 1)] for key, names in found.items()}


def _rows(values: Tensor, nodes: Tensor | None) -> Tensor:
    return values if nodes is None else values.index_select(0, nodes)
