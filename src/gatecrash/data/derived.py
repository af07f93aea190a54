"""Stored values that follow from the graph, such as a degree. Fake nodes would change them, and an audit cannot.

Values are compared by rank on a sample, so that scaling or a logarithm hides nothing.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from scipy.stats import rankdata

from gatecrash.core.arrays import Ints, row_blocks
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.graph import Derivation, Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.data.edges import Edges

SAMPLED_NODES, SAMPLED_EDGES = 256, 1024
CANDIDATES, LISTED_CANDIDATES = 2**15, 2**10
MOST_NEIGHBOURS = 2_000
LEAST_VARYING = 16
"""A value that differs from its median in fewer sampled rows could match by chance."""
SAME_ORDER, SAME_LINE = 0.99, 0.9999
SAME_ORDER_OF_THE_REST = 0.9
CLEARLY_CLOSER, ROUNDING = 10, 1e-4
LEAST_STEPS, LEAST_EXPECTED = 4, 2
DEGREE, SUM = "the degree", "the neighbours' sum"


def derived_features(graph: Graph, candidates: Ints | None = None) -> dict[int, Derivation]:
    """`candidates` are the nodes to sample from, if the graph holds only their edges."""
    found = {feature: how for feature, how in graph.derived_as_listed.items() if feature < graph.num_features}
    candidates = _candidates(graph, CANDIDATES) if candidates is None else candidates
    for side, neighbours in enumerate([graph.incoming] if graph.is_symmetric else [graph.incoming, graph.outgoing]):
        # The aggregates of an isolated node are a matter of convention.
        degree = neighbours.degree(candidates)
        nodes = np.sort(candidates[(degree > 0) & (degree <= MOST_NEIGHBOURS)][:SAMPLED_NODES])
        if len(nodes) >= 2 * LEAST_VARYING and _varies(own := graph.rows(nodes).double().numpy()).any():
            found = _from_neighbours(graph, neighbours, nodes, own) | _from_links(graph, nodes, side, own) | found
    return dict(sorted(found.items()))


def derived_as_listed(graph: Graph, listed: Edges) -> dict[int, Derivation]:
    """Features are computed from a table's own rows, before edges are merged or reversed."""
    nodes = _candidates(graph, LISTED_CANDIDATES)
    is_chosen = np.zeros(graph.num_nodes, dtype=bool)
    is_chosen[nodes] = True
    touching = [
        rows.start + np.flatnonzero(is_chosen[listed.source[rows]] | is_chosen[listed.target[rows]])
        for rows in row_blocks(len(listed.source))
    ]
    some = listed.take(np.concatenate(touching))
    weight, attr = (None if values is None else torch.from_numpy(values) for values in (some.weight, some.attributes))
    edge_index = torch.from_numpy(np.stack([some.source, some.target]).astype(np.int64))
    return derived_features(replace(graph, edge_index=edge_index, edge_weight=weight, edge_attr=attr), nodes)


def _from_links(graph: Graph, nodes: Ints, side: int, own: np.ndarray) -> dict[int, Derivation]:
    features = np.flatnonzero(_varies(own))
    ranks = _ranks(own[:, features]).T
    found: dict[int, Derivation] = {}
    for words, values in _of_links(graph, nodes, side):
        for column, source in np.argwhere(np.abs(ranks @ _ranks(values)) >= SAME_ORDER):
            if _holds_among_the_rest(own[:, features[column]], values[:, source]):
                found.setdefault(int(features[column]), (words, None))
    return dict.fromkeys(_in_steps_of(graph.degrees[nodes], own), (DEGREE, None)) | found


def _in_steps_of(degree: Ints, own: np.ndarray) -> list[int]:
    """Clipped, binned or one-hot degrees. With a few steps only, they may be kinds of node that differ in degree."""
    _, first, group, sizes = np.unique(degree, return_index=True, return_inverse=True, return_counts=True)
    follows = (own == own[first[group]]).all(0) & _varies(own[sizes[group] > 1]) if sizes.max() > 1 else False
    features = np.flatnonzero(follows)
    return features.tolist() if len(features) and len(np.unique(own[:, features], axis=0)) >= LEAST_STEPS else []


def _from_neighbours(graph: Graph, neighbours: Adjacency, nodes: Ints, own: np.ndarray) -> dict[int, Derivation]:
    aggregates, degree = _aggregates(graph, neighbours, nodes, own), neighbours.degree(nodes)
    features, sources = (np.flatnonzero(_varies(values)) for values in (own, aggregates[SUM]))
    ranks = _ranks(own[:, features]).T
    scores = [(words, ranks @ _ranks(values[:, sources]), SAME_ORDER) for words, values in aggregates.items()]
    # Once its source is centred, a sum also differs from the stored one by a multiple of the degree.
    linear = _apart_from(degree, own[:, features]).T @ _apart_from(degree, aggregates[SUM][:, sources])
    # Where neighbours are alike, a column matches the aggregates of its own twin.
    to_twin = 1 - np.abs(ranks @ _ranks(own[:, sources])) - ROUNDING

    matches = []
    for order, (words, correlation, least) in enumerate([*scores, (SUM, linear, SAME_LINE)]):
        distance = (1 - np.abs(correlation)).clip(0)
        for row, column in np.argwhere((distance <= 1 - least) & (CLEARLY_CLOSER * distance < to_twin)):
            matches.append((round(float(distance[row, column]), 5), order, words, features[row], sources[column]))
    found: dict[int, Derivation] = {}
    for _, order, words, feature, source in sorted(matches):
        if feature in found or _marks_a_kind(own[:, feature], own[:, source]):
            continue
        if order == len(scores) or _holds_among_the_rest(own[:, feature], aggregates[words][:, source]):
            found[int(feature)] = words, int(source)
    return found


def _holds_among_the_rest(column: np.ndarray, candidate: np.ndarray) -> bool:
    """Two columns that are zero in the same rows agree closely by rank, whatever their other rows hold."""
    rest = column != np.median(column)
    if len(np.unique(column[rest])) == 1:
        return len(np.unique(candidate[rest])) == 1
    first, second = _ranks(np.column_stack([column[rest], candidate[rest]])).T
    return bool(abs(first @ second) >= SAME_ORDER_OF_THE_REST)


def _marks_a_kind(column: np.ndarray, source: np.ndarray) -> bool:
    """Where devices link only to users, being a device looks like having a neighbour who is a user."""
    if len(values := np.unique(column)) > 2:
        return False
    groups = (source[column == value] for value in values)
    return any(np.ptp(group) == 0 and len(group) * (source != group[0]).mean() >= LEAST_EXPECTED for group in groups)


def derived_edge_values(graph: Graph) -> list[str]:
    """Those of `edge_weight` and `edge_attr` that hold a normalisation by degree."""
    if not graph.edge_values or graph.edge_index.shape[1] < 2 * LEAST_VARYING:
        return []
    ends = graph.edge_index.numpy()
    edges = stream(0, "derived edges").choice(ends.shape[1], min(SAMPLED_EDGES, ends.shape[1]), replace=False)
    degrees = [
        side.degree(ends[:, edges]) + loops
        for side in (graph.incoming, graph.outgoing)
        for loops in (graph.self_loops[ends[:, edges]], 1)
    ]
    candidates = _ranks(np.column_stack([each for pair in degrees for each in (*pair, pair.prod(0))]))
    found = []
    for name, values in graph.edge_values.items():
        columns = values.reshape(len(values), -1)
        sample = columns[edges].double().numpy()
        follows = (np.abs(_ranks(sample).T @ candidates).max(1) >= SAME_ORDER) & _varies(sample)
        if follows.any() or (columns.shape[1] == 1 and any(_sums_to_one(columns.numpy()[:, 0], end) for end in ends)):
            found.append(name)
    return found


def _sums_to_one(weights: np.ndarray, nodes: Ints) -> bool:
    sums = np.bincount(nodes, weights)[np.bincount(nodes) > 1]
    return len(sums) >= LEAST_VARYING and np.allclose(sums, 1, atol=1e-3)


def _candidates(graph: Graph, count: int) -> Ints:
    return stream(0, "derived features").choice(graph.num_nodes, min(count, graph.num_nodes), replace=False)


def _of_links(graph: Graph, nodes: Ints, side: int) -> Iterator[tuple[str, np.ndarray]]:
    into, out = graph.incoming.degree(nodes), graph.outgoing.degree(nodes)
    yield DEGREE, np.column_stack([into, out, into + out, graph.degrees[nodes]])
    for name, values in graph.edge_values.items():
        ends = graph.edge_index.numpy()[1 - side]
        edges = np.flatnonzero(np.isin(ends, nodes, kind="table"))
        edges = edges[np.argsort(ends[edges], kind="stable")]
        starts, counts = np.unique(ends[edges], return_index=True, return_counts=True)[1:]
        rows = values.reshape(len(values), -1)[edges].double().numpy()
        sums = np.add.reduceat(rows, starts)
        yield f"the links' {name}", np.hstack([sums, sums / counts[:, None], np.maximum.reduceat(rows, starts)])


def _aggregates(graph: Graph, neighbours: Adjacency, nodes: Ints, own: np.ndarray) -> dict[str, np.ndarray]:
    parts, x = [], graph.x.numpy()
    for node in nodes:
        around = neighbours.neighbours[neighbours.pointers[node] : neighbours.pointers[node + 1]]
        rows = x[around].astype(float)
        parts.append([rows.sum(0), rows.max(0), rows.min(0), (neighbours.degree(around) + 1) ** -0.5 @ rows])
    total, highest, lowest, scaled = np.array(parts).swapaxes(0, 1)
    degree = neighbours.degree(nodes)[:, None]
    return {
        "the neighbours' mean": total / degree,
        SUM: total,
        "the neighbours' maximum": highest,
        "the neighbours' minimum": lowest,
        "the neighbourhood's mean": (total + own) / (degree + 1),
        "the neighbourhood's sum": total + own,
        "the neighbourhood's maximum": np.maximum(highest, own),
        "the neighbourhood's normalised sum": scaled / np.sqrt(degree + 1) + own / (degree + 1),
    }


def _varies(values: np.ndarray) -> np.ndarray:
    return (values != np.median(values, axis=0)).sum(0) >= LEAST_VARYING


def _ranks(values: np.ndarray) -> np.ndarray:
    return _unit(rankdata(values.astype(np.float32), axis=0) - (len(values) + 1) / 2, 1)


def _apart_from(degree: Ints, values: np.ndarray) -> np.ndarray:
    basis = np.linalg.qr(np.column_stack([np.ones(len(degree)), degree]))[0]
    return _unit(values - basis @ (basis.T @ values), np.linalg.norm(values, axis=0))


def _unit(columns: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    """Products of the results are correlations. What is only rounding error, beside `scale`, becomes zero."""
    lengths = np.linalg.norm(columns, axis=0)
    return (columns / np.where(lengths > 1e-5 * scale, lengths, np.inf)).astype(np.float32)
