"""The last step of every reader: from arrays to a `Graph`, with notes on what was changed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from gatecrash.core.arrays import Floats, Ints, row_blocks
from gatecrash.core.errors import InputError
from gatecrash.core.graph import limits
from gatecrash.core.graph.cache import GraphCache
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.graph import UNLABELLED, Graph
from gatecrash.core.graph.packed_ids import PackedIds
from gatecrash.core.graph.split_fields import Split
from gatecrash.data import file_limits
from gatecrash.data.derived import derived_as_listed
from gatecrash.data.edge_merge import tidy_on_disk
from gatecrash.data.edges import Edges, edge_floats, tidy, with_repeats
from gatecrash.data.mapping import as_tensor
from gatecrash.data.reading import Options
from gatecrash.data.spill import collect, spill_folder
from gatecrash.data.text.cells import Cells
from gatecrash.data.text.labels import read_classes
from gatecrash.data.wording import count


def assemble(
    num_nodes: int,
    edges: Edges,
    features: Any,
    labels: Any,
    *,
    options: Options,
    notes: Sequence[str],
    split: Split | None = None,
    node_ids: tuple[str, ...] | PackedIds | None = None,
    class_names: tuple[str, ...] = (),
    columns: tuple[Column, ...] = (),
    other_inputs: tuple[str, ...] = (),
) -> Graph:
    """`features` is a dense or sparse matrix, and `labels` holds numbers, names or one-hot rows. Both may be None."""
    file_limits.require_in_memory(num_nodes, limits.MAX_NODES, "nodes")
    if not num_nodes:
        raise InputError("The graph has no nodes.")
    notes, listed = list(notes), edges
    x = _identity(num_nodes, notes) if features is None else dense_features(features, num_nodes)
    y, names = (np.full(num_nodes, UNLABELLED), ()) if labels is None else class_numbers(labels, num_nodes, notes)
    if options.keep_repeats or spill_folder() is None:
        edges = (with_repeats if options.keep_repeats else tidy)(edges, num_nodes, options.directed, notes)
        edge_index, cache = torch.from_numpy(np.stack([edges.source, edges.target])), GraphCache()
    else:
        edges, structure = tidy_on_disk(edges, num_nodes, options.directed, notes)
        edge_index, cache = structure.edge_index, GraphCache().knowing("structure", [structure.edge_index], structure)
    train, val, test = split or (np.empty(0, dtype=np.int64),) * 3
    graph = Graph(
        as_tensor(x),
        edge_index,
        as_tensor(y),
        train,
        val,
        test,
        node_ids=node_ids,
        class_names=class_names or names,
        columns=columns,
        edge_weight=_tensor(edges.weight),
        edge_attr=_tensor(edges.attributes),
        edge_columns=listed.columns,
        notes=tuple(notes),
        other_inputs=other_inputs,
        cache=cache,
    )
    if features is None or edge_index.shape[1] == len(listed.source):
        return graph
    return replace(graph, derived_as_listed=derived_as_listed(graph, listed))


def _tensor(values: Floats | None) -> Tensor | None:
    return None if values is None else as_tensor(edge_floats(values))


def _identity(num_nodes: int, notes: list[str]) -> Floats:
    limits.require_at_most(num_nodes, limits.MAX_FEATURELESS_NODES, "nodes for a graph without features")
    notes.append("There are no features, so each node was given a column of its own (the identity).")
    return np.eye(num_nodes, dtype=np.float32)


def dense_features(features: Any, num_nodes: int) -> Floats:
    matrix: Any = features if scipy.sparse.issparse(features) else np.asarray(features)
    if matrix.ndim != 2 or matrix.shape[0] != num_nodes:
        raise InputError(f"The features must have a row for each of {num_nodes:,} nodes, not shape {matrix.shape}.")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"The features must be numbers, not {matrix.dtype} values.")
    file_limits.check_streamed_features(*matrix.shape)
    is_sparse = not isinstance(matrix, np.ndarray)
    if spill_folder() is None or (not is_sparse and matrix.dtype == np.float32 and matrix.flags.c_contiguous):
        return _floats(matrix)
    matrix = matrix.tocsr() if is_sparse else matrix
    return collect(_floats(matrix[rows]) for rows in row_blocks(*matrix.shape))


def _floats(matrix: Any) -> Floats:
    dense = matrix if isinstance(matrix, np.ndarray) else matrix.astype(np.float32).toarray()
    return np.ascontiguousarray(dense, dtype=np.float32)


def class_numbers(labels: Any, num_nodes: int, notes: list[str]) -> tuple[Ints, tuple[str, ...]]:
    values = np.asarray(labels)
    if values.ndim not in (1, 2) or len(values) != num_nodes:
        raise InputError(f"The labels must hold a class for each of {num_nodes:,} nodes, not shape {values.shape}.")
    if values.ndim == 2 and values.shape[1] > 1:
        limits.require_at_most(values.shape[1], limits.MAX_CLASSES, "classes")
        marks = (values != 0).sum(1)
        if marks.max() > 1:
            raise InputError(f"The labels give {count(int((marks > 1).sum()), 'node')} several classes. Give each one.")
        values = np.where(marks == 1, values.argmax(1), UNLABELLED)
        return values.astype(np.int64), tuple(map(str, range(np.shape(labels)[1])))
    values = values.reshape(-1)
    numbered = values.dtype.kind in "iu" and values.min() >= UNLABELLED and values.max() < num_nodes
    # Class numbers are kept, since a model's outputs follow them. -1 and 1 alone are two classes, though.
    if numbered and np.unique(values).tolist() != [-1, 1]:
        limits.require_at_most(int(values.max()) + 1, limits.MAX_CLASSES, "classes")
        return values.astype(np.int64), ()
    words = values.astype(str) if values.dtype.kind == "S" else values
    return read_classes(Cells.of(words.tolist()), "The labels", notes)
