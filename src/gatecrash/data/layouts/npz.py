"""A whole graph in one `.npz` file, under any of the sets of keys that the field uses."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gatecrash.core.errors import InputError
from gatecrash.core.graph import limits
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.split_fields import Split, part_named, stored_split
from gatecrash.data.array_files import adjacency_edges, edge_pairs, open_npz, read_sparse
from gatecrash.data.assembly import assemble
from gatecrash.data.edges import Edges, edge_floats
from gatecrash.data.reading import Options
from gatecrash.data.splits import RENAME_THE_SPLIT, refuse_unread_split
from gatecrash.data.wording import listing


class _Entries:
    """Finds entries under any of their names, and remembers which were read."""

    def __init__(self, file: Mapping[str, np.ndarray]) -> None:
        self.file = file
        self.unread = dict.fromkeys(file)

    def dense(self, *names: str) -> np.ndarray | None:
        for name in filter(self.unread.__contains__, names):
            del self.unread[name]
            try:
                return self.file[name]
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                raise InputError(
                    f"The entry {name!r} is pickled, which is not safe to read. If you trust the file, open it with "
                    "np.load(path, allow_pickle=True), and save plain arrays with "
                    "np.savez(path, edge_index=..., x=..., y=...)."
                ) from error
        return None

    def sparse(self, *prefixes: str) -> Any:
        for prefix in prefixes:
            if f"{prefix}shape" in self.unread and f"{prefix}data" in self.unread:
                for part in ("data", "indices", "indptr", "shape", "format", "row", "col", "coords", "_is_array"):
                    self.unread.pop(prefix + part, None)
                return read_sparse(self.file, prefix)
        return None

    def matrix(self, prefixes: tuple[str, ...], names: tuple[str, ...]) -> Any:
        sparse = self.sparse(*prefixes)
        return self.dense(*names) if sparse is None else sparse


def read_npz(path: Path, options: Options) -> Graph:
    with open_npz(path) as file:
        entries, notes = _Entries(file), list[str]()
        features = entries.matrix(
            ("attr_", "attr_matrix.", "features_"), ("attr_matrix", "node_features", "features", "node_feat", "x")
        )
        labels = entries.dense("labels", "node_labels", "node_label", "label", "y", "target")
        if labels is None and (marks := entries.sparse("labels_")) is not None:
            limits.require_at_most(marks.shape[1], limits.MAX_CLASSES, "classes")
            labels = marks.toarray()
        num_nodes, edges = _edges(entries, features, labels, path.name)
        split = _split(entries, num_nodes, notes)
        node_ids, class_names = _names(entries, "node_names"), _names(entries, "class_names")
        if node_ids and not len(set(node_ids)) == len(node_ids) == num_nodes:
            notes.append("'node_names' does not name each node once, so nodes go by their numbers.")
            node_ids = ()
        if entries.unread:
            notes.append(f"Not read: {listing(entries.unread)}.")
        graph = assemble(
            num_nodes,
            edges,
            features,
            labels,
            options=options,
            notes=notes,
            split=split,
            node_ids=node_ids or None,
            class_names=class_names,
            other_inputs=tuple(entries.unread),
        )
    refuse_unread_split(graph, entries.unread, RENAME_THE_SPLIT)
    return graph


def _edges(entries: _Entries, features: Any, labels: np.ndarray | None, name: str) -> tuple[int, Edges]:
    adjacency = entries.matrix(("adj_", "adj_matrix.", ""), ("adj", "adj_matrix"))
    if adjacency is not None:
        return adjacency_edges(adjacency)
    pairs = entries.dense("edges", "edge_index")
    if pairs is None:
        # A dictionary or a sparse matrix that was passed to np.savez lies pickled under some other name.
        for key in list(entries.unread):
            entries.dense(key)
        raise InputError(f"{name} has no edges under edges, edge_index or adj_*. It has {listing(entries.file)}.")
    source, target = edge_pairs(pairs, f"The edges of {name}", along_rows="edges" not in entries.file)
    weight, attributes = entries.dense("edge_weight"), entries.dense("edge_attr")
    sizes = [rows.shape[0] for rows in (features, labels) if rows is not None]
    return sizes[0] if sizes else int(pairs.max()) + 1, Edges(
        source,
        target,
        None if weight is None else edge_floats(weight).reshape(-1),
        None if attributes is None else edge_floats(attributes).reshape(len(attributes), -1),
    )


def _split(entries: _Entries, num_nodes: int, notes: list[str]) -> Split:
    named = [name for name in entries.unread if part_named(name) is not None]
    split = stored_split({name: entries.dense(name) for name in named}, num_nodes)
    if split.stored > 1:
        notes.append(f"The file holds {split.stored} splits, and the first is used.")
    return split.nodes


def _names(entries: _Entries, key: str) -> tuple[str, ...]:
    try:
        names = entries.dense(key)
    except InputError:
        # Pickled names are not needed, and are reported with the other unread entries.
        entries.unread[key] = None
        return ()
    return () if names is None else tuple(name.strip() for name in names.astype(str).tolist())
