"""The last step of every reader: from arrays to a `Graph`, with notes on what was changed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from gatecrash.core.arrays import Floats, Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph import UNLABELLED, Column, Graph
from gatecrash.data import limits
from gatecrash.data.edges import Edges, tidy
from gatecrash.data.splits import Split
from gatecrash.data.tables.cells import Cells
from gatecrash.data.tables.labels import read_classes
from gatecrash.data.wording import count


def assemble(
    num_nodes: int,
    edges: Edges,
    features: Any,
    labels: Any,
    *,
    directed: bool,
    notes: Sequence[str],
    split: Split | None = None,
    node_ids: tuple[str, ...] | None = None,
    class_names: tuple[str, ...] = (),
    columns: tuple[Column, ...] = (),
) -> Graph:
    """`features` is a dense or sparse matrix, and `labels` holds numbers, names or one-hot rows. Both may be None."""
    limits.require_at_most(num_nodes, limits.MAX_NODES, "nodes")
    if not num_nodes:
        raise InputError("The graph has no nodes.")
    notes = list(notes)
    x = _identity(num_nodes, notes) if features is None else _dense(features, num_nodes)
    y, names = (np.full(num_nodes, UNLABELLED), ()) if labels is None else _classes(labels, num_nodes, notes)
    edges = tidy(edges, num_nodes, directed, notes)
    train, val, test = split or (np.empty(0, dtype=np.int64),) * 3
    return Graph(
        torch.from_numpy(x),
        torch.from_numpy(np.stack([edges.source, edges.target])),
        torch.from_numpy(y),
        train,
        val,
        test,
        node_ids=node_ids,
        class_names=class_names or names,
        columns=columns,
        edge_weight=_tensor(edges.weight),
        edge_attr=_tensor(edges.attributes),
        notes=tuple(notes),
    )


def _tensor(values: Floats | None) -> Tensor | None:
    return None if values is None else torch.from_numpy(values.astype(np.float32))


def _identity(num_nodes: int, notes: list[str]) -> Floats:
    limits.require_at_most(num_nodes, limits.MAX_FEATURELESS_NODES, "nodes for a graph without features")
    notes.append("There are no features, so each node was given a column of its own (the identity).")
    return np.eye(num_nodes, dtype=np.float32)


def _dense(features: Any, num_nodes: int) -> Floats:
    matrix: Any = features if scipy.sparse.issparse(features) else np.asarray(features)
    if matrix.ndim != 2 or matrix.shape[0] != num_nodes:
        raise InputError(f"The features must have a row for each of {num_nodes:,} nodes, not shape {matrix.shape}.")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"The features must be numbers, not {matrix.dtype} values.")
    limits.check_feature_shape(*matrix.shape)
    if not isinstance(matrix, np.ndarray):
        matrix = matrix.astype(np.float32).toarray()
    return np.ascontiguousarray(matrix, dtype=np.float32)


def _classes(labels: Any, num_nodes: int, notes: list[str]) -> tuple[Ints, tuple[str, ...]]:
    values = np.asarray(labels)
    if values.ndim not in (1, 2) or len(values) != num_nodes:
        raise InputError(f"The labels must hold a class for each of {num_nodes:,} nodes, not shape {values.shape}.")
    if values.ndim == 2 and values.shape[1] > 1:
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
