"""Fake nodes and edges in a `HeteroData`, whose other fields stay as the user made them."""

import copy

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from gatecrash.core.graph.graph import UNLABELLED, Graph
from gatecrash.core.graph.split_fields import padded_splits
from gatecrash.core.graph.unflattening import as_hetero


def extended_hetero(data: HeteroData, attacked: Graph) -> HeteroData:
    """A copy with what the attacked graph has more. Fake nodes are unlabelled and in no split."""
    assert attacked.types is not None
    assert attacked.edge_type is not None
    full = as_hetero(attacked.types, attacked.x, attacked.edge_index, attacked.edge_type, attacked.edge_values)
    result = copy.copy(data)
    for name in (*data.node_types, *data.edge_types):
        is_nodes, old, new = isinstance(name, str), data[name], full[name]
        before, after = (each.num_nodes if is_nodes else each.edge_index.shape[1] for each in (old, new))
        for key, value in old.items() if after > before else ():
            if key == "edge_index":
                result[name][key] = new[key].to(value)
            elif key == "num_nodes":
                result[name][key] = after
            elif isinstance(value, Tensor) and value.shape[:1] == (before,):
                blank = UNLABELLED if key == "y" and value.dtype.is_signed else 0
                added = new[key][before:] if key in new else value.new_full((after - before, *value.shape[1:]), blank)
                result[name][key] = torch.cat([value.to_dense(), added.to(value.device, value.dtype)])
            elif is_nodes and isinstance(value, Tensor):
                result[name][key] = padded_splits(key, value, before, after - before)
    return result
