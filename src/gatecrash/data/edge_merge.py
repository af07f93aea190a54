"""Tidies more edges than fit in memory: sorted runs go to the disk, and are merged for a few nodes at a time.

Every edge enters twice, as listed and mirrored, under the key 2 · (source · N + target) + (1 if mirrored). So one
pass gives both directions' neighbour lists and the degrees.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gatecrash.core.arrays import Bools, Floats, Ints, row_blocks
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.limits import require_at_most
from gatecrash.core.graph.structure import Structure
from gatecrash.core.runtime.progress import track
from gatecrash.data.edges import Edges, check_edges, tidying_notes
from gatecrash.data.mapping import as_tensor
from gatecrash.data.spill import Spool

MOST_NODES_IN_A_KEY = 2**31 - 1


def tidy_on_disk(edges: Edges, num_nodes: int, directed: bool, notes: list[str]) -> tuple[Edges, Structure]:
    """The edges and notes that `tidy` gives, with their structure."""
    require_at_most(num_nodes, MOST_NODES_IN_A_KEY, "nodes")
    check_edges(edges, num_nodes)
    runs = _Runs(edges, num_nodes)
    ends, targets, senders, weights, attributes = (Spool() for _ in range(5))
    degrees, sent, received = (np.zeros(num_nodes, dtype=np.int64) for _ in range(3))
    listed = 0
    for nodes, keys, values in runs.merged():
        pairs, is_mirrored = keys >> 1, (keys & 1).astype(bool)
        source, target = np.divmod(pairs, num_nodes)
        # A listed edge sorts before its mirrored twin, so each direction keeps its own values.
        is_first = _starts(pairs)
        kept = ~is_mirrored if directed else is_first
        listed += len(keys) - int(is_mirrored.sum())
        for counts, chosen in ((degrees, is_first), (sent, kept), (received, is_mirrored))[: 2 + directed]:
            counts[nodes] = np.bincount(source[chosen] - nodes.start, minlength=nodes.stop - nodes.start)
        ends.append(source[kept])
        targets.append(target[kept])
        if directed:
            senders.append(target[is_mirrored])
        if edges.weight is not None:
            weights.append(values[kept, 0])
        if edges.attributes is not None:
            attributes.append(values[kept, int(edges.weight is not None) :])

    second_row = targets.finish()
    for rows in row_blocks(len(second_row)):
        ends.append(second_row[rows])
    edge_index = ends.finish().reshape(2, len(second_row))
    notes += tidying_notes(edges, directed, runs.num_links, listed, len(second_row))

    is_symmetric = np.array_equal(sent, degrees)
    outgoing = Adjacency(_pointers(sent), edge_index[1])
    structure = Structure(as_tensor(edge_index), num_nodes).knowing(
        degrees=degrees,
        is_symmetric=is_symmetric,
        repeated_edges=0,
        self_loops=np.zeros(num_nodes, dtype=np.int64),
        outgoing=outgoing,
        incoming=outgoing if is_symmetric else Adjacency(_pointers(received), senders.finish()),
    )
    weight = None if edges.weight is None else weights.finish()
    return Edges(
        edge_index[0], edge_index[1], weight, None if edges.attributes is None else attributes.finish()
    ), structure


class _Runs:
    """The keys, sorted within each run, beside a row of the edge's weight and attributes."""

    def __init__(self, edges: Edges, num_nodes: int) -> None:
        self._num_nodes = num_nodes
        self._width = 1 + _values(edges.take(slice(0))).shape[1]
        self._sizes = np.zeros(num_nodes, dtype=np.int64)
        keys, values, stops = Spool(), Spool(), [0]
        for rows in track(row_blocks(len(edges.source), self._width), "Sorting edges"):
            part = edges.take(rows)
            part = part.take(part.source != part.target)
            source, target = np.concatenate([part.source, part.target]), np.concatenate([part.target, part.source])
            np.add.at(self._sizes, source, 1)
            run = 2 * (source.astype(np.int64, copy=False) * num_nodes + target)
            run[len(part.source) :] += 1
            run, run_values = _sorted_distinct(run, np.tile(_values(part), (2, 1)))
            keys.append(run)
            values.append(run_values)
            stops.append(stops[-1] + len(run))
        self._keys, self._values, self._spans = keys.finish(), values.finish(), list(pairwise(stops))
        self.num_links = int(self._sizes.sum()) // 2

    def merged(self) -> Iterator[tuple[slice, Ints, Floats]]:
        """For one range of source nodes after another: its keys, sorted and distinct, and their values."""
        stops = [rows.stop for rows in row_blocks(2 * self.num_links, self._width)[:-1]]
        bounds = np.unique([0, *np.searchsorted(np.cumsum(self._sizes), stops), self._num_nodes])
        first_keys = 2 * bounds * self._num_nodes
        cuts = np.array([start + self._keys[start:stop].searchsorted(first_keys) for start, stop in self._spans])
        for i in track(range(len(bounds) - 1), "Merging edges"):
            parts = list(map(slice, cuts[:, i], cuts[:, i + 1], strict=False))
            keys, values = (np.concatenate([array[part] for part in parts]) for array in (self._keys, self._values))
            yield slice(bounds[i], bounds[i + 1]), *_sorted_distinct(keys, values)


def _values(edges: Edges) -> Floats:
    given = [values for values in (edges.weight, edges.attributes) if values is not None]
    return np.column_stack([np.empty((len(edges.source), 0), dtype=np.float32), *given])


def _sorted_distinct(keys: Ints, values: Floats) -> tuple[Ints, Floats]:
    """Of a repeated key, the row with the largest values stays."""
    if not values.shape[1]:
        keys.sort()
        keys = keys[_starts(keys)]
        return keys, values[: len(keys)]
    order = np.argsort(keys)
    is_first = _starts(keys[order])
    if not is_first.all():
        is_tied = ~is_first | ~np.roll(is_first, -1)
        tied = order[is_tied]
        order[is_tied] = tied[np.lexsort([*-values[tied].T[::-1], keys[tied]])]
    return keys[order[is_first]], values[order[is_first]]


def _starts(ordered: Ints) -> Bools:
    """Which values differ from the one before."""
    return np.concatenate([np.ones(min(len(ordered), 1), dtype=bool), ordered[1:] != ordered[:-1]])


def _pointers(counts: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(counts)])
