"""A PyG `Data` saved by `torch.save`. It is scored as stored: nothing is symmetrised, merged or dropped."""

import pickle
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import BaseStorage, EdgeStorage, GlobalStorage, NodeStorage

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import DATA_FIELDS, MASKS, Graph, as_graph
from gatecrash.core.runtime.files import load_weights_only
from gatecrash.data import limits
from gatecrash.data.reading import Options, reading
from gatecrash.data.wording import listing, quote

# HeteroData is on the list so that it can be refused by name.
SAFE_LIST = [Data, DataEdgeAttr, DataTensorAttr, GlobalStorage, HeteroData, BaseStorage, NodeStorage, EdgeStorage]


def read_saved_data(path: Path, options: Options) -> Graph:
    data = _as_data(_load(path), path.name)
    notes = ["A saved Data is used as stored: no edge is added, merged or dropped."]
    for name, value in data.to_dict().items():
        if isinstance(value, torch.Tensor):
            # A sparse or broadcast tensor can be vast, though its file is small.
            limits.require_at_most(value.numel(), limits.MAX_FEATURE_VALUES, f"values in {quote(name)}")
    if several := [mask for mask in MASKS if mask in data and torch.as_tensor(data[mask]).dim() == 2]:
        notes.append(f"The file holds {data[several[0]].shape[1]} splits, and the first is used.")
    if unread := sorted(set(data.keys()) - set(DATA_FIELDS)):
        notes.append(f"Not read: {listing(unread)}.")
    return replace(as_graph(data), notes=tuple(notes))


def _load(path: Path) -> Any:
    with reading(path):
        if zipfile.is_zipfile(path):
            limits.check_zip(path)
        try:
            with torch.sparse.check_sparse_tensor_invariants():
                return load_weights_only(path, SAFE_LIST)
        except pickle.UnpicklingError as error:
            asked = re.search(r"GLOBAL (\S+)", str(error))
            why = f"it asks for {quote(asked[1])}, which is not on the safe list" if asked else "it is not a saved Data"
            raise InputError(f"Cannot read {path.name}: {why}. Save a Data that holds only tensors.") from error


def _as_data(stored: Any, name: str) -> Data:
    # An InMemoryDataset saves (graph, slices, ...), and has no slices if it holds one graph.
    if isinstance(stored, tuple) and len(stored) > 1 and not isinstance(stored[1], Data):
        if stored[1] and any(len(bounds) > 2 for bounds in stored[1].values()):
            raise InputError(f"{name} holds several graphs. gatecrash audits the nodes of one.")
        stored = stored[0]
    elif isinstance(stored, list) and len(stored) == 1:
        stored = stored[0]
    if isinstance(stored, HeteroData):
        raise InputError(f"{name} holds a HeteroData. gatecrash audits graphs with one type of node and of edge.")
    if isinstance(stored, dict) and "edge_index" in stored:
        return Data.from_dict(stored)
    if not isinstance(stored, Data):
        raise InputError(f"{name} holds a {type(stored).__name__}, not a PyG Data.")
    return stored
