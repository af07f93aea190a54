"""Whether a graph depends on which end of its edges was taken for the source."""

import numpy as np

from gatecrash.core.arrays import row_blocks
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream


def depends_on_direction(graph: Graph, relation: int | None = None) -> bool:
    """Edges that go both ways still do if the two ways differ in their values, or in how often they are listed.

    It compares a checksum of the edges with that of their reverses, which needs no sorting and so little memory.
    """
    edge_index = graph.edge_index.numpy()
    values = [each.numpy().reshape(graph.num_listed, -1) for each in graph.edge_values.values() if each.numel()]
    width, rng = sum(each.shape[1] for each in values), stream(0, "direction")
    leaving, arriving = rng.integers(2**64, size=(2, graph.num_nodes), dtype=np.uint64)
    factors, total = rng.integers(2**64, size=2 * (width + 1), dtype=np.uint64), 0
    for rows in row_blocks(graph.num_listed, width + 4):
        source, target = edge_index[:, rows]
        bits = np.column_stack([np.ones(len(source)), *(each[rows] for each in values)]).astype(np.float64)
        marks = bits.view(np.uint32) @ factors
        terms = (leaving[source] * arriving[target] - leaving[target] * arriving[source]) * (marks ^ (marks >> 32))
        if relation is not None and graph.edge_type is not None:
            terms = terms[graph.edge_type.numpy()[rows] == relation]
        total += int(terms.sum())
    return total % 2**64 != 0
