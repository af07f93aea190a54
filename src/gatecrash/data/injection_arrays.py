"""An `Injection` from the arrays in which other tools give theirs."""

from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from gatecrash.core.errors import InputError, InvalidInjectionError, first_line
from gatecrash.core.graph import limits
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.injection import Injection, refuse_edges
from gatecrash.core.threat.threat import MOST_FAKE_EDGES
from gatecrash.data.array_files import edge_pairs
from gatecrash.data.wording import count

ROUNDING = 1e-5


def from_arrays(graph: Graph, features: Any, edges: Any, directed: bool = False) -> tuple[Injection, list[str]]:
    """The injection, and notes on what was done to the arrays. Whatever they hold of the real graph must be unchanged.

    Args:
        graph: The clean graph, of N nodes.
        features: The n fake rows, or all N + n rows.
        edges: Pairs of node numbers, or an adjacency matrix of shape (N + n, N + n) or (n, N + n).
        directed: Whether links go one way only: from the first of a pair, or from a matrix's row.
    """
    features, edges = _numbers(features, "features"), _numbers(edges, "edges")
    if features.ndim != 2 or features.shape[1] != graph.num_features:
        raise InputError(
            f"The injection's features must have shape (nodes, {graph.num_features}), not {features.shape}."
        )
    if _is_adjacency(edges, graph):
        fakes, (pairs, times) = edges.shape[1] - graph.num_nodes, _from_adjacency(edges, graph, directed)
    else:
        pairs = _from_list(edges, graph)
        has_real_rows = features.shape[0] > max(graph.num_nodes, pairs.max(initial=0))
        fakes = features.shape[0] - has_real_rows * graph.num_nodes
        pairs, times = np.unique(pairs, axis=1, return_counts=True)
    if not directed:
        pairs, merged = np.unique(np.sort(pairs, axis=0)[::-1], axis=1, return_inverse=True)
        most = np.zeros(pairs.shape[1], dtype=times.dtype)
        np.maximum.at(most, merged.ravel(), times)
        times = most
    if (times > 1).any() and graph.repeated_links:
        limits.require_at_most(int(times.sum()), MOST_FAKE_EDGES, "new edges")
        pairs, times = pairs.repeat(times.astype(np.int64), axis=1), times[:0]
    injection = Injection(_fake_rows(features, fakes, graph), torch.from_numpy(pairs.copy()), directed)
    injection.check_fits(graph)
    repeated = int((times > 1).sum())
    return injection, [f"The arrays repeat {count(repeated, 'edge')}. Each counts once."] if repeated else []


def _numbers(array: Any, what: str) -> Any:
    if isinstance(array, Tensor):
        array = array.detach().cpu()
        if array.layout != torch.strided:
            entries = array.to_sparse_coo().coalesce()
            array = scipy.sparse.coo_array((entries.values().numpy(), tuple(entries.indices().numpy())), array.shape)
    try:
        array = array if scipy.sparse.issparse(array) else np.asarray(array)
    except (TypeError, ValueError) as error:
        raise InputError(f"The injection's {what} are no array: {first_line(error)}.") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"The injection's {what} must be an array of numbers, not of {array.dtype} values.")
    return array


def _is_adjacency(edges: Any, graph: Graph) -> bool:
    """A list of pairs names a fake node, so it holds a number that no matrix of two rows would."""
    return scipy.sparse.issparse(edges) or (
        edges.ndim == 2
        and edges.size > 0
        and (2 not in edges.shape or (edges.shape[1] == graph.num_nodes + 2 and edges.max() < graph.num_nodes))
    )


def _from_adjacency(matrix: Any, graph: Graph, directed: bool) -> tuple[np.ndarray, np.ndarray]:
    """The new edges, and how often each is there."""
    real, total = graph.num_nodes, matrix.shape[-1]
    if matrix.ndim != 2 or total <= real or matrix.shape[0] not in (total, total - real):
        raise InputError(
            "The injection's edges must be pairs of node numbers, or an adjacency matrix of shape (N + n, N + n) or "
            f"(n, N + n) for n fake nodes and N = {real} real ones, not of shape {matrix.shape}."
        )
    entries = scipy.sparse.coo_array(matrix, dtype=np.float64, copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    is_square = matrix.shape[0] == total
    pairs = np.stack([entries.row, entries.col]).astype(np.int64) + np.array([[0 if is_square else real], [0]])
    is_new = (pairs >= real).any(0)
    new, times = pairs[:, is_new], entries.data[is_new]
    refuse_edges(
        new,
        ~np.isfinite(times) | (times < 1) | (times != times.round()),
        "has a weight. Give the adjacency matrix of zeros and ones, before any normalisation",
    )
    if is_square:
        _check_real_edges(pairs[:, ~is_new], graph, entries.data[~is_new])
    if is_square and not directed:
        one_way = ~np.isin(new[1] * total + new[0], new[0] * total + new[1])
        refuse_edges(new, one_way, "goes one way only. Make the matrix symmetric, or state a threat of one-way links")
    return new, times


def _from_list(edges: np.ndarray, graph: Graph) -> np.ndarray:
    pairs = np.stack(edge_pairs(edges, "The injection's edges", along_rows=True))
    is_new = (pairs >= graph.num_nodes).any(0)
    if edges.shape == (2, 2):
        return _two_edges(pairs, graph)
    if pairs.size and not is_new.any():
        raise InvalidInjectionError(f"No edge names a fake node. Number them from {graph.num_nodes}, after the real.")
    if not is_new.all():
        _check_real_edges(pairs[:, ~is_new], graph)
    return pairs[:, is_new]


def _two_edges(pairs: np.ndarray, graph: Graph) -> np.ndarray:
    """Rows or columns may be the edges. Only a reading in which each joins a fake node to another node can be meant."""
    readings = [p for p in (pairs, pairs.T) if ((p >= graph.num_nodes).any(0) & (p[0] != p[1])).all()]
    if len(readings) == 2 and not np.array_equal(pairs, pairs.T):
        raise InputError(
            f"The edges {pairs.tolist()} differ when read by rows and by columns. List both directions of each, "
            "or give an adjacency matrix."
        )
    return readings[0] if readings else pairs


def _check_real_edges(pairs: np.ndarray, graph: Graph, values: np.ndarray | None = None) -> None:
    """Self-loops are left out of the comparison, since tools add and drop them as their models need."""
    refuse_edges(pairs, (pairs < 0).any(0), "names a node under 0")
    clean = graph.edge_index.numpy()
    given_keys, clean_keys = (ends[0] * graph.num_nodes + ends[1] for ends in (pairs, clean))
    is_link = pairs[0] != pairs[1]
    rule = "An injection may not change the edges among real nodes"
    refuse_edges(pairs, is_link & ~np.isin(given_keys, clean_keys), f"is not in the graph. {rule}")
    refuse_edges(clean, (clean[0] != clean[1]) & ~np.isin(clean_keys, given_keys), f"of the graph is missing. {rule}")
    if values is not None and (values[is_link] != 1).any():
        weights = np.ones(len(clean_keys)) if graph.edge_weight is None else graph.edge_weight.flatten().numpy()
        expected = scipy.sparse.csr_array((weights, tuple(clean)), (graph.num_nodes,) * 2)[*pairs]
        differs = is_link & ~np.isclose(values, expected, rtol=ROUNDING)
        refuse_edges(pairs, differs, f"has another weight than in the graph. {rule}")


def _fake_rows(features: Any, fakes: int, graph: Graph) -> Tensor:
    real, given = graph.num_nodes, features.shape[0]
    if given not in (fakes, real + fakes):
        raise InputError(
            f"The adjacency matrix has {count(fakes, 'fake node')}, so the features must have {fakes:,} or "
            f"{real + fakes:,} rows, not {given:,}."
        )
    limits.check_feature_shape(*features.shape)
    dense = features if isinstance(features, np.ndarray) else features.toarray()
    rows = torch.from_numpy(np.array(dense, dtype=graph.x.numpy().dtype))
    if given > fakes:
        changed = ~rows[:real].isclose(graph.x, ROUNDING, ROUNDING).all(1)
        if changed.any():
            raise InvalidInjectionError(
                f"The features of real node {int(changed.nonzero()[0, 0])} differ from the graph's. "
                "If the other tool scaled them, scale the graph's in the same way."
            )
    return rows[given - fakes :].clone()
