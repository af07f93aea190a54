"""Stored values that follow from the graph, such as a degree. Fake nodes would change them, and an audit cannot.

Values are compared by rank on a sample, so that scaling or a logarithm hides nothing.
"""

from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from gatecrash.core.adjacency import Adjacency
from gatecrash.core.arrays import Ints
from gatecrash.core.graph import Graph
from gatecrash.core.seeds import stream

SAMPLED_NODES, SAMPLED_EDGES, CANDIDATES = 256, 1024, 2**15
MOST_NEIGHBOURS = 2_000
LEAST_VARYING = 16
"""A value that differs from its median in fewer sampled rows could match by chance."""
SAME_ORDER, SAME_LINE = 0.99, 0.9999
CLEARLY_CLOSER = 10

Source = tuple[str, int | None]
"""What a value follows from, in words, and the feature that those words are about, if any."""


def derived_features(graph: Graph) -> dict[int, Source]:
    found: dict[int, Source] = {}
    for side, neighbours in enumerate([graph.incoming] if graph.is_symmetric else [graph.incoming, graph.outgoing]):
        if len(nodes := _sample(graph, neighbours)) < 2 * LEAST_VARYING:
            continue
        own = graph.rows(nodes).double().numpy()
        if not len(features := np.flatnonzero(_varies(own))):
            continue
        own, degree = own[:, features], neighbours.degree(nodes)
        ranks = _ranks(own)
        for words, values in _of_links(graph, nodes, side):
            for column in np.flatnonzero(np.abs(ranks.T @ _ranks(values)).max(1) >= SAME_ORDER):
                found.setdefault(int(features[column]), (words, None))

        # Where neighbours are alike, a column matches the aggregates of its own twin.
        to_twin = 1 - np.abs(ranks.T @ ranks)
        aggregates = _aggregates(graph, neighbours, nodes, features, own)
        scores = [(words, ranks.T @ _ranks(values), SAME_ORDER) for words, values in aggregates]
        # Once its source is centred, a sum also differs from the stored one by a multiple of the degree.
        scores.append((aggregates[1][0], _apart_from(degree, own).T @ _apart_from(degree, aggregates[1][1]), SAME_LINE))
        best: dict[int, tuple[float, Source]] = {}
        for words, correlation, least in scores:
            distance = 1 - np.abs(correlation)
            for column, source in np.argwhere((distance <= 1 - least) & (to_twin > CLEARLY_CLOSER * (1 - least) / 2)):
                match = round(float(distance[column, source]), 5), (words, int(features[source]))
                best[column] = min(best.get(column, match), match, key=lambda pair: pair[0])
        found = {int(features[column]): source for column, (_, source) in best.items()} | found
    return dict(sorted(found.items()))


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


def _sample(graph: Graph, neighbours: Adjacency) -> Ints:
    """Without isolated nodes, whose aggregates are a matter of convention."""
    nodes = stream(0, "derived features").choice(graph.num_nodes, min(CANDIDATES, graph.num_nodes), replace=False)
    degree = neighbours.degree(nodes)
    return np.sort(nodes[(degree > 0) & (degree <= MOST_NEIGHBOURS)][:SAMPLED_NODES])


def _of_links(graph: Graph, nodes: Ints, side: int) -> Iterator[tuple[str, np.ndarray]]:
    into, out = graph.incoming.degree(nodes), graph.outgoing.degree(nodes)
    yield "the degree", np.column_stack([into, out, into + out, graph.degrees[nodes]])
    for name, values in graph.edge_values.items():
        ends = graph.edge_index.numpy()[1 - side]
        edges = np.flatnonzero(np.isin(ends, nodes, kind="table"))
        edges = edges[np.argsort(ends[edges], kind="stable")]
        starts, counts = np.unique(ends[edges], return_index=True, return_counts=True)[1:]
        rows = values.reshape(len(values), -1)[edges].double().numpy()
        sums = np.add.reduceat(rows, starts)
        yield f"the links' {name}", np.hstack([sums, sums / counts[:, None], np.maximum.reduceat(rows, starts)])


def _aggregates(
    graph: Graph, neighbours: Adjacency, nodes: Ints, features: Ints, own: np.ndarray
) -> list[tuple[str, np.ndarray]]:
    """The mean comes first, and then the sum."""
    parts, x = [], graph.x.numpy()
    for node in nodes:
        around = neighbours.neighbours[neighbours.pointers[node] : neighbours.pointers[node + 1]]
        rows = x[around][:, features].astype(float)
        parts.append([rows.sum(0), rows.max(0), rows.min(0), (neighbours.degree(around) + 1) ** -0.5 @ rows])
    total, highest, lowest, scaled = np.array(parts).swapaxes(0, 1)
    degree = neighbours.degree(nodes)[:, None]
    return [
        ("the neighbours' mean", total / degree),
        ("the neighbours' sum", total),
        ("the neighbours' maximum", highest),
        ("the neighbours' minimum", lowest),
        ("the neighbourhood's mean", (total + own) / (degree + 1)),
        ("the neighbourhood's sum", total + own),
        ("the neighbourhood's maximum", np.maximum(highest, own)),
        ("the neighbourhood's normalised sum", scaled / np.sqrt(degree + 1) + own / (degree + 1)),
    ]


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
