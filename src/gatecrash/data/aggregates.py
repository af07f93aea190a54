"""What a stored column may have been computed as: aggregates of a sample of nodes' surroundings."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gatecrash.core.arrays import Ints, distinct, row_blocks
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.graph import Derivation, Graph
from gatecrash.data.wording import quote

MOST_CLASSES = 8
MOST_WALKS = 2**21
"""The steps from the sample's neighbours to theirs."""
SUM, TWO_HOP_SUM = "the neighbours' sum", "the two-hop sum"


class Aggregate(NamedTuple):
    """`values` has a column for each source, and a row for each of these `places` in the sample."""

    words: str
    values: np.ndarray
    places: Ints


class LabelCounts(NamedTuple):
    """For these `places` in the sample: the nearby nodes of one class, and those whose label is known at all."""

    derivation: Derivation
    source: int
    of_class: np.ndarray
    known: np.ndarray
    places: Ints


@dataclass(frozen=True, eq=False)
class Sources:
    """The values that may be aggregated: the features, then the degree, then the labels that a system may know."""

    graph: Graph

    @cached_property
    def classes(self) -> list[int]:
        """The rarest, since fraud is."""
        sizes = np.bincount(self.graph.y.numpy() + 1)[1:]
        return [int(number) for number in np.argsort(sizes, kind="stable") if sizes[number]][:MOST_CLASSES]

    @cached_property
    def known(self) -> dict[str, np.ndarray]:
        graph, found = self.graph, {}
        seen = {"training nodes": graph.train, "training and validation nodes": np.append(graph.train, graph.val)}
        for words, nodes in seen.items() if len(graph.train) else ():
            found[words] = np.zeros(graph.num_nodes, dtype=bool)
            found[words][graph.labelled(nodes)] = True
        return found | {"labelled nodes": graph.y.numpy() >= 0}

    def rows(self, nodes: Ints, hiding: bool = True) -> np.ndarray:
        """Each set of known nodes has a column that marks them, and then one for each class.

        Without `hiding`, every label shows.
        """
        is_of_class = self.graph.y.numpy()[nodes, None] == self.classes
        marks = [(known[nodes, None] | (not hiding)) for known in self.known.values()]
        labels = [each for mark in marks for each in (mark, mark & is_of_class)]
        features = self.graph.x.numpy()[nodes]
        return np.hstack([features, self.graph.degrees[nodes, None], *labels], dtype=features.dtype)

    def derivation(self, words: str, source: int) -> Derivation:
        if (place := source - self.graph.num_features - 1) < 0:
            return (words, source) if place < -1 else (f"{words} of the degree", None)
        group, column = divmod(place, len(self.classes) + 1)
        of_class = f" of class {quote(self.graph.class_names[self.classes[column - 1]])}" if column else ""
        words = words.replace("mean", "share").replace("sum", "count")
        return f"{words} of {list(self.known)[group]}{of_class}", None

    def label_counts(self, sums: Aggregate) -> Iterator[LabelCounts]:
        for group in range(len(self.known)):
            known = self.graph.num_features + 1 + group * (len(self.classes) + 1)
            for source in range(known + 1, known + 1 + len(self.classes)):
                derivation = self.derivation(sums.words.replace("sum", "mean"), source)
                yield LabelCounts(derivation, source, sums.values[:, source], sums.values[:, known], sums.places)


def over_one_hop(sources: Sources, neighbours: Adjacency, back: Adjacency, nodes: Ints) -> Iterator[Aggregate]:
    """`back` lists the same edges from their other ends. Every one of the nodes must have a neighbour."""
    parts = []
    for node in nodes:
        around = neighbours.neighbours[neighbours.pointers[node] : neighbours.pointers[node + 1]]
        rows, degree = sources.rows(around).astype(float), neighbours.degree(around)
        weights = np.stack([np.ones(len(around)), (degree + 1) ** -0.5, degree.clip(1) ** -0.5])
        parts.append([rows.max(0), rows.min(0), *weights @ rows, 1 / back.degree(around) @ rows, rows.std(0)])
    highest, lowest, total, with_loops, without_loops, shared_out, spread = np.array(parts).swapaxes(0, 1)
    own, degree = sources.rows(nodes), neighbours.degree(nodes)[:, None]
    found = {
        "the neighbours' mean": total / degree,
        SUM: total,
        "the neighbours' maximum": highest,
        "the neighbours' minimum": lowest,
        "the neighbourhood's mean": (total + own) / (degree + 1),
        "the neighbourhood's sum": total + own,
        "the neighbourhood's maximum": np.maximum(highest, own),
        "the neighbourhood's normalised sum": with_loops / np.sqrt(degree + 1) + own / (degree + 1),
        "the neighbours' normalised sum": without_loops / np.sqrt(degree),
        "the neighbours' shared-out sum": shared_out,
        "the neighbours' deviation": spread,
        "the neighbours' sample deviation": spread * np.sqrt(degree / (degree - 1).clip(1)),
        "the gap to the neighbours' mean": own - total / degree,
    }
    return (Aggregate(words, values, np.arange(len(nodes))) for words, values in found.items())


def over_two_hops(sources: Sources, neighbours: Adjacency, nodes: Ints) -> Iterator[Aggregate]:
    """For as many of the nodes as can be afforded, the cheapest first."""
    owners, near = neighbours.expand(nodes)
    walks = np.bincount(owners, neighbours.degree(near), len(nodes))
    order = np.argsort(walks, kind="stable")
    nodes = nodes[places := np.sort(order[walks[order].cumsum() <= MOST_WALKS])]
    inner = distinct(np.append(nodes, neighbours.expand(nodes)[1]))
    owners, far = neighbours.expand(inner)
    outer = distinct(np.append(inner, far))

    # Each operator leads from the inner nodes to the outer ones, which include them.
    def operator(rows: Ints, columns: Ints) -> csr_array:
        ends = rows, np.searchsorted(outer, columns)
        return csr_array((np.ones(len(rows), dtype=np.float32), ends), shape=(len(inner), len(outer)))

    links, loops = operator(owners, far), operator(np.arange(len(inner)), inner)
    starts, middles = np.searchsorted(inner, nodes), np.searchsorted(outer, inner)

    def twice(with_loops: bool, at_receiver: float = 0, at_sender: float = 0) -> csr_array:
        degree = (neighbours.degree(outer) + with_loops).clip(1).astype(np.float32)
        step = csr_array((links + with_loops * loops) * degree[middles, None] ** at_receiver * degree**at_sender)
        return step[starts][:, middles] @ step

    every, first, own = twice(False), links[starts], loops[starts]
    onward, reached = every - every * own, (every + first + own).sign()
    within, beyond = reached - own, reached - (first + own).sign()
    sums = [every, twice(True), onward, within, beyond]
    means = [twice(False, -1), twice(True, -1), *(each / each.sum(1).clip(1)[:, None] for each in sums[2:])]
    normalised = [twice(with_loops, -0.5, -0.5) for with_loops in (False, True)]
    kinds = {"sum": sums, "mean": means, "normalised sum": normalised}
    weights = [(f"the two-hop {kind}", each.tocsc()) for kind, operators in kinds.items() for each in operators]
    width = sources.rows(nodes[:0]).shape[1]
    totals = np.zeros((len(weights), len(nodes), width))
    for block in row_blocks(len(outer), max(width, len(nodes))):
        rows = sources.rows(outer[block])
        for total, (_, each) in zip(totals, weights, strict=True):
            total += each[:, block].toarray().astype(rows.dtype, copy=False) @ rows
    return (Aggregate(words, total, places) for (words, _), total in zip(weights, totals, strict=True))
