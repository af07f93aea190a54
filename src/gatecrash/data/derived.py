"""Stored values that follow from the graph, such as a degree. Fake nodes would change them, and an audit cannot.

Values are compared by rank on a sample, so that scaling or a logarithm hides nothing.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import rankdata

from gatecrash.core.arrays import Ints, row_blocks
from gatecrash.core.graph.graph import Derivation, Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.data.aggregates import SUM, TWO_HOP_SUM, Aggregate, LabelCounts, Sources, over_one_hop, over_two_hops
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
FEW_COLUMNS = 256
"""With more, columns that take two values are a bag of words."""
MOST_RARE_COLUMNS, VALUES_SEARCHED = 16, 2**22
DEGREE = "the degree"


def derived_features(graph: Graph, candidates: Ints | None = None, hops: int = 2) -> dict[int, Derivation]:
    """`candidates` are the nodes to sample from, in a random order."""
    found = {feature: how for feature, how in graph.derived_as_listed.items() if feature < graph.num_features}
    candidates = _candidates(graph, CANDIDATES) if candidates is None else candidates
    sides, sources = [graph.incoming, graph.outgoing], Sources(graph)
    for side, neighbours in enumerate(sides[:1] if graph.is_symmetric else sides):
        # The aggregates of an isolated node are a matter of convention.
        degree = neighbours.degree(candidates)
        nodes = _sample(graph, candidates[(degree > 0) & (degree <= MOST_NEIGHBOURS)])
        if len(nodes) >= 2 * LEAST_VARYING and _varies(own := graph.rows(nodes).double().numpy()).any():
            aggregates = list(over_one_hop(sources, neighbours, sides[1 - side], nodes))
            if hops > 1 and (_are_graded(own).any() or own.shape[1] <= FEW_COLUMNS):
                aggregates += over_two_hops(sources, neighbours, nodes)
            near = _from_aggregates(sources, aggregates, nodes, neighbours.degree(nodes), own)
            found = near | _from_links(graph, nodes, side, own) | found
    return dict(sorted(found.items()))


def _sample(graph: Graph, candidates: Ints) -> Ints:
    """The first candidates, and further ones in which a rare column is set, as a count of fraudulent neighbours is."""
    nodes, searched = [candidates[:SAMPLED_NODES]], candidates[: VALUES_SEARCHED // max(graph.num_features, 1)]
    if len(searched) > SAMPLED_NODES:
        rows = graph.rows(searched).numpy()
        is_set = rows != np.median(rows[:SAMPLED_NODES], axis=0)
        is_rare = (is_set[:SAMPLED_NODES].sum(0) < LEAST_VARYING) & (is_set.sum(0) >= LEAST_VARYING)
        # A bag of words has rare columns by the thousand, and none that was computed.
        if is_rare.sum() <= MOST_RARE_COLUMNS:
            nodes += [searched[column][: 2 * LEAST_VARYING] for column in is_set.T[is_rare]]
    return np.unique(np.concatenate(nodes))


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
    return derived_features(replace(graph, edge_index=edge_index, edge_weight=weight, edge_attr=attr), nodes, hops=1)


def _from_links(graph: Graph, nodes: Ints, side: int, own: np.ndarray) -> dict[int, Derivation]:
    features = np.flatnonzero(_varies(own))
    ranks = _ranks(own[:, features]).T
    found: dict[int, Derivation] = {}
    for words, values in _of_links(graph, nodes, side):
        for column, source in np.argwhere(np.abs(ranks @ _ranks(values)) >= SAME_ORDER):
            if _holds_among_the_rest(own[:, features[column]], values[:, source]):
                found.setdefault(int(features[column]), (words, None))
    return dict.fromkeys(_in_steps_of(graph.degrees[nodes], own), (DEGREE, None)) | found


def _in_steps_of(counts: np.ndarray, own: np.ndarray) -> list[int]:
    """Columns that are a function of the counts, as clipped, binned or one-hot degrees and smoothed shares are.

    With a few steps only, they may be kinds of node that differ in those counts.
    """
    _, first, group, sizes = np.unique(counts, return_index=True, return_inverse=True, return_counts=True, axis=0)
    group = group.ravel()
    follows = (own == own[first[group]]).all(0) & _varies(own[sizes[group] > 1]) if sizes.max() > 1 else False
    features = np.flatnonzero(follows)
    return features.tolist() if len(features) and len(np.unique(own[:, features], axis=0)) >= LEAST_STEPS else []


class _Stored:
    """The sampled rows. What is worked out from them is kept, since dozens of aggregates are compared with them."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self._parts = values, dict[bytes, _Stored]()

    def at(self, places: Ints) -> _Stored:
        if (key := places.tobytes()) not in self._parts:
            self._parts[key] = _Stored(self.values[places])
        return self._parts[key]

    @cached_property
    def varying(self) -> Ints:
        return np.flatnonzero(_varies(self.values))

    @cached_property
    def ranks(self) -> np.ndarray:
        """Of the varying columns."""
        return _ranks(self.values[:, self.varying])

    @cached_property
    def flags(self) -> Ints:
        """The varying columns that take two values."""
        return self.varying[~_are_graded(self.values[:, self.varying])]


class _Match(NamedTuple):
    distance: float
    feature: int
    source: int


def _from_aggregates(
    sources: Sources, aggregates: list[Aggregate], nodes: Ints, degree: Ints, own: np.ndarray
) -> dict[int, Derivation]:
    """Each column gets its closest match or, of equals, the first."""
    twins, sums = sources.rows(nodes, hiding=False), next(each for each in aggregates if each.words == SUM)
    matches: list[tuple[_Match, Derivation]] = []
    stored = _Stored(own)
    for words, values, places in aggregates:
        found = _in_the_same_order(stored.at(places), values, twins[places])
        matches += [(match, sources.derivation(words, match.source)) for match in found]
    # Once its source is centred, a sum also differs from the stored one by a multiple of the degree.
    found = _close(stored, sums.values, twins, SAME_LINE, degree)
    matches += [(match, sources.derivation(SUM, match.source)) for match in found]
    graded = np.flatnonzero(_are_graded(own) if own.shape[1] > FEW_COLUMNS else _varies(own))
    stored = _Stored(own[:, graded])
    for each in aggregates if len(graded) else ():
        for counts in sources.label_counts(each) if each.words in (SUM, TWO_HOP_SUM) else ():
            found = _shares(counts, stored, twins, degree if each is sums else None)
            matches += [(match._replace(feature=int(graded[match.feature])), counts.derivation) for match in found]
    matches.sort(key=lambda pair: pair[0].distance)
    return {match.feature: how for match, how in reversed(matches)}


def _shares(counts: LabelCounts, own: _Stored, twins: np.ndarray, degree: Ints | None) -> Iterator[_Match]:
    """Of one class among the known labels nearby. Where none is known, the share is a matter of convention."""
    places = counts.places[is_known := counts.known > 0]
    shares = counts.of_class[is_known] / counts.known[is_known]
    yield from _in_the_same_order(own.at(places), shares[:, None], twins[places, counts.source, None])
    for rows, values in ((counts.places, counts.of_class), (places, shares)):
        flags = _flags_at_a_level(own.at(rows), values, twins[rows, counts.source])
        yield from (_Match(1 - SAME_ORDER, feature, counts.source) for feature in flags)
    for total in () if degree is None else (counts.known, degree):
        smoothed = set(_in_steps_of(np.column_stack([counts.of_class, total]), own.values))
        smoothed -= set(_in_steps_of(total, own.values) if smoothed else ())
        yield from (_Match(1 - SAME_ORDER, feature, counts.source) for feature in smoothed)


def _flags_at_a_level(own: _Stored, values: np.ndarray, twin: np.ndarray) -> list[int]:
    """Columns of two values that say whether `values` reach some level, and that are not the twin itself."""
    if len(own.values) < 2 * LEAST_VARYING:
        return []
    flags, column = own.values[:, own.flags], values[:, None]
    is_set = flags == flags.max(0)
    spans = [
        (np.where(each, column, np.inf).min(0), np.where(each, column, -np.inf).max(0)) for each in (is_set, ~is_set)
    ]
    features = own.flags[(spans[0][0] > spans[1][1]) | (spans[1][0] > spans[0][1])].tolist()
    return [each for each in features if abs(_correlation(own.values[:, each], twin)) < SAME_ORDER_OF_THE_REST]


def _in_the_same_order(own: _Stored, values: np.ndarray, twins: np.ndarray) -> Iterator[_Match]:
    for match in _close(own, values, twins, SAME_ORDER) if len(own.values) >= 2 * LEAST_VARYING else ():
        if _holds_among_the_rest(own.values[:, match.feature], values[:, match.source]):
            yield match


def _close(
    own: _Stored, values: np.ndarray, twins: np.ndarray, least: float, degree: Ints | None = None
) -> Iterator[_Match]:
    """By rank or, with a `degree`, by value apart from that.

    `twins` are the sources at the nodes themselves. Where neighbours are alike, a column matches those as well.
    """
    features, sources = own.varying, np.flatnonzero(_varies(values))
    if degree is None:
        products = own.ranks.T @ _ranks(values[:, sources])
    else:
        products = _apart_from(degree, own.values[:, features]).T @ _apart_from(degree, values[:, sources])
    distances = (1 - np.abs(products)).clip(0)
    for row, column in np.argwhere(distances <= 1 - least):
        match = _Match(round(float(distances[row, column]), 5), int(features[row]), int(sources[column]))
        stored, twin = own.values[:, match.feature], twins[:, match.source]
        to_twin = 1 - abs(_correlation(stored, twin)) - ROUNDING
        if CLEARLY_CLOSER * match.distance < to_twin and not _marks_a_kind(stored, twin):
            yield match


def _holds_among_the_rest(column: np.ndarray, candidate: np.ndarray) -> bool:
    """Two columns that are zero in the same rows agree closely by rank, whatever their other rows hold."""
    rest = column != np.median(column)
    if len(np.unique(column[rest])) == 1:
        return len(np.unique(candidate[rest])) == 1
    return abs(_correlation(column[rest], candidate[rest])) >= SAME_ORDER_OF_THE_REST


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(_ranks(np.column_stack([first, second])).prod(1).sum())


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


def _varies(values: np.ndarray) -> np.ndarray:
    return (values != np.median(values, axis=0)).sum(0) >= LEAST_VARYING


def _are_graded(values: np.ndarray) -> np.ndarray:
    """Columns that vary, and take more than two values."""
    return _varies(values) & ((values != values.min(0)) & (values != values.max(0))).any(0)


def _ranks(values: np.ndarray) -> np.ndarray:
    return _unit(rankdata(values.astype(np.float32), axis=0) - (len(values) + 1) / 2, 1)


def _apart_from(degree: Ints, values: np.ndarray) -> np.ndarray:
    basis = np.linalg.qr(np.column_stack([np.ones(len(degree)), degree]))[0]
    return _unit(values - basis @ (basis.T @ values), np.linalg.norm(values, axis=0))


def _unit(columns: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    """Products of the results are correlations. What is only rounding error, beside `scale`, becomes zero."""
    lengths = np.linalg.norm(columns, axis=0)
    return (columns / np.where(lengths > 1e-5 * scale, lengths, np.inf)).astype(np.float32)
