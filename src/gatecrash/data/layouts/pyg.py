"""A PyG `Data` or `HeteroData` saved by `torch.save`. It is used as stored: nothing is added, merged or dropped."""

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
from gatecrash.core.graph import limits
from gatecrash.core.graph.from_pyg import DATA_FIELDS, TYPE_FIELDS, as_graph
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.split_fields import MADE_UP, StoredSplit, stored_split
from gatecrash.core.runtime.files import load_weights_only
from gatecrash.data import file_limits
from gatecrash.data.reading import Options, reading
from gatecrash.data.splits import RENAME_THE_SPLIT, refuse_unread_split
from gatecrash.data.wording import listing, quote

SAFE_LIST = [Data, DataEdgeAttr, DataTensorAttr, GlobalStorage, HeteroData, BaseStorage, NodeStorage, EdgeStorage]


def read_saved_data(path: Path, options: Options) -> Graph:
    data = _as_data(_load(path), path.name)
    fields = [item for store in data.stores for item in store.items()]
    for name, value in fields:
        if isinstance(value, torch.Tensor):
            # A sparse or broadcast tensor can be vast, though its file is small.
            limits.require_at_most(value.numel(), limits.MAX_FEATURE_VALUES, f"values in {quote(name)}")
    graph = as_stored(data, options)
    split = _split_of(data, graph)

    notes = [f"A saved {type(data).__name__} is used as stored: no edge is added, merged or dropped."]
    if split.stored > 1:
        notes.append(f"The file holds {split.stored} splits, and the first is used.")
    read = {*DATA_FIELDS, MADE_UP}
    if graph.types is not None:
        read |= {*TYPE_FIELDS, *(field for each in graph.types.nodes for field in each.id_fields)}
    read = read.difference(graph.other_inputs).union(split.fields)
    if unread := sorted({name for name, _ in fields} - read):
        notes.append(f"Not read: {listing(unread)}.")
    return replace(graph, notes=tuple(notes))


def as_stored(data: Data | HeteroData, options: Options) -> Graph:
    if isinstance(data, HeteroData):
        graph = as_graph(data, _labelled_type(data, options))
    else:
        options.refuse_columns("a Data")
        graph = as_graph(data)
    # A relation's masks are for predicting links.
    stores = [data.stores[0], *data.node_stores]
    arrays = {name for store in stores for name, value in store.items() if not isinstance(value, str | int | float)}
    refuse_unread_split(graph, sorted(arrays - {*_split_of(data, graph).fields}), RENAME_THE_SPLIT)
    return graph


def _split_of(data: Data | HeteroData, graph: Graph) -> StoredSplit:
    if not isinstance(data, HeteroData):
        return stored_split(data.to_dict(), graph.num_nodes)
    labelled = graph.types and graph.types.labelled_name
    return stored_split(data[labelled] if labelled else {}, len(graph.scored_nodes))


def _labelled_type(data: HeteroData, options: Options) -> str | None:
    """`--label TYPE.y` names the type that is classified."""
    options.refuse("a HeteroData", "id", "ignore", "directed", "allow_unknown_ids", "keep_repeats", "columns", "ends")
    choices = {f"{name}.y": name for name in data.node_types if "y" in data[name]}
    if options.label not in choices and (options.label is not None or len(choices) > 1):
        if not choices:
            raise InputError("A HeteroData without `y` takes no --label.")
        raise InputError(f"Name the HeteroData's classes: pass --label with one of: {listing(choices)}.")
    return choices.get(options.label or "")


def _load(path: Path) -> Any:
    with reading(path):
        if zipfile.is_zipfile(path):
            file_limits.check_zip(path)
        try:
            with torch.sparse.check_sparse_tensor_invariants():
                return load_weights_only(path, SAFE_LIST)
        except pickle.UnpicklingError as error:
            asked = re.search(r"GLOBAL (\S+)", str(error))
            why = f"it asks for {quote(asked[1])}, which is not on the safe list" if asked else "it is not a saved Data"
            raise InputError(f"Cannot read {path.name}: {why}. Save a Data that holds only tensors.") from error


def _as_data(stored: Any, name: str) -> Data | HeteroData:
    # An InMemoryDataset saves (graph, slices, ...), and has no slices if it holds one graph.
    if isinstance(stored, tuple) and len(stored) > 1 and not isinstance(stored[1], Data | HeteroData):
        if stored[1] and _holds_several(stored[1]):
            raise InputError(f"{name} holds several graphs. gatecrash audits the nodes of one.")
        stored = stored[0]
    elif isinstance(stored, list) and len(stored) == 1:
        stored = stored[0]
    if isinstance(stored, dict) and any(isinstance(key, tuple) for key in stored):
        return HeteroData.from_dict(stored)
    if isinstance(stored, dict) and "edge_index" in stored:
        return Data.from_dict(stored)
    if not isinstance(stored, Data | HeteroData):
        raise InputError(f"{name} holds a {type(stored).__name__}, not a PyG Data.")
    return stored


def _holds_several(slices: dict[Any, Any]) -> bool:
    return any(_holds_several(each) if isinstance(each, dict) else len(each) > 2 for each in slices.values())
