"""From PyG's typed graphs to one numbering of the nodes, with one table of features and a relation for each edge."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad
from torch_geometric.data import Data, HeteroData

from gatecrash.core.arrays import distinct, fingerprint
from gatecrash.core.errors import InputError, require_choice
from gatecrash.core.graph import limits
from gatecrash.core.graph.checks import exact_floats, needs_double
from gatecrash.core.graph.types import NO_RELATION, EdgeValues, NodeType, Relation, Types

EDGE_FIELDS = ("edge_weight", "edge_attr")
ID_FIELDS = ("node_id", "n_id")
MOST_IDS = 2**24
"""Whole numbers up to this are exact in a row of float32."""


class Flat(NamedTuple):
    """`nodes` is the store that holds the labels and splits of the first `size` nodes."""

    x: Tensor
    edge_index: Tensor
    edge_type: Tensor
    edge_values: dict[str, Tensor]
    types: Types
    nodes: Any
    size: int


def flattened(data: HeteroData, labelled: str | None) -> Flat:
    """The labelled type comes first, so that its nodes keep their numbers."""
    _check_sizes(data)
    first = _labelled_type(data, labelled)
    names = sorted(data.node_types, key=lambda name: name != first)
    if not data.edge_types:
        raise InputError("The HeteroData has no relations.")
    counts = [_count(data, name) for name in names]
    nodes = tuple(_node_type(data, name, count) for name, count in zip(names, counts, strict=True))
    starts = np.cumsum([0, *counts]).tolist()

    relations, parts = [], []
    doubles = [
        field for field in EDGE_FIELDS if _is_double([each[field] for each in data.edge_stores if field in each])
    ]
    for code, key in enumerate(data.edge_types):
        for name in key[::2]:
            require_choice(f"node type in the relation {key}:", name, names)
        source, target = names.index(key[0]), names.index(key[2])
        edges = _edges(data[key], key, (counts[source], counts[target]))
        parts.append(edges + edges.new_tensor([[starts[source]], [starts[target]]]))
        given = ((field, data[key][field]) for field in EDGE_FIELDS if field in data[key])
        values = tuple(_described(field, each, field in doubles) for field, each in given)
        relations.append(Relation(source, key[1], target, code, values=values))
    types = Types(nodes, _mirrored(relations, parts, starts[-1]), None if first is None else 0)

    is_double = any(data[name].get("x", torch.empty(0)).dtype == torch.float64 for name in names)
    x = torch.zeros(starts[-1], types.type_columns.stop, dtype=torch.float64 if is_double else torch.float32)
    for number, (each, count) in enumerate(zip(nodes, counts, strict=True)):
        rows, store = x[starts[number] : starts[number + 1]], data[each.name]
        rows[:, types.type_columns.start + number :][:, :1] = 1
        if each.width:
            rows[:, : each.width] = store.x.detach().to_dense().reshape(count, -1)
        for field in each.id_fields:
            rows[:, types.id_columns[number, field]] = store[field].flatten()
    edge_type = torch.arange(len(parts)).repeat_interleave(torch.tensor([part.shape[1] for part in parts]))
    held = [field for field in EDGE_FIELDS if any(field in data[key] for key in data.edge_types)]
    edge_values = {field: _joined_values(data, field, field in doubles) for field in held}
    return Flat(x, torch.cat(parts, dim=1), edge_type, edge_values, types, data[names[0]], counts[0])


def has_types(data: Data) -> bool:
    return any(_is_type(data, name) for name in ("node_type", "edge_type"))


def with_types(data: Data, x: Tensor, edge_index: Tensor) -> tuple[Tensor, Tensor, Types]:
    """For a `Data` with `node_type` or `edge_type`: `x` with the types' columns, and each edge's relation.

    An edge type that joins several pairs of node types is one relation for each pair.
    """
    given = {}
    for name, count in (("node_type", len(x)), ("edge_type", edge_index.shape[1])):
        given[name] = data[name].detach().cpu().long() if _is_type(data, name) else torch.zeros(count, dtype=torch.long)
        if len(given[name]) != count or (given[name] < 0).any():
            raise InputError(f"{name} must hold a number from 0 up for each of {count:,} {name[:4]}s.")
    codes, node_type = given["node_type"].unique(return_inverse=True)
    limits.require_at_most(len(codes), limits.MAX_NODE_TYPES, "node types")
    if len(codes) > 1:
        limits.check_padded(len(x), x.shape[1] + len(codes), "feature")
    node_names, edge_names = (getattr(data, f"_{name}_names", None) for name in given)
    nodes = tuple(
        NodeType(node_names[code] if node_names else str(code), code, (x.shape[1],)) for code in codes.tolist()
    )
    source, target = node_type[edge_index]
    keys, edge_type = ((given["edge_type"] * len(nodes) + source) * len(nodes) + target).unique(return_inverse=True)
    limits.require_at_most(len(keys), 2 * limits.MAX_RELATIONS, "relations, with their reverses")
    relations = []
    for key in keys.tolist():
        code, pair = divmod(key, len(nodes) ** 2)
        name = edge_names[code][1] if edge_names else str(code) if _is_type(data, "edge_type") else "to"
        relations.append(Relation(pair // len(nodes), name, pair % len(nodes), code))
    parts = edge_index[:, edge_type.argsort(stable=True)].split(edge_type.bincount().tolist(), dim=1)
    types = Types(nodes, _mirrored(relations, parts, len(x)), is_hetero=False)
    return torch.cat([x, one_hot(node_type).to(x)], dim=1) if len(nodes) > 1 else x, edge_type, types


def _check_sizes(data: HeteroData) -> None:
    """Every row is as wide as the widest type's, so the table can be vast though each type's is small."""
    limits.require_at_most(len(data.node_types), limits.MAX_NODE_TYPES, "node types")
    limits.require_at_most(len(data.edge_types), 2 * limits.MAX_RELATIONS, "relations, with their reverses")
    stated = sum(not name.startswith("rev_") for _, name, _ in data.edge_types)
    limits.require_at_most(stated, limits.MAX_RELATIONS, "relations")
    rows = sum(int(store.num_nodes or 0) for store in data.node_stores)
    limits.require_at_most(rows, limits.MAX_NODES, "nodes")
    marks = len(data.node_types) * (len(data.node_types) > 1)
    ids = sum(field in store for store in data.node_stores for field in ID_FIELDS)
    limits.check_padded(rows, _widest(data.node_stores, "x") + ids + marks, "feature")
    listed = sum(_widest([store], "edge_index") for store in data.edge_stores)
    limits.check_padded(listed, max(_widest(data.edge_stores, field) for field in EDGE_FIELDS), "edge")


def _widest(stores: Sequence[Any], field: str) -> int:
    return max((prod(getattr(store[field], "shape", ())[1:]) for store in stores if field in store), default=0)


def _is_type(data: Data, name: str) -> bool:
    value = data.get(name) if data.num_edges else None
    return isinstance(value, Tensor) and value.dim() == 1 and not value.is_floating_point()


def _labelled_type(data: HeteroData, named: str | None) -> str | None:
    if named is not None:
        require_choice("node type", named, data.node_types)
        return named
    found = [name for name in data.node_types if "y" in data[name] or len(data.node_types) == 1]
    if len(found) > 1:
        raise InputError(
            f"Several node types have labels: {', '.join(found)}. Name the one to classify with "
            f'Goal(node_type=...) or gatecrash.load(data, label="{found[0]}.y").'
        )
    return next(iter(found), None)


def _count(data: HeteroData, name: str) -> int:
    if not (count := data[name].num_nodes):
        raise InputError(f"The node type {name!r} has no nodes. Give it `x` or `num_nodes`.")
    return count


def _node_type(data: HeteroData, name: str, count: int) -> NodeType:
    store, code = data[name], data.node_types.index(name)
    x = store.get("x")
    if x is not None and not (isinstance(x, Tensor) and x.dim() and len(x) == count):
        raise InputError(f"The `x` of {name!r} must be a tensor with a row for each of {count:,} nodes.")
    whole = [f for f in ("x", *ID_FIELDS) if isinstance(store.get(f), Tensor) and not store[f].is_floating_point()]
    ids = [field for field in whole if store[field].numel() == count]
    ids = [field for field in ids if field != "x" or _is_numbering(store.x)]
    ids = [field for field in ids if field == "x" or store[field].long().abs().max() <= MOST_IDS]
    if "x" in whole:
        exact_floats(store.x.to_dense(), f"The `x` of {name!r}")
    return NodeType(name, code, None if x is None else tuple(x.shape[1:]), "x" in whole, tuple(ids))


def _is_numbering(values: Tensor) -> bool:
    """A run of whole numbers, in any order and from any start."""
    ordered = values.flatten().long().sort().values
    return bool((ordered.diff() == 1).all())


def _edges(store: Any, key: tuple[str, str, str], counts: tuple[int, int]) -> Tensor:
    edges = store.get("edge_index")
    if not isinstance(edges, Tensor) or edges.dim() != 2 or len(edges) != 2 or edges.is_floating_point():
        raise InputError(f"The relation {key} needs an edge_index of whole numbers, of shape (2, edges).")
    edges = torch.as_tensor(edges.detach().cpu().numpy()).long()
    for name, ends, count in zip(key[::2], edges, counts, strict=True):
        if len(wrong := ends[(ends < 0) | (ends >= count)]):
            raise InputError(f"The relation {key} names {name} {int(wrong[0])}, but those are 0 to {count - 1}.")
    for field in EDGE_FIELDS:
        if field in store and len(store[field]) != edges.shape[1]:
            raise InputError(f"The {field} of {key} must have one entry for each of {edges.shape[1]:,} edges.")
    return edges


def _is_double(parts: Sequence[Tensor]) -> bool:
    """Whether the relations' values need float64 to share one tensor."""
    has_floats = any(part.is_floating_point() for part in parts)
    return has_floats and any(part.dtype == torch.float64 or needs_double(part) for part in parts)


def _described(field: str, values: Tensor, is_double: bool) -> EdgeValues:
    is_whole = not values.is_floating_point()
    is_single = is_double and not is_whole and values.dtype != torch.float64
    return EdgeValues(field, tuple(values.shape[1:]), is_whole, is_single)


def _joined_values(data: HeteroData, field: str, is_double: bool) -> Tensor:
    """Narrower ones are padded. A relation without the field gets weights of 1, or attributes of 0."""
    given = {key: data[key][field].detach().cpu() for key in data.edge_types if field in data[key]}
    like, width = max(given.values(), key=Tensor.is_floating_point), max(prod(v.shape[1:]) for v in given.values())
    parts = []
    for key in data.edge_types:
        count = data[key].edge_index.shape[1]
        part = given[key] if key in given else like.new_full((count, width), field == "edge_weight")
        part = part.reshape(count, prod(part.shape[1:])).to(torch.float64 if is_double else like.dtype)
        parts.append(pad(part, (0, width - part.shape[1])))
    return torch.cat(parts).flatten() if all(values.dim() == 1 for values in given.values()) else torch.cat(parts)


def _mirrored(relations: list[Relation], parts: Sequence[Tensor], num_nodes: int) -> tuple[Relation, ...]:
    """Two relations mirror each other if one is named `rev_` after the other, or else if their edges do."""

    def pairs(edges: Tensor) -> str:
        return fingerprint([torch.from_numpy(distinct((edges[0] * num_nodes + edges[1]).numpy()))])

    ahead, back = [pairs(part) for part in parts], [pairs(part.flip(0)) for part in parts]
    reverse: dict[int, int] = {}
    for is_mirror in (
        lambda r, s: relations[s].name == f"rev_{relations[r].name}",
        lambda r, s: r == s and ahead[r] == back[r],
        lambda r, s: ahead[r] == back[s] and relations[r].code == relations[s].code,
        lambda r, s: ahead[r] == back[s],
    ):
        for r, one in enumerate(relations):
            for s, other in enumerate(relations):
                is_open = r not in reverse and s not in reverse
                if is_open and (one.source, one.target) == (other.target, other.source) and is_mirror(r, s):
                    reverse[r], reverse[s] = s, r
    return tuple(replace(each, reverse=reverse.get(r, NO_RELATION)) for r, each in enumerate(relations))
